#include "engine/export/exporter.h"

#include <algorithm>

#include "engine/base/cpu.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/net_file.h"
#include "engine/checkpoint/run_directory.h"
#include "engine/checkpoint/table_file.h"
#include "engine/export/model_format.h"
#include "engine/job/subsets.h"

namespace psctl {
namespace {

constexpr size_t kRecordBytes = 1 << 20;
constexpr std::string_view kUnfinishedManifest = "MODEL.tmp";

// Collects what a pull shows of one shard's rows, and writes it in the order of the keys. So the
// file does not depend on the order in which training met them.
class ShardWriter {
 public:
  explicit ShardWriter(const Accessor& accessor)
      : accessor_(accessor), width_(accessor.layout().pull_width()) {}

  Status Add(const psctl_rows& rows) {
    chosen_.resize(rows.count);
    pulled_.resize(rows.count * width_);
    PSCTL_TRY(accessor_.Select(rows, PSCTL_EXPORT_BASE, chosen_.data()));
    PSCTL_TRY(accessor_.Pull(rows, pulled_.data()));
    if (!AllFinite(pulled_)) return Failed("the accessor pulls a value that is not finite");
    for (size_t i = 0; i < rows.count; ++i) {
      const std::span<const float> row(&pulled_[i * width_], width_);
      if (chosen_[i] == 0) {
        lost_values_ |= std::any_of(row.begin(), row.end(), [](float x) { return x != 0; });
        continue;
      }
      keys_.emplace_back(rows.keys[i], rows_.size());
      rows_.insert(rows_.end(), row.begin(), row.end());
    }
    return {};
  }

  // Returns the number of rows, and begins the next shard.
  Result<size_t> Write(size_t shard, RecordWriter& writer) {
    std::sort(keys_.begin(), keys_.end());
    const size_t most = kRecordBytes / (width_ * sizeof(float)) + 1;
    std::string record;
    for (size_t first = 0; first < keys_.size(); first += most) {
      const auto block = std::span(keys_).subspan(first, std::min(most, keys_.size() - first));
      record.clear();
      for (const auto& [key, offset] : block) record += AsBytes(std::span(&key, 1));
      for (const auto& [key, offset] : block) record += AsBytes(std::span(&rows_[offset], width_));
      PSCTL_TRY(writer.Add(static_cast<uint32_t>(shard), record));
    }
    rows_.clear();
    return std::exchange(keys_, {}).size();
  }

  // Whether a row that was left out is other than zeros.
  bool lost_values() const { return lost_values_; }

