#include "engine/rpc/frame_buffer.h"

#include <algorithm>
#include <cstring>

#include "engine/base/bytes.h"

namespace psctl {
namespace {

constexpr uint32_t kMagic = 0x54435350;
constexpr uint32_t kProtocolVersion = 2;

struct Prefix {
  uint32_t magic;
  uint32_t version;
  uint32_t header_bytes;
  uint32_t body_bytes;

  size_t body_offset() const { return sizeof(Prefix) + RoundUp(header_bytes, 8); }
  size_t frame_bytes() const { return body_offset() + RoundUp(body_bytes, 8); }
};

}  // namespace

size_t FrameBytes(size_t header_bytes, size_t body_bytes) {
  return Prefix{0, 0, static_cast<uint32_t>(header_bytes), static_cast<uint32_t>(body_bytes)}
      .frame_bytes();
}

void FrameBuffer::Reserve(size_t more) {
  if (begin_ == end_) Clear();
  if (end_ + more <= capacity_) return;
  const size_t held = size();
  if (held + more > capacity_) {
    capacity_ = std::max(held + more, capacity_ + capacity_ / 2);
    decltype(data_) larger(new char[capacity_]);
    std::copy_n(data_.get() + begin_, held, larger.get());
    data_ = std::move(larger);
  } else {
    std::memmove(data_.get(), data_.get() + begin_, held);
  }
  begin_ = 0;
  end_ = held;
}

FrameBuffer::Room FrameBuffer::AddFrame(size_t header_bytes, size_t body_bytes) {
  PSCTL_CHECK(header_bytes <= kMaxHeaderBytes && body_bytes <= kMaxBodyBytes);
  const Prefix prefix = {kMagic, kProtocolVersion, static_cast<uint32_t>(header_bytes),
                         static_cast<uint32_t>(body_bytes)};
  Reserve(prefix.frame_bytes());
  char* frame = data_.get() + end_;
  end_ += prefix.frame_bytes();
  std::memcpy(frame, &prefix, sizeof prefix);
  const Room room = {frame + sizeof prefix, frame + prefix.body_offset()};
  std::fill(room.header + header_bytes, room.body, 0);
  std::fill(room.body + body_bytes, frame + prefix.frame_bytes(), 0);
  return room;
}

std::span<char> FrameBuffer::ReceiveRoom(size_t least) {
  Reserve(std::max(missing_, least));
  return {data_.get() + end_, capacity_ - end_};
}

void FrameBuffer::Received(size_t bytes) {
  end_ += bytes;
  missing_ -= std::min(missing_, bytes);
}

Result<std::optional<Frame>> FrameBuffer::TakeFrame(size_t max_bytes) {
  missing_ = 0;
  if (size() < sizeof(Prefix)) return std::optional<Frame>();
  const char* frame = data_.get() + begin_;
  const auto prefix = Load<Prefix>(frame);
  if (prefix.magic != kMagic) return Failed("the peer does not speak psctl's protocol");
  if (prefix.version != kProtocolVersion) {
    return Failed("the peer speaks version {} of the protocol, and this psctl {}", prefix.version,
                  kProtocolVersion);
  }
  if (prefix.header_bytes > kMaxHeaderBytes || prefix.body_bytes > kMaxBodyBytes ||
      prefix.frame_bytes() > max_bytes) {
    return Failed("a frame of {} bytes is over the limit", prefix.frame_bytes());
  }
  if (size() < prefix.frame_bytes()) {
    missing_ = prefix.frame_bytes() - size();
    return std::optional<Frame>();
  }
  begin_ += prefix.frame_bytes();
  return std::optional(Frame{{frame + sizeof prefix, prefix.header_bytes},
                             {frame + prefix.body_offset(), prefix.body_bytes}});
}

}  // namespace psctl
