#include "engine/export/model_format.h"

#include "engine/base/path.h"
#include "engine/checkpoint/run_directory.h"

namespace psctl {
namespace {

template <typename T>
void AppendRecord(std::string_view record, std::vector<T>* values) {
  const std::span<const T> more = ArrayReader(record).Take<T>(record.size() / sizeof(T));
  values->insert(values->end(), more.begin(), more.end());
}

}  // namespace

bool IsModelDirectory(FileSystem& files, const std::string& path) {
  return files.Stat(JoinPath(path, kModelManifestName)).kind == FileInfo::Kind::kFile;
}

Result<StoredModel> StoredModel::Open(FileSystem& files, const std::string& directory) {
  if (!IsModelDirectory(files, directory)) {
    if (IsRunDirectory(files, directory) ||
        files.Stat(JoinPath(directory, kManifestName)).exists()) {
      return NotFound("{}: this is a run or checkpoint; make a model of it with psctl export-model",
                      directory);
    }
    if (!files.Stat(directory).exists()) return NotFound("{}: no such directory", directory);
    return NotFound("{}: this is not a psctl model, which is a directory with a MODEL file",
                    directory);
  }
  StoredModel model;
  model.directory = directory;
  const std::string path = JoinPath(directory, kModelManifestName);
  PSCTL_TRY(ReadMessageFile(files, path, kModelManifestFile, &model.manifest));
  PSCTL_ASSIGN(model.job, ReadStoredJob(model.manifest.settings(), path, nullptr));
  const Status unsound = Corruption("{}: damaged: its settings do not match its contents", path);
  if (model.job.tables.size() != static_cast<size_t>(model.manifest.tables_size())) return unsound;
  for (int i = 0; i < model.manifest.tables_size(); ++i) {
    model.job.tables[i].count_columns = model.manifest.tables(i).count_columns();
    if (model.job.tables[i].count_columns > RowLayout::kMaxCountColumns) return unsound;
  }
  PSCTL_ASSIGN(model.shape, NetShape::Of(model.job, 0));
  if (!SameTensors(model.shape, model.manifest.tensors())) return unsound;
  return model;
}

std::string StoredModel::TablePath(size_t table) const {
  return JoinPath(directory, TableFileName(job.tables[table].name, manifest.file_number()));
}

std::string StoredModel::NetPath() const {
  return JoinPath(directory, NetFileName(job.phases[0].name, manifest.file_number()));
}

Status StoredModel::Verify(FileSystem& files) const {
  for (int i = 0; i < manifest.tables_size(); ++i) {
    PSCTL_TRY(VerifyFile(files, TablePath(i), kModelTableFile, manifest.tables(i).file()));
  }
  return VerifyFile(files, NetPath(), kModelNetFile, manifest.net());
}

Status StoredModel::ReadTable(FileSystem& files, size_t table, const Visitor& visit) const {
  const proto::StoredFile& file = manifest.tables(static_cast<int>(table)).file();
  PSCTL_ASSIGN(RecordReader reader,
               RecordReader::Open(files, TablePath(table), kModelTableFile, SealOf(file)));
  const size_t width = job.tables[table].pull_width();
  uint64_t left = file.rows();
  while (!reader.done()) {
    PSCTL_ASSIGN(const std::string_view record, reader.Read());
    ArrayReader arrays(record);
    const auto keys =
        arrays.Take<uint64_t>(record.size() / (sizeof(uint64_t) + width * sizeof(float)));
    const auto rows = arrays.Take<float>(keys.size() * width);
    if (!arrays.complete() || keys.size() > left) {
      return reader.Damaged("a block has the wrong size");
    }
    left -= keys.size();
    PSCTL_TRY(visit(keys, rows));
  }
  return left == 0 ? Status() : reader.Damaged("rows are missing");
}

Result<DenseValues> StoredModel::ReadNet(FileSystem& files) const {
  PSCTL_ASSIGN(RecordReader reader,
               RecordReader::Open(files, NetPath(), kModelNetFile, SealOf(manifest.net())));
  DenseValues values;
  while (!reader.done()) {
    const bool summary = reader.tag() == kSummaryTag;
    PSCTL_ASSIGN(const std::string_view record, reader.Read());
    summary ? AppendRecord(record, &values.summary) : AppendRecord(record, &values.weights);
  }
  if (values.weights.size() != shape.weight_count || values.summary.size() != shape.summary_size) {
    return reader.Damaged("the net has the wrong size");
  }
  return values;
}

}  // namespace psctl
