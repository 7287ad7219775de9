#include "cli/command.h"

#include "engine/base/text.h"

namespace psctl::cli {

Result<std::optional<uint64_t>> ParseCount(const char* option,
                                           const std::optional<std::string>& text, uint64_t min,
                                           uint64_t max) {
  const std::optional<uint64_t> count = ParseUnsigned(text.value_or(""));
  if (!text || (count && *count >= min && *count <= max)) return count;
  return InvalidArgument("{}: expected a whole number from {}{}, not {}", option, min,
                         max == UINT64_MAX ? "" : fmt::format(" to {}", max), Quote(*text));
}

}  // namespace psctl::cli
