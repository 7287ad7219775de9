// Frames as bytes. Each is a 16-byte prefix (the magic "PSCT", then the protocol version, the
// header's length and the body's length as 32-bit numbers), the header and the body, both padded
// with zeros to a multiple of 8.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "engine/rpc/transport.h"

namespace psctl {

size_t FrameBytes(size_t header_bytes, size_t body_bytes);

// A queue of bytes that keeps its memory, and holds frames on their way in or out.
class FrameBuffer {
 public:
  struct Room {
    char* header;
    char* body;
  };

  // Appends a frame whose contents the caller fills in.
  Room AddFrame(size_t header_bytes, size_t body_bytes);

  // Returns room for at least that many bytes from the network. Follow with Received.
  std::span<char> ReceiveRoom(size_t least = 64 << 10);
  void Received(size_t bytes) { end_ += bytes; }

  // Removes the first frame, if all of it is here; it is valid until the buffer next grows.
  // Fails as soon as the prefix is wrong or promises more than `max_bytes`, or than the limits.
  Result<std::optional<Frame>> TakeFrame(size_t max_bytes = SIZE_MAX);

  std::span<char> bytes() { return {data_.get() + begin_, size()}; }
  size_t size() const { return end_ - begin_; }
  void Clear() { begin_ = end_ = 0; }

 private:
  void Reserve(size_t more);

  std::unique_ptr<char[]> data_;  // NOLINT(modernize-avoid-c-arrays): a vector would zero it.
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t missing_ = 0;  // From the first frame, when its prefix has been seen.
};

}  // namespace psctl
