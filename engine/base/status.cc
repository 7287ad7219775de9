#include "engine/base/status.h"

#include <cstdio>
#include <cstdlib>

namespace psctl {

Status Status::At(std::string_view place) const {
  if (ok()) return {};
  return {code_, fmt::format("{}: {}", place, message_)};
}

// Weak, so that the Python module can raise an exception instead.
[[gnu::weak]] void CheckFailed(const char* file, int line, const char* condition) {
  fmt::print(stderr, "psctl: internal error at {}:{}: {}\n", file, line, condition);
  std::abort();
}

}  // namespace psctl
