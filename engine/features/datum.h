#pragma once

#include <cstdint>
#include <string_view>
#include <variant>

namespace psctl {

struct Instant {
  int64_t seconds = 0;  // Since 1970.
  int32_t nanoseconds = 0;
};

// One value from a request, or from a typed file format. An empty text or a NaN is a missing value.
// A boolean is the text "true" or "false".
using Datum = std::variant<std::string_view, int64_t, uint64_t, double, float, Instant>;

}  // namespace psctl
