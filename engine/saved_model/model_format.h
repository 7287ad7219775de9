// The native model: a directory with a manifest, the net, and what a pull shows of each row. A
// delta is the same, with only the rows that changed, and the keys of those that went.
#pragma once

#include <map>

#include "engine/checkpoint/stored_files.h"
#include "engine/graph/graph.h"
#include "engine/saved_model/model.pb.h"
#include "engine/saved_model/row_codec.h"

namespace psctl {

inline constexpr FileType kModelManifestFile = {"PSCTLMDL", 1, "model manifest"};
inline constexpr FileType kModelTableFile = {"PSCTLEMB", 1, "model table"};
inline constexpr FileType kModelNetFile = {"PSCTLWTS", 1, "model net"};

Result<bool> IsModelDirectory(FileSystem& files, const std::string& path);

// Tells a model from any other: a hash of its settings, its place in a chain, and its files' seals.
uint64_t ModelId(const proto::ModelManifest& manifest);

// Of the tables' files and the net's.
uint64_t ModelBytes(const proto::ModelManifest& manifest);

// A manifest for one phase of a job, without counters or files.
proto::ModelManifest NewModelManifest(const Job& job, size_t phase, const Graph& graph);

// Without plugins, and with the served phase alone. `name` is for messages.
Result<Job> JobOfModel(const proto::ModelManifest& manifest, const std::string& name);

Result<proto::StoredFile> WriteModelNet(FileSystem& files, const std::string& path,
                                        const DenseValues& net);

// Writes one part of a table.
class ModelTableWriter {
 public:
  static Result<ModelTableWriter> Create(FileSystem& files, const std::string& path);

  // REQUIRES: shards come in ascending order.
  Status Add(size_t shard, const ShardRows& rows);
  Result<proto::StoredFile> Finish();

 private:
  explicit ModelTableWriter(RecordWriter writer) : writer_(std::move(writer)) {}

  RecordWriter writer_;
  uint64_t rows_ = 0;
  uint64_t deletions_ = 0;
};

// A model or delta whose manifest has been read.
struct StoredModel {
  static Result<StoredModel> Open(FileSystem& files, const std::string& directory);

  uint64_t id() const { return ModelId(manifest); }
  Vectors vectors() const { return static_cast<Vectors>(manifest.vectors()); }
  RowCodec Codec(size_t table) const { return {job.tables[table], vectors()}; }
  std::string TablePath(size_t table, size_t part) const;
  std::string NetPath() const;

  // Reads and checks every other file.
  Status Verify(FileSystem& files) const;

  Result<DenseValues> ReadNet(FileSystem& files) const;

  // Opens the net's file and the tables' now. Each can then be read once even if it is removed
  // meanwhile, but the model is for one thread at a time.
  Status OpenFiles(FileSystem& files);
  size_t CountFiles() const;

  // Takes the file from those that OpenFiles opened, or else opens it.
  Result<RecordReader> TakeFile(FileSystem& files, const std::string& path, FileType type,
                                const proto::StoredFile& file) const;

  std::string directory;
  proto::ModelManifest manifest;
  Job job;  // Without plugins, and with the served phase alone.
  Graph graph;
  std::shared_ptr<std::map<std::string, RecordReader>> opened;  // By path. It may be null.
};

// Reads a table shard by shard, as it is stored.
class ModelTableReader {
 public:
  // `files` and `model` must outlive the reader.
  ModelTableReader(FileSystem& files, const StoredModel& model, size_t table);

  // REQUIRES: shards are asked for in ascending order.
  Status ReadShard(size_t shard, ShardRows* rows);

  // Checks the parts that were read against the manifest. Until then, their rows may be another
  // model's.
  Status Finish();

 private:
  FileSystem& files_;
  const StoredModel& model_;
  const size_t table_;
  std::vector<std::optional<RecordReader>> parts_;  // Each is opened when first needed.
};

}  // namespace psctl
