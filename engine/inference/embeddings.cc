#include "engine/inference/embeddings.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/formats/text_row_reader.h"

namespace psctl {
namespace {

// Removes the spaces around a line's id, and the quotes that a writer of CSV may have added.
std::string IdOfLine(std::string_view line) {
  line = Trim(line);
  if (line.size() < 2 || line.front() != '"' || line.back() != '"') return std::string(line);
  std::string id;
  for (size_t i = 1; i + 1 < line.size(); ++i) {
    if (line[i] == '"' && (++i + 1 == line.size() || line[i] != '"')) return std::string(line);
    id += line[i];
  }
  return std::string(Trim(id));
}

// Collects ids, and passes their embeddings on in groups.
class EmbeddingGroups {
 public:
  using Visit = std::function<Status(std::span<const Embedding>)>;

  EmbeddingGroups(FileSystem& files, const Model& model, size_t slot, const Visit& visit)
      : files_(files),
        model_(model),
        slot_(slot),
        builder_(model.job(), Purpose::kScoring),
        values_(model.job().data),
        spec_(model.job().tables[model.job().slots[slot].table]),
        visit_(visit),
        rows_(kIds * spec_.pull_width()) {
    ids_.reserve(kIds);  // The ids must not move, because group_ points into them.
  }

  const RowBuilder& builder() const { return builder_; }

  Status Add(std::string id) {
    const std::span<float> row =
        std::span(rows_).subspan(ids_.size() * spec_.pull_width(), spec_.pull_width());
    if (ids_.empty()) model_.NoticeChangedFiles(files_);
    ids_.push_back(std::move(id));
    PSCTL_ASSIGN(const Embedding found,
                 FindEmbedding(model_, builder_, slot_, values_, ids_.back(), row));
    if (!found.known && unknown_++ == 0) first_unknown_ = found.id;
    ++count_;
    group_.push_back(found);
    return ids_.size() == kIds ? Flush() : Status();
  }

  Status Flush() {
    Status status = visit_(group_);
    group_.clear();
    ids_.clear();
    return status;
  }

  void WarnOfUnknown(Logger& logger) const {
    if (unknown_ == 0) return;
    logger.Warning(
        fmt::format("the model does not know {} of the {} ids, such as {}; their rows have known = "
                    "0, and zeros",
                    unknown_, count_, Quote(first_unknown_)));
  }

 private:
  static constexpr size_t kIds = 256;

  FileSystem& files_;
  const Model& model_;
  const size_t slot_;
  const RowBuilder builder_;
  const CellValues values_;
  const TableSpec& spec_;
  const Visit& visit_;
  std::vector<float> rows_;
  std::vector<std::string> ids_;
  std::vector<Embedding> group_;
  uint64_t count_ = 0;
  uint64_t unknown_ = 0;
  std::string first_unknown_;
};

Result<bool> IsHeaderOfIds(const Model& model, const RowBuilder& builder, size_t slot,
                           std::string_view text) {
  const Slot& feature = model.job().slots[slot];
  if (!EqualsIgnoringCase(text, feature.name) &&
      !EqualsIgnoringCase(text, feature.sources[0].column)) {
    return false;
  }
  auto key = builder.Key(slot, text);
  std::vector<float> row(model.job().tables[feature.table].pull_width());
  if (!key.ok()) return true;
  PSCTL_ASSIGN(const bool known, model.Find(feature.table, *key, row.data()));
  return !known;
}

}  // namespace

Result<size_t> FindSlot(const Job& job, std::string_view name) {
  std::vector<std::string> names;
  for (const Slot& slot : job.slots) {
    if (slot.name == name) return names.size();
    names.push_back(slot.name);
  }
  return InvalidArgument("no sparse feature is named {}; {}", Quote(name),
                         names.empty() ? "there are none" : Suggest(name, names));
}

Result<Embedding> FindEmbedding(const Model& model, const RowBuilder& builder, size_t slot,
                                const CellValues& values, std::string_view id,
                                std::span<float> row) {
  const Job& job = model.job();
  const Slot& feature = job.slots[slot];
  bool known = false;
  if (!values.IsMissing(id)) {
    if (job.data.canonical) PSCTL_TRY(CheckUtf8(feature.name, id));
    PSCTL_ASSIGN(const uint64_t key, builder.Key(slot, id));
    PSCTL_ASSIGN(known, model.Find(feature.table, key, row.data()));
  }
  if (!known) std::ranges::fill(row, 0.0F);
  const TableSpec& table = job.tables[feature.table];
  return Embedding{id, known, row[table.count_columns], row.last(table.dim)};
}

Status ReadEmbeddings(const ReaderEnv& env, const Model& model, size_t slot,
                      const std::string& path,
                      const std::function<Status(std::span<const Embedding>)>& visit) {
  const Job& job = model.job();
  PSCTL_ASSIGN(LineReader lines, OpenLines(env, job.data, path));
  if (BeginsParquet(lines.start())) {
    return BadData("{}: this is Parquet; expected text with one id on each line", lines.name());
  }
  EmbeddingGroups groups(env.files, model, slot, visit);
  for (uint64_t blank_lines = 0;;) {
    PSCTL_ASSIGN(const bool more, lines.Next());
    if (!more) break;
    if (Trim(lines.line()).empty()) {
      ++blank_lines;
      continue;
    }
    for (; blank_lines > 0; --blank_lines) PSCTL_TRY(groups.Add(""));
    std::string id = IdOfLine(lines.line());
    if (lines.number() == 1) {
      PSCTL_ASSIGN(const bool is_header, IsHeaderOfIds(model, groups.builder(), slot, id));
      if (is_header) continue;
    }
    Status status = groups.Add(std::move(id));
    if (status.code() == Status::Code::kBadRow) return status.At(lines.Place(lines.number()));
    PSCTL_TRY(status);
  }
  PSCTL_TRY(groups.Flush());
  if (env.logger != nullptr) groups.WarnOfUnknown(*env.logger);
  return {};
}

}  // namespace psctl
