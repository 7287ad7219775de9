#include "engine/report/event_file.h"

#include <array>

#include "engine/base/bytes.h"
#include "engine/base/path.h"
#include "engine/checkpoint/run_directory.h"
#include "engine/report/event.pb.h"

namespace psctl {
namespace {

// CRC-32C, masked as TensorFlow's record format requires. Events are small, so a bitwise loop is
// fast enough.
std::string Checksum(std::string_view bytes) {
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82f63b78 : 0);
  }
  return std::string(AsBytes(std::array{std::rotr(~crc, 15) + 0xa282ead8}));
}

std::string Record(proto::Event event, const Clock& clock) {
  event.set_wall_time(clock.UnixTime());
  const std::string data = event.SerializeAsString();
  const std::string length(AsBytes(std::array<uint64_t, 1>{data.size()}));
  return length + Checksum(length) + data + Checksum(data);
}

}  // namespace

Result<EventFile> EventFile::Create(FileSystem& files, const Clock& clock,
                                    const std::string& directory, uint64_t first_pass) {
  PSCTL_TRY(MakeDirectories(files, directory));
  // TensorBoard reads files in the order of their names.
  const std::string name =
      fmt::format("{}{:.6f}{}", kEventFilePrefix, clock.UnixTime(), kEventFileSuffix);
  PSCTL_ASSIGN(auto file, files.OpenOutput(JoinPath(directory, name), FileSystem::Mode::kReplace));
  proto::Event version;
  version.set_file_version("brain.Event:2");
  proto::Event start;
  start.set_step(static_cast<int64_t>(first_pass));
  start.mutable_session()->set_status(1);
  PSCTL_TRY(file->Append(Record(version, clock) + Record(start, clock)));
  return EventFile(clock, std::move(file));
}

Status EventFile::Add(const Scalars& scalars) {
  proto::Event event;
  event.set_step(static_cast<int64_t>(scalars.pass));
  for (const auto& [tag, value] : scalars.by_tag) {
    proto::Event::Scalar* scalar = event.mutable_summary()->add_scalars();
    scalar->set_tag(tag);
    scalar->set_value(static_cast<float>(value));
  }
  return file_->Append(Record(event, *clock_));
}

}  // namespace psctl
