// Helpers that treat arrays as raw bytes, for network frames and files.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <iterator>
#include <span>
#include <string>
#include <string_view>

namespace psctl {

static_assert(std::endian::native == std::endian::little,
              "frames and files hold little-endian arrays as they lie in memory");

constexpr size_t RoundUp(size_t n, size_t multiple) {
  return (n + multiple - 1) / multiple * multiple;
}

// The bytes of a contiguous range of plain values.
template <typename Range>
std::string_view AsBytes(const Range& values) {
  return {reinterpret_cast<const char*>(std::data(values)),
          std::size(values) * sizeof(*std::data(values))};
}

// Returns a string's data as unsigned char, the type that C libraries take.
inline unsigned char* Unsigned(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}
inline const unsigned char* Unsigned(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

template <typename Range, typename Vector>
void AppendAll(const Range& more, Vector* values) {
  values->insert(values->end(), more.begin(), more.end());
}

// Grows a reusable buffer to at least `count` values, and returns its data. The buffer never
// shrinks, because growing it again would spend time on zero-filling.
template <typename Vector>
auto* AtLeast(size_t count, Vector* buffer) {
  if (buffer->size() < count) buffer->resize(count);
  return buffer->data();
}

// Reads a value from any address, aligned or not.
template <typename T>
T Load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Reads consecutive arrays from the front of a block of bytes, without copying.
class ArrayReader {
 public:
  explicit ArrayReader(std::string_view bytes) : rest_(bytes) {}

  // Returns the next `count` values, or an empty span if too few bytes remain.
  // REQUIRES: the position is aligned for T. Storing the widest types first ensures that.
  template <typename T>
  std::span<const T> Take(size_t count) {
    if (count > rest_.size() / sizeof(T)) {
      short_ = true;
      return {};
    }
    const std::span<const T> values(reinterpret_cast<const T*>(rest_.data()), count);
    rest_.remove_prefix(values.size_bytes());
    return values;
  }

  // Whether every Take succeeded and no bytes are left over.
  bool complete() const { return !short_ && rest_.empty(); }

 private:
  std::string_view rest_;
  bool short_ = false;
};

// Like memcpy, but inlined for 16 to 64 bytes, the usual size of a row.
inline void CopyRow(void* to, const void* from, size_t bytes) {
  constexpr size_t kStep = 16;
  const auto copy = [=](size_t at) {
    std::memcpy(static_cast<char*>(to) + at, static_cast<const char*>(from) + at, kStep);
  };
  if (bytes < kStep || bytes > 4 * kStep) {
    std::memcpy(to, from, bytes);
    return;
  }
  for (size_t at = 0; at < 4 * kStep; at += kStep) copy(std::min(at, bytes - kStep));
}

}  // namespace psctl