 private:
  const Accessor& accessor_;
  const size_t width_;
  std::vector<uint8_t> chosen_;
  std::vector<float> pulled_;
  std::vector<std::pair<uint64_t, size_t>> keys_;  // With the offsets of their rows.
  std::vector<float> rows_;
  bool lost_values_ = false;
};

Result<proto::StoredFile> WriteTable(FileSystem& files, const Checkpoint& checkpoint, int index,
                                     const TableSpec& table, const std::string& path,
                                     ExportSummary* summary) {
  const proto::StoredTable& stored = checkpoint.manifest.tables(index);
  PSCTL_ASSIGN(TableReader reader, TableReader::Open(files, checkpoint.directory, stored));
  PSCTL_ASSIGN(RecordWriter writer, RecordWriter::Create(files, path, kModelTableFile));
  ShardWriter out(*table.accessor);
  const auto add = [&out](const psctl_rows& rows) { return out.Add(rows); };
  uint64_t keys = 0;
  for (size_t shard = 0; shard < kShards; ++shard) {
    if (stored.accessor().layout_version() == table.accessor->choice().plugin->layout_version()) {
      PSCTL_TRY(reader.ReadShard(shard, add));
    } else {
      SparseTable upgraded(table.accessor);
      PSCTL_TRY(reader.ReadShard(
          shard, [&](const psctl_rows& rows) { return RestoreRows(stored, rows, &upgraded); }));
      PSCTL_TRY(upgraded.ForEachBlock(
          1024, [&add](size_t /*shard*/, const psctl_rows& rows) { return add(rows); }));
    }
    PSCTL_ASSIGN(const size_t written, out.Write(shard, writer));
    keys += written;
  }
  PSCTL_TRY(reader.Finish());
  if (keys == 0) {
    summary->warnings.push_back(fmt::format(
        "table \"{}\" has no rows in this model, so its features count for nothing", table.name));
  }
  summary->keys += keys;
  summary->keys_left_out += CountKeys(stored) - keys;
  summary->scores_differ |= out.lost_values();
  return Seal(writer, keys);
}

Result<proto::StoredFile> WriteNet(FileSystem& files, const Checkpoint& checkpoint, size_t phase,
                                   const NetShape& shape, const std::string& path) {
  PSCTL_ASSIGN(const DenseValues net,
               ReadNetValues(files, checkpoint.directory,
                             checkpoint.manifest.nets(static_cast<int>(phase)), shape));
  PSCTL_ASSIGN(RecordWriter writer, RecordWriter::Create(files, path, kModelNetFile));
  for (const auto& [tag, bytes] : {std::pair(kWeightsTag, AsBytes(std::span(net.weights))),
                                   std::pair(kSummaryTag, AsBytes(std::span(net.summary)))}) {
    for (size_t first = 0; first < bytes.size(); first += kRecordBytes) {
      PSCTL_TRY(writer.Add(tag, bytes.substr(first, kRecordBytes)));
    }
  }
  return Seal(writer);
}

Result<size_t> ChoosePhase(const Job& job, const std::optional<std::string>& name) {
  if (!name) return job.served_phase;
  std::vector<std::string> names;
  for (const Phase& phase : job.phases) names.push_back(phase.name);
  const auto found = std::find(names.begin(), names.end(), *name);
  if (found != names.end()) return static_cast<size_t>(found - names.begin());
  return InvalidArgument("--phase: no phase is named {}; {}", Quote(*name), Suggest(*name, names));
}

// Makes the directory, and returns a file number that nothing in it has.
Result<uint64_t> PrepareDirectory(FileSystem& files, const std::string& directory) {
  if (IsAmongCheckpoints(files, directory)) {
    return InvalidArgument("{}: a run keeps its checkpoints there; choose another --to", directory);
  }
  PSCTL_TRY(MakeDirectories(files, directory));
  PSCTL_ASSIGN(const std::vector<std::string> names, files.List(directory));
  const bool model = IsModelDirectory(files, directory);
  uint64_t number = 0;
  for (const std::string& name : names) {
    if (IsPartFileName(name)) {
      number = std::max(number, *ParseUnsigned(Split(name, '.')[1]) + 1);
    } else if (name == kManifestName || (!model && name != kUnfinishedManifest)) {
      return InvalidArgument(
          "{}: this is neither empty nor a model (it has {}); choose another --to", directory,
          Quote(name));
    }
  }
  return number;
}

// Removes the part files that have the number, or all others.
enum class Which { kWithNumber, kOthers };
Status RemoveParts(FileSystem& files, const std::string& directory, Which which, uint64_t number) {
  PSCTL_ASSIGN(const std::vector<std::string> names, files.List(directory));
  for (const std::string& name : names) {
    const bool has_number = name.ends_with(fmt::format(".{}", number));
    if (IsPartFileName(name) && has_number == (which == Which::kWithNumber)) {
      PSCTL_TRY(files.Remove(JoinPath(directory, name)));
    }
  }
  return {};
}

// Writes everything but the final name of the manifest.
Result<ExportSummary> WriteModel(FileSystem& files, const Checkpoint& checkpoint, const Job& job,
                                 size_t phase, const NetShape& shape, const std::string& directory,
                                 uint64_t number) {
  ExportSummary summary;
  summary.checkpoint = checkpoint.directory;
  summary.phase = job.phases[phase].name;
  const auto lag =
      job.LagWarning(phase, checkpoint.manifest.passes(), checkpoint.manifest.examples());
  if (lag && !checkpoint.manifest.has_origin()) summary.warnings.push_back(*lag);
  proto::ModelManifest manifest;
  manifest.set_settings(FormatDocument(ServingSettings(job, phase)));
  manifest.set_passes(checkpoint.manifest.passes());
  manifest.set_examples(checkpoint.manifest.examples());
  manifest.set_file_number(number);
  for (int i = 0; i < checkpoint.manifest.tables_size(); ++i) {
    const TableSpec& table = job.tables[i];
    proto::ModelTable* added = manifest.add_tables();
    added->set_name(table.name);
    added->set_count_columns(static_cast<uint32_t>(table.count_columns));
    PSCTL_ASSIGN(*added->mutable_file(),
                 WriteTable(files, checkpoint, i, table,
                            JoinPath(directory, TableFileName(table.name, number)), &summary));
    summary.bytes += added->file().bytes();
  }
  StoreTensors(shape, manifest.mutable_tensors());
  PSCTL_ASSIGN(*manifest.mutable_net(),
               WriteNet(files, checkpoint, phase, shape,
                        JoinPath(directory, NetFileName(summary.phase, number))));
  summary.bytes += manifest.net().bytes();
  PSCTL_TRY(WriteMessageFile(files, JoinPath(directory, kUnfinishedManifest), kModelManifestFile,
                             manifest));
  PSCTL_TRY(files.SyncDirectory(directory));
  return summary;
}

Result<Job> JobWithPlugins(FileSystem& files, const PluginLoader& plugins,
                           const Checkpoint& checkpoint,
                           const std::vector<std::string>& overrides) {
  for (const std::string& assignment : overrides) {
    const std::vector<std::string_view> key = Split(Trim(Split(assignment, '=')[0]), '.');
    if (key.size() < 3 || (key[2] != "accessor" && !key[2].ends_with("optimizer"))) {
      return InvalidArgument(
          "--set {}: an export can change only a plugin's path and settings, as in "
          "tables.NAME.accessor.plugin=PATH",
          Quote(assignment));
    }
  }
  PSCTL_ASSIGN(const std::string here, files.RealPath("."));
  auto job = checkpoint.SavedJob(&plugins, {overrides, here});
  if (job.ok() || !overrides.empty() || !checkpoint.SavedJob(nullptr).ok()) return job;
  return Failed("{}; if the plugin has moved, give that setting with --set",
                job.status().message());
}

Result<ExportSummary> Export(FileSystem& files, const PluginLoader& plugins,
                             const Checkpoint& checkpoint, const ExportOptions& options) {
  if (checkpoint.manifest.imported()) {
    return Failed("{}: imported tables have no net yet; train a job with train.init_from first",
                  checkpoint.directory);
  }
  if (checkpoint.manifest.passes() == 0) {
    return Failed("{}: nothing has been trained yet: no pass has ended", checkpoint.directory);
  }
  PSCTL_ASSIGN(const Job job, JobWithPlugins(files, plugins, checkpoint, options.overrides));
  PSCTL_ASSIGN(const std::vector<NetShape> shapes, NetShape::OfAll(job));
  PSCTL_TRY(checkpoint.CheckFits(job, shapes));
  PSCTL_ASSIGN(const size_t phase, ChoosePhase(job, options.phase));

  const std::string& to = options.to;
  const bool existed = files.Stat(to).exists();
  PSCTL_ASSIGN(const uint64_t number, PrepareDirectory(files, to));
  auto summary = WriteModel(files, checkpoint, job, phase, shapes[phase], to, number);
  if (!summary.ok()) {
    // Whatever cannot be removed now is not part of any model, and the next export removes it.
    static_cast<void>(RemoveParts(files, to, Which::kWithNumber, number));
    static_cast<void>(files.Remove(JoinPath(to, kUnfinishedManifest)));
    if (!existed) static_cast<void>(files.Remove(to));
    return summary;
  }
  PSCTL_TRY(files.Rename(JoinPath(to, kUnfinishedManifest), JoinPath(to, kModelManifestName)));
  PSCTL_TRY(files.SyncDirectory(to));
  PSCTL_TRY(RemoveParts(files, to, Which::kOthers, number));
  return summary;
}

}  // namespace

Result<ExportSummary> ExportModel(FileSystem& files, const PluginLoader& plugins,
                                  const ExportOptions& options) {
  ExportSummary summary;
  PSCTL_TRY(
      WithCheckpoint(files, options.from, Pick::kBest, [&](const Checkpoint& checkpoint) -> Status {
        PSCTL_ASSIGN(summary, Export(files, plugins, checkpoint, options));
        return {};
      }));
  return summary;
}

}  // namespace psctl
