#pragma once

#include "engine/export/exporter.h"
#include "engine/saved_model/model_source.h"

namespace psctl {

// Writes a model in one format. Destroying it before Finish removes what it has written.
class ModelWriter {
 public:
  virtual ~ModelWriter() = default;

  // For each table in turn: BeginTable, Add for each shard in turn, and EndTable.
  virtual Status BeginTable(size_t table) = 0;
  virtual Status Add(size_t shard, const ShardRows& rows) = 0;
  virtual Status EndTable(size_t table, uint64_t rows) = 0;

  // Writes the rest, and puts the model in place. Returns the size of its files.
  virtual Result<uint64_t> Finish() = 0;
};

// Each of these functions validates and creates the directory options.to. The arguments must
// outlive the writer.
Result<std::unique_ptr<ModelWriter>> NewNativeWriter(FileSystem& files, const ModelSource& source,
                                                     const ExportOptions& options);
Result<std::unique_ptr<ModelWriter>> NewOnnxWriter(FileSystem& files, const ModelSource& source,
                                                   const ExportOptions& options);
Result<std::unique_ptr<ModelWriter>> NewTextWriter(FileSystem& files, const ModelSource& source,
                                                   const ExportOptions& options);

}  // namespace psctl
