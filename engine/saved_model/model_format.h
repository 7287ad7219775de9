// The native model format: a directory with a manifest, the net, and the values that a pull returns
// for each row. A delta has the same layout, but only the changed rows and the deleted keys.
#pragma once

#include <map>

#include "engine/checkpoint/stored_files.h"
#include "engine/graph/graph.h"
#include "engine/saved_model/model.pb.h"
#include "engine/saved_model/row_codec.h"
#include "engine/table/sharding.h"

namespace psctl {

inline constexpr FileType kModelManifestFile = {"PSCTLMDL", 1, "model manifest"};
inline constexpr FileType kModelTableFile = {"PSCTLEMB", 1, "model table"};
inline constexpr FileType kModelNetFile = {"PSCTLWTS", 1, "model net"};

// A table's records are tagged with their shard, plus this if they hold deleted keys.
inline constexpr uint32_t kDeletionsTag = kShards;

Result<bool> IsModelDirectory(FileSystem& files, const std::string& path);

// Reads a model's manifest without interpreting it, which is much faster than StoredModel::Open.
Result<proto::ModelManifest> ReadModelManifest(FileSystem& files, const std::string& directory);

// Identifies a model: a hash of its settings, its place in a chain, and its files' digests.
uint64_t ModelId(const proto::ModelManifest& manifest);

// The total size of the tables' files and the net's file.
uint64_t ModelBytes(const proto::ModelManifest& manifest);

// A manifest for one phase of a job, without counters or files.
proto::ModelManifest NewModelManifest(const Job& job, size_t phase, const Graph& graph);

// Returns the model's job, which has no plugins and only the served phase. `name` is for messages.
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

  // Reads every file that the manifest lists, and verifies its checksums.
  Status Verify(FileSystem& files) const;

  Result<DenseValues> ReadNet(FileSystem& files) const;

  // Opens all of the model's files now, so that each can be read once even if it is removed
  // meanwhile. After this, the model is not thread-safe.
  Status OpenFiles(FileSystem& files);
  size_t CountFiles() const;

  // Returns the reader that OpenFiles opened for `path`, or else opens the file. If `buffer_bytes`
  // is not 0, it does so with OpenReopeningFile.
  Result<RecordReader> TakeFile(FileSystem& files, const std::string& path, FileType type,
                                const proto::StoredFile& file, size_t buffer_bytes = 0) const;

  std::string directory;
  proto::ModelManifest manifest;
  Job job;  // Has no plugins, and only the served phase.
  Graph graph;
  // The readers from OpenFiles, by path. May be null.
  std::shared_ptr<std::map<std::string, RecordReader>> opened;
};

// Reads a table shard by shard, without decoding its rows.
class ModelTableReader {
 public:
  // `files` and `model` must outlive the reader. `buffer_bytes` is as for StoredModel::TakeFile.
  ModelTableReader(FileSystem& files, const StoredModel& model, size_t table,
                   size_t buffer_bytes = 0);

  // REQUIRES: shards are asked for in ascending order.
  Status ReadShard(size_t shard, ShardRows* rows);

  // Checks the parts that were read against the manifest. Until this succeeds, the rows that were
  // read may belong to another model.
  Status Finish();

 private:
  FileSystem& files_;
  const StoredModel& model_;
  const size_t table_;
  const size_t buffer_bytes_;
  const size_t width_;
  std::vector<std::optional<RecordReader>> parts_;  // Each is opened when first needed.
  std::vector<uint64_t> record_;                    // One buffer for all parts.
};

}  // namespace psctl
