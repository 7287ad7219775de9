#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace psctl {

// Zeroed memory between two guard regions that detect overruns. It is aligned to 8 bytes and
// deliberately no more, to catch code that assumes a stricter alignment.
class GuardedBlock {
 public:
  // The guards are filled with `fill`, which is the value that an out-of-bounds read sees.
  GuardedBlock(size_t size, char fill) : size_(size), fill_(fill), bytes_(size + 2 * kGuard, fill) {
    std::fill_n(data(), size, 0);
  }

  char* data() { return bytes_.data() + kGuard; }
  std::string_view view() const { return {bytes_.data() + kGuard, size_}; }

  // Returns the offset from data() of the first overwritten guard byte, if there is one.
  std::optional<ptrdiff_t> Overrun() const {
    for (const size_t begin : {size_t{0}, kGuard + size_}) {
      const std::string_view guard(bytes_.data() + begin, kGuard);
      if (guard[0] == fill_ && guard.substr(1) == guard.substr(0, kGuard - 1)) continue;
      return static_cast<ptrdiff_t>(begin + guard.find_first_not_of(fill_) - kGuard);
    }
    return std::nullopt;
  }

 private:
  static constexpr size_t kGuard = 520;

  size_t size_;
  char fill_;
  std::vector<char> bytes_;
};

}  // namespace psctl
