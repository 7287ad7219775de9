#pragma once

#include "engine/saved_model/model_source.h"

namespace psctl {

// Writes the directory of an ONNX or text model. Files have temporary names until all are written.
// The last to be renamed is model.json, which describes the features and the net.
class PortableModel {
 public:
  // Fails if another export to that directory of a disk is under way. The arguments must outlive
  // the result.
  static Result<std::unique_ptr<PortableModel>> Create(FileSystem& files, const ModelSource& source,
                                                       const ExportOptions& options);
  ~PortableModel();

  // Creates a file of the model under its temporary name. The caller must sync the file.
  Result<std::unique_ptr<OutputFile>> Add(const std::string& name);
  Status Add(const std::string& name, std::string_view contents);

  // Appends the contents of the added file `name` to `to`, and then deletes `name`.
  Status MoveInto(const std::string& name, OutputFile& to);

  void CountRows(uint64_t rows) { rows_.push_back(rows); }  // Call once for each table, in order.

  // Writes model.json, and gives all files their final names. Returns their total size in bytes.
  Result<uint64_t> Finish();

 private:
  PortableModel(FileSystem& files, const ModelSource& source, const ExportOptions& options)
      : files_(files), source_(source), options_(options) {}

  std::string UnfinishedPath(const std::string& name) const;
  Status AddDescription();

  FileSystem& files_;
  const ModelSource& source_;
  const ExportOptions& options_;
  std::unique_ptr<LockedFile> lock_;  // The unfinished model.json, unless it is in an object store.
  std::vector<std::string> names_;
  std::vector<uint64_t> rows_;
};

}  // namespace psctl
