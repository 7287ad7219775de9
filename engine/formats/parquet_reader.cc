#include "engine/formats/parquet_reader.h"

#include <algorithm>
#include <array>

#include "engine/base/module.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/formats/file_list.h"
#include "engine/formats/typed_rows.h"
#include "engine/formats/unchanged_file.h"

namespace psctl {
namespace {

// Opens the file if it is stored as plain Parquet, which allows random access without a copy.
// Otherwise returns null.
Result<std::unique_ptr<InputFile>> OpenInPlace(const ReaderEnv& env, const DataSpec& data,
                                               const std::string& path) {
  std::unique_ptr<InputFile> none;
  if (!data.command.empty() || path == kStandardInput) return none;
  PSCTL_ASSIGN(const FileInfo info, env.files.Stat(path));
  if (info.kind == FileInfo::Kind::kStream) return none;
  PSCTL_ASSIGN(auto file, env.files.OpenInput(path));
  std::array<char, 8> start;
  PSCTL_ASSIGN(const size_t read, file->ReadAt(0, start.data(), start.size()));
  if (!BeginsParquet({start.data(), read})) return none;
  return FailIfChanged(std::move(file), path);
}

struct OpenedParquet {
  std::unique_ptr<ParquetFile> file;
  uint64_t stored_bytes = 0;
  bool in_place = false;
};

Status InFile(const Status& status, const std::string& place) {
  return status.code() == Status::Code::kBadData ? status.At(place) : status;
}

Result<OpenedParquet> OpenParquet(const ReaderEnv& env, const DataSpec& data,
                                  const std::string& path, LineReader& lines) {
  if (!BeginsParquet(lines.start())) {
    return BadData("{}: this is not Parquet, or its start is damaged", lines.name());
  }
  auto entry = LoadModule(JoinPath(env.modules, "parquet.so"), "PsctlParquetModule");
  if (!entry.ok()) {
    return Failed(
        "{}: the Parquet module, which is built only with Apache Arrow, cannot be loaded: {}",
        lines.name(), entry.status().message());
  }
  PSCTL_ASSIGN(auto stored, OpenInPlace(env, data, path));
  const bool in_place = stored != nullptr;
  if (!in_place) {
    // Parquet is read from its end, which a pipe does not allow.
    auto copy = CopyToTemporaryFile(lines.start(), lines.after_start());
    PSCTL_TRY(InFile(copy.status(), lines.name()));
    stored = std::move(*copy);
  }
  PSCTL_ASSIGN(const FileInfo info, stored->Stat());
  const ParquetModule* module = reinterpret_cast<decltype(&PsctlParquetModule)>(*entry)();
  auto file = module->open(std::move(stored), info.bytes);
  PSCTL_TRY(InFile(file.status(), lines.name()));
  return OpenedParquet{std::move(*file), info.bytes, in_place};
}

class ParquetReader final : public RowReader {
 public:
  ParquetReader(OpenedParquet opened, std::string name, const RowBuilder& builder)
      : opened_(std::move(opened)),
        file_(*opened_.file),
        name_(std::move(name)),
        rows_(builder, name_),
        fingerprint_(file_.Fingerprint()) {
    for (const uint64_t rows : file_.row_group_sizes()) {
      rows_before_.push_back(rows_before_.back() + rows);
    }
    end_group_ = file_.row_group_sizes().size();
  }

  Status FindColumns() { return rows_.FindColumns(file_.columns()); }

  std::string Place() const override { return PlaceOf(rows_read()); }

  uint64_t stored_bytes_read() const override {
    const double share = static_cast<double>(rows_read()) /
                         static_cast<double>(std::max<uint64_t>(rows_before_.back(), 1));
    return static_cast<uint64_t>(share * static_cast<double>(opened_.stored_bytes));
  }

  bool StatesRowCount() const override { return true; }

  size_t CountParts() const override {
    return opened_.in_place ? std::max<size_t>(file_.row_group_sizes().size(), 1) : 1;
  }
  size_t part() const override { return opened_.in_place ? group_ : 0; }

  void ReadOnlyPart(size_t part) override {
    if (CountParts() == 1) return;
    if (part != group_) MoveToGroup(part, rows_before_[part]);
    end_group_ = part + 1;
  }

