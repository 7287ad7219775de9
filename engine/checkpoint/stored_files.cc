#include "engine/checkpoint/stored_files.h"

#include <algorithm>

#include "engine/base/text.h"

namespace psctl {

std::string TableFileName(const std::string& name, uint64_t number) {
  return fmt::format("table-{}.{}", name, number);
}

std::string NetFileName(const std::string& name, uint64_t number) {
  return fmt::format("net-{}.{}", name, number);
}

bool IsPartFileName(std::string_view name) {
  const std::vector<std::string_view> parts = Split(name, '.');
  const bool is_layer = name.starts_with("table-") && parts.size() == 3 && ParseUnsigned(parts[2]);
  return (name.starts_with("table-") || name.starts_with("net-")) &&
         (parts.size() == 2 || is_layer) && IsPlainName(parts[0]) && ParseUnsigned(parts[1]);
}

FileDigest SealOf(const proto::StoredFile& file) { return {file.bytes(), file.digest()}; }

proto::StoredFile SumOf(const google::protobuf::RepeatedPtrField<proto::StoredFile>& parts) {
  proto::StoredFile sum;
  for (const proto::StoredFile& part : parts) {
    sum.set_bytes(sum.bytes() + part.bytes());
    sum.set_rows(sum.rows() + part.rows());
    sum.set_deletions(sum.deletions() + part.deletions());
    sum.set_keys(sum.keys() + part.keys());
  }
  return sum;
}

Result<proto::StoredFile> Seal(RecordWriter& writer, uint64_t rows) {
  PSCTL_ASSIGN(const FileDigest seal, writer.Finish());
  proto::StoredFile file;
  file.set_bytes(seal.bytes);
  file.set_digest(seal.digest);
  file.set_rows(rows);
  return file;
}

Status VerifyFile(FileSystem& files, const std::string& path, FileType type,
                  std::optional<FileDigest> seal) {
  PSCTL_ASSIGN(RecordReader reader, RecordReader::Open(files, path, type, seal));
  while (!reader.done()) PSCTL_TRY(reader.Read().status());
  return {};
}

Status WriteMessageFile(FileSystem& files, const std::string& path, FileType type,
                        const google::protobuf::MessageLite& message) {
  PSCTL_ASSIGN(RecordWriter writer, RecordWriter::Create(files, path, type));
  const std::string bytes = message.SerializeAsString();
  for (size_t first = 0; first <= bytes.size(); first += kMaxRecordBytes) {
    PSCTL_TRY(writer.Add(0, std::string_view(bytes).substr(first, kMaxRecordBytes)));
  }
  return writer.Finish().status();
}

Status ReadMessageFile(FileSystem& files, const std::string& path, FileType type,
                       google::protobuf::MessageLite* message) {
  PSCTL_ASSIGN(RecordReader reader, RecordReader::Open(files, path, type));
  std::string bytes;
  for (bool more = true; more;) {
    PSCTL_ASSIGN(const std::string_view record, reader.Read());
    bytes += record;
    more = record.size() == kMaxRecordBytes;
  }
  if (!reader.done() || !message->ParseFromString(bytes)) {
    return reader.Damaged("it cannot be parsed");
  }
  return {};
}

void StoreTensors(const NetShape& shape, StoredTensors* stored) {
  for (const Tensor& tensor : shape.tensors) {
    proto::StoredTensor* added = stored->Add();
    added->set_name(tensor.name);
    added->set_offset(tensor.offset);
    added->set_rows(tensor.rows);
    added->set_columns(tensor.columns);
  }
}

bool SameTensors(const NetShape& shape, const StoredTensors& stored) {
  const std::vector<Tensor>& tensors = shape.tensors;
  return std::equal(tensors.begin(), tensors.end(), stored.begin(), stored.end(),
                    [](const Tensor& a, const proto::StoredTensor& b) {
                      return a.name == b.name() && a.offset == b.offset() && a.rows == b.rows() &&
                             a.columns == b.columns();
                    });
}

}  // namespace psctl
