// The wire format of a frame is a 16-byte prefix, the header and the body. The prefix is the magic
// "PSCT", then three 32-bit numbers: the protocol version, the header's length and the body's
// length. The header and the body are each padded with zeros to a multiple of 8 bytes.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "engine/rpc/transport.h"

namespace psctl {

size_t FrameBytes(size_t header_bytes, size_t body_bytes);

// A byte queue for incoming or outgoing frames. It reuses its memory and never shrinks.
class FrameBuffer {
 public:
  struct Room {
    char* header;
    char* body;
  };

  // Appends a frame whose contents the caller fills in.
  Room AddFrame(size_t header_bytes, size_t body_bytes);

  // Returns space to receive at least `least` bytes. Call Received with the number of bytes read.
  std::span<char> ReceiveRoom(size_t least = 64 << 10);
  void Received(size_t bytes);

  // Removes and returns the first frame, or returns nullopt if it is incomplete. The frame is valid
  // until the next AddFrame or ReceiveRoom. Fails as soon as the prefix is invalid, or declares a
  // size above `max_bytes`, kMaxHeaderBytes or kMaxBodyBytes.
  Result<std::optional<Frame>> TakeFrame(size_t max_bytes = SIZE_MAX);

  std::span<char> bytes() { return {data_.get() + begin_, size()}; }
  size_t size() const { return end_ - begin_; }
  void Discard(size_t bytes) { begin_ += bytes; }  // From the front.
  void Clear() { begin_ = end_ = 0; }

 private:
  void Reserve(size_t more);

  std::unique_ptr<char[]> data_;  // NOLINT(modernize-avoid-c-arrays): a vector would zero it.
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t missing_ = 0;  // Bytes of the first frame still to arrive, once its prefix is known.
};

}  // namespace psctl