 private:
  std::string PlaceOf(uint64_t row) const { return fmt::format("{}: row {}", name_, row); }

  LineMark line_mark() const override { return {rows_read(), group_, fingerprint_}; }

  Status MoveTo(const LineMark& mark) override {
    if (mark == LineMark()) return {};
    if (mark.hash != fingerprint_ || mark.offset + 1 >= rows_before_.size()) {
      return InvalidArgument("{}: the file has changed since training left off here",
                             PlaceOf(mark.number));
    }
    MoveToGroup(mark.offset, mark.number);
    return {};
  }

  void MoveToGroup(size_t group, uint64_t next_row) {
    group_ = group;
    started_ = false;
    batch_begin_ = batch_end_ = rows_before_[group];
    set_rows_read(next_row);
  }

  // Decodes batches until one contains the next row. Skipped rows are decoded only if a later row
  // of their row group is needed.
  Status LoadNextRow() {
    if (rows_.read_columns().empty()) {
      // Every column has its default, so any row is like the first of a batch.
      batch_begin_ = rows_read();
      rows_.SetBatch({}, 1);
      return {};
    }
    if (!std::exchange(started_, true)) PSCTL_TRY(file_.Start(group_, rows_.read_columns()));
    while (batch_end_ <= rows_read()) {
      PSCTL_ASSIGN(const size_t count, file_.ReadBatch(&batch_));
      if (count == 0) return BadData("the file is damaged: a row group is shorter than it says");
      batch_begin_ = std::exchange(batch_end_, batch_end_ + count);
      rows_.SetBatch(batch_, count);
    }
    return {};
  }

  Status AddRow(Rows* rows) {
    if (batch_end_ <= rows_read()) PSCTL_TRY(LoadNextRow());
    return rows_.Add(rows_read() - batch_begin_, rows);
  }

  Result<bool> Read(Rows* rows) override {
    if (end_group_ == 0) return false;
    while (rows_read() >= rows_before_[group_ + 1]) {
      if (group_ + 1 == end_group_) return false;
      MoveToGroup(group_ + 1, rows_before_[group_ + 1]);
    }
    if (rows == nullptr) return true;
    const Status status = AddRow(rows);
    if (status.ok()) return true;
    return status.code() == Status::Code::kIoError ? status : status.At(PlaceOf(rows_read() + 1));
  }

  const OpenedParquet opened_;
  ParquetFile& file_;
  const std::string name_;
  TypedRows rows_;
  const uint64_t fingerprint_;
  std::vector<uint64_t> rows_before_ = {0};  // The first row of each row group, then the total.

  size_t group_ = 0;
  size_t end_group_ = 0;
  bool started_ = false;  // Whether the file has been started on group_.
  std::vector<ColumnValues> batch_;
  uint64_t batch_begin_ = 0;  // The range of rows in batch_, counted from the start of the file.
  uint64_t batch_end_ = 0;
};

}  // namespace

bool HoldsParquet(const DataSpec& data, const LineReader& lines) {
  return BeginsParquet(lines.start()) || data.format == DataSpec::Format::kParquet ||
         (data.command.empty() && lines.name().ends_with(".parquet"));
}

Result<bool> MayHaveParts(const ReaderEnv& env, const DataSpec& data, const std::string& path) {
  PSCTL_ASSIGN(const auto file, OpenInPlace(env, data, path));
  return file != nullptr;
}

Result<std::unique_ptr<RowReader>> NewParquetReader(const ReaderEnv& env, const std::string& path,
                                                    LineReader& lines, const RowBuilder& builder) {
  PSCTL_ASSIGN(OpenedParquet opened, OpenParquet(env, builder.job().data, path, lines));
  auto reader = std::make_unique<ParquetReader>(std::move(opened), lines.name(), builder);
  PSCTL_TRY(reader->FindColumns().At(lines.name()));
  return std::unique_ptr<RowReader>(std::move(reader));
}

Result<std::vector<TypedColumn>> ListParquetColumns(const ReaderEnv& env, const DataSpec& data,
                                                    const std::string& path, LineReader& lines) {
  PSCTL_ASSIGN(const OpenedParquet opened, OpenParquet(env, data, path, lines));
  return opened.file->columns();
}

}  // namespace psctl
