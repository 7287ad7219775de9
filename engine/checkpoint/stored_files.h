// The storage that checkpoints and exported models share: a flat directory of record files, and a
// manifest with each file's size and digest.
#pragma once

#include <string>

#include "engine/base/record_file.h"
#include "engine/checkpoint/manifest.pb.h"
#include "engine/graph/net_shape.h"

namespace psctl {

inline constexpr std::string_view kManifestName = "MANIFEST";  // Of a checkpoint.
inline constexpr std::string_view kModelManifestName = "MODEL";
inline constexpr std::string_view kDescriptionName = "model.json";  // Of an ONNX or text export.

// "table-ids.0" and "net-join.0". REQUIRES: `name` is a plain name.
std::string TableFileName(const std::string& name, uint64_t number);
std::string NetFileName(const std::string& name, uint64_t number);

// Whether one of the two functions above could have made `name`, which may also end in the number
// of a layer.
bool IsPartFileName(std::string_view name);

FileDigest SealOf(const proto::StoredFile& file);

// A file, and what its manifest says of it.
struct ListedFile {
  std::string path;
  FileType type;
  std::optional<FileDigest> seal;  // A manifest itself has none.
};

// The bytes, rows, deletions and keys of all parts together.
proto::StoredFile SumOf(const google::protobuf::RepeatedPtrField<proto::StoredFile>& parts);

// Finishes a file, and returns its entry for the manifest.
Result<proto::StoredFile> Seal(RecordWriter& writer, uint64_t rows = 0);

// Reads every record, to verify the checksums.
Status VerifyFile(FileSystem& files, const std::string& path, FileType type,
                  std::optional<FileDigest> seal);

// Write and read a file that holds one protobuf message. It ends with the first record that is not
// of the largest size. Writing also syncs the file.
Status WriteMessageFile(FileSystem& files, const std::string& path, FileType type,
                        const google::protobuf::MessageLite& message);
Status ReadMessageFile(FileSystem& files, const std::string& path, FileType type,
                       google::protobuf::MessageLite* message);

using StoredTensors = google::protobuf::RepeatedPtrField<proto::StoredTensor>;

void StoreTensors(const NetShape& shape, StoredTensors* stored);
bool SameTensors(const NetShape& shape, const StoredTensors& stored);

}  // namespace psctl
