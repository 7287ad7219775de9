#include "engine/saved_model/model_format.h"

#include "engine/base/cpu.h"
#include "engine/base/packing.h"
#include "engine/base/path.h"
#include "engine/base/reopening_file.h"
#include "engine/checkpoint/run_directory.h"
#include "engine/checkpoint/stored_features.h"
#include "engine/job/subsets.h"
#include "engine/model/net_graph.h"

namespace psctl {
namespace {

constexpr size_t kRecordBytes = 1 << 20;

// The tags of a net's records.
constexpr uint32_t kWeightsTag = 0;
constexpr uint32_t kNormStatsTag = 1;

template <typename T, typename Allocator>
void AppendRecord(std::string_view record, std::vector<T, Allocator>* values) {
  AppendAll(ArrayReader(record).Take<T>(record.size() / sizeof(T)), values);
}

Status AddInPieces(RecordWriter& writer, uint32_t tag, std::string_view bytes) {
  for (size_t first = 0; first < bytes.size(); first += kRecordBytes) {
    PSCTL_TRY(writer.Add(tag, bytes.substr(first, kRecordBytes)));
  }
  return {};
}

Status Unsound(const std::string& path) {
  return Corruption("{}: damaged: its settings do not match its contents", path);
}

}  // namespace

Result<bool> IsModelDirectory(FileSystem& files, const std::string& path) {
  PSCTL_ASSIGN(const FileInfo manifest, files.Stat(JoinPath(path, kModelManifestName)));
  return manifest.kind == FileInfo::Kind::kFile;
}

Result<proto::ModelManifest> ReadModelManifest(FileSystem& files, const std::string& directory) {
  proto::ModelManifest manifest;
  PSCTL_TRY(ReadMessageFile(files, JoinPath(directory, kModelManifestName), kModelManifestFile,
                            &manifest));
  return manifest;
}

uint64_t ModelId(const proto::ModelManifest& manifest) {
  std::string facts;
  Pack(&facts, manifest.version(), manifest.parent(), manifest.net().digest());
  for (const proto::ModelTable& table : manifest.tables()) {
    for (const proto::StoredFile& part : table.parts()) Pack(&facts, part.digest());
  }
  return Hash(facts, Hash(manifest.settings()));
}

uint64_t ModelBytes(const proto::ModelManifest& manifest) {
  uint64_t bytes = manifest.net().bytes();
  for (const proto::ModelTable& table : manifest.tables()) bytes += SumOf(table.parts()).bytes();
  return bytes;
}

proto::ModelManifest NewModelManifest(const Job& job, size_t phase, const Graph& graph) {
  proto::ModelManifest manifest;
  manifest.set_settings(FormatDocument(ServingSettings(job, phase)));
  for (const TableSpec& table : job.tables) {
    proto::ModelTable* added = manifest.add_tables();
    added->set_name(table.name);
    added->set_count_columns(static_cast<uint32_t>(table.count_columns));
  }
  StoreTensors(graph.shape, manifest.mutable_tensors());
  manifest.set_graph(graph.ToText());
  manifest.mutable_optional_columns()->Assign(job.data.optional_columns.begin(),
                                              job.data.optional_columns.end());
  *manifest.mutable_fits() = StoreFits(job);
  for (const std::string& setting : EvaluationSettings(job)) {
    manifest.add_evaluation_settings(setting);
  }
  return manifest;
}

Result<Job> JobOfModel(const proto::ModelManifest& manifest, const std::string& name) {
  PSCTL_ASSIGN(Job job, ReadStoredJob(manifest.settings(), name, nullptr));
  job.data.optional_columns.insert(manifest.optional_columns().begin(),
                                   manifest.optional_columns().end());
  if (job.tables.size() != static_cast<size_t>(manifest.tables_size()) ||
      !LoadFits(manifest.fits(), &job) || job.NeedsFits()) {
    return Unsound(name);
  }
  for (int i = 0; i < manifest.tables_size(); ++i) {
    job.tables[i].count_columns = manifest.tables(i).count_columns();
    if (job.tables[i].count_columns > RowLayout::kMaxCountColumns) return Unsound(name);
  }
  return job;
}

Result<proto::StoredFile> WriteModelNet(FileSystem& files, const std::string& path,
                                        const DenseValues& net) {
  if (!AllFinite(net.weights) || !AllFinite(net.norm_stats)) {
    return Diverged("training diverged: a value is not finite; lower the learning rate");
  }
  PSCTL_ASSIGN(RecordWriter writer, RecordWriter::Create(files, path, kModelNetFile));
  PSCTL_TRY(AddInPieces(writer, kWeightsTag, AsBytes(net.weights)));
  PSCTL_TRY(AddInPieces(writer, kNormStatsTag, AsBytes(net.norm_stats)));
  return Seal(writer);
}

Result<ModelTableWriter> ModelTableWriter::Create(FileSystem& files, const std::string& path) {
  PSCTL_ASSIGN(RecordWriter writer, RecordWriter::Create(files, path, kModelTableFile));
  return ModelTableWriter(std::move(writer));
}

Status ModelTableWriter::Add(size_t shard, const ShardRows& rows) {
  const auto tag = static_cast<uint32_t>(shard);
  const size_t most = kRecordBytes / (rows.width * sizeof(float)) + 1;
  std::string record;
  for (size_t first = 0; first < rows.keys.size(); first += most) {
    const size_t count = std::min(most, rows.keys.size() - first);
    record = AsBytes(std::span(rows.keys).subspan(first, count));
    record += AsBytes(std::span(rows.values).subspan(first * rows.width, count * rows.width));
    PSCTL_TRY(writer_.Add(tag, record));
  }
  rows_ += rows.keys.size();
  deletions_ += rows.deleted.size();
  return AddInPieces(writer_, kDeletionsTag + tag, AsBytes(rows.deleted));
}

Result<proto::StoredFile> ModelTableWriter::Finish() {
  PSCTL_ASSIGN(proto::StoredFile file, Seal(writer_, rows_));
  file.set_deletions(deletions_);
  return file;
}

Result<StoredModel> StoredModel::Open(FileSystem& files, const std::string& directory) {
  PSCTL_ASSIGN(const bool is_model, IsModelDirectory(files, directory));
  if (!is_model) {
    PSCTL_ASSIGN(const bool is_run, IsRunDirectory(files, directory));
    PSCTL_ASSIGN(const bool is_checkpoint, Exists(files, JoinPath(directory, kManifestName)));
    if (is_run || is_checkpoint) {
      return NotFound("{}: this is a run or checkpoint; make a model of it with psctl export-model",
                      directory);
    }
    return NotA(files, directory, "a native psctl model, which is a directory with a MODEL file");
  }
  StoredModel model;
  model.directory = directory;
  const std::string path = JoinPath(directory, kModelManifestName);
  PSCTL_ASSIGN(model.manifest, ReadModelManifest(files, directory));
  PSCTL_ASSIGN(model.job, JobOfModel(model.manifest, path));
  const auto lacks_parts = [](const proto::ModelTable& table) { return table.parts().empty(); };
  if (model.manifest.vectors() >= VectorsNames().size() ||
      std::ranges::any_of(model.manifest.tables(), lacks_parts)) {
    return Unsound(path);
  }
  PSCTL_ASSIGN(model.graph, StoredGraph(model.manifest.graph(), path, model.job, 0));
  if (!SameTensors(model.graph.shape, model.manifest.tensors())) return Unsound(path);
  return model;
}

std::string StoredModel::TablePath(size_t table, size_t part) const {
  return JoinPath(directory, TableFileName(job.tables[table].name, manifest.file_number() + part));
}

std::string StoredModel::NetPath() const {
  return JoinPath(directory, NetFileName(job.phases[0].name, manifest.file_number()));
}

Status StoredModel::Verify(FileSystem& files) const {
  for (int i = 0; i < manifest.tables_size(); ++i) {
    for (int part = 0; part < manifest.tables(i).parts_size(); ++part) {
      PSCTL_TRY(VerifyFile(files, TablePath(i, part), kModelTableFile,
                           SealOf(manifest.tables(i).parts(part))));
    }
  }
  return VerifyFile(files, NetPath(), kModelNetFile, SealOf(manifest.net()));
}

size_t StoredModel::CountFiles() const {
  size_t count = 1;
  for (const proto::ModelTable& table : manifest.tables()) count += table.parts_size();
  return count;
}

Status StoredModel::OpenFiles(FileSystem& files) {
  opened = std::make_shared<std::map<std::string, RecordReader>>();
  const auto open = [&](const std::string& path, FileType type,
                        const proto::StoredFile& file) -> Status {
    PSCTL_ASSIGN(RecordReader reader, RecordReader::Open(files, path, type, SealOf(file)));
    opened->emplace(path, std::move(reader));
    return {};
  };
  for (int i = 0; i < manifest.tables_size(); ++i) {
    for (int part = 0; part < manifest.tables(i).parts_size(); ++part) {
      PSCTL_TRY(open(TablePath(i, part), kModelTableFile, manifest.tables(i).parts(part)));
    }
  }
  return open(NetPath(), kModelNetFile, manifest.net());
}

Result<RecordReader> StoredModel::TakeFile(FileSystem& files, const std::string& path,
                                           FileType type, const proto::StoredFile& file,
                                           size_t buffer_bytes) const {
  if (opened != nullptr && opened->contains(path)) return std::move(opened->extract(path).mapped());
  if (buffer_bytes > 0) {
    return RecordReader::Open(OpenReopeningFile(files, path, buffer_bytes), path, type,
                              SealOf(file));
  }
  return RecordReader::Open(files, path, type, SealOf(file));
}

Result<DenseValues> StoredModel::ReadNet(FileSystem& files) const {
  PSCTL_ASSIGN(RecordReader reader, TakeFile(files, NetPath(), kModelNetFile, manifest.net()));
  DenseValues values;
  while (!reader.done()) {
    const bool norm_stats = reader.tag() == kNormStatsTag;
    PSCTL_ASSIGN(const std::string_view record, reader.Read());
    norm_stats ? AppendRecord(record, &values.norm_stats) : AppendRecord(record, &values.weights);
  }
  if (values.weights.size() != graph.shape.weight_count ||
      values.norm_stats.size() != graph.shape.norm_stats_size) {
    return reader.Damaged("the net has the wrong size");
  }
  return values;
}

ModelTableReader::ModelTableReader(FileSystem& files, const StoredModel& model, size_t table,
                                   size_t buffer_bytes)
    : files_(files),
      model_(model),
      table_(table),
      buffer_bytes_(buffer_bytes),
      width_(model.Codec(table).stored_width()),
      parts_(model.manifest.tables(static_cast<int>(table)).parts_size()) {}

Status ModelTableReader::ReadShard(size_t shard, ShardRows* rows) {
  const size_t index = Partition::OwnerOfShard(shard, parts_.size());
  if (!parts_[index]) {
    const proto::StoredFile& file =
        model_.manifest.tables(static_cast<int>(table_)).parts(static_cast<int>(index));
    PSCTL_ASSIGN(parts_[index], model_.TakeFile(files_, model_.TablePath(table_, index),
                                                kModelTableFile, file, buffer_bytes_));
  }
  RecordReader& part = *parts_[index];
  rows->Reset(width_);
  while (!part.done() && part.tag() % kShards < shard) PSCTL_TRY(part.Skip());
  while (!part.done() && part.tag() % kShards == shard) {
    const bool deletions = part.tag() >= kDeletionsTag;
    const size_t width = deletions ? 0 : rows->width;
    PSCTL_ASSIGN(const std::string_view record, part.Read(&record_));
    ArrayReader arrays(record);
    const size_t count = record.size() / (sizeof(uint64_t) + width * sizeof(float));
    AppendAll(arrays.Take<uint64_t>(count), deletions ? &rows->deleted : &rows->keys);
    AppendAll(arrays.Take<float>(count * width), &rows->values);
    if (!arrays.complete()) return part.Damaged("a block has the wrong size");
  }
  return {};
}

Status ModelTableReader::Finish() {
  for (std::optional<RecordReader>& part : parts_) {
    while (part && !part->done()) PSCTL_TRY(part->Skip());
  }
  return {};
}

}  // namespace psctl
