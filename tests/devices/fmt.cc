// Debian has fmt only as a shared library. This makes the compiler emit the parts that the engine
// calls.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

#include <tuple>

namespace psctl::test {

[[gnu::used]] const auto kFmtParts =
    std::tuple(static_cast<std::string (*)(fmt::string_view, fmt::format_args)>(fmt::vformat),
               static_cast<void (*)(FILE*, fmt::string_view, fmt::format_args)>(fmt::vprint),
               &fmt::detail::throw_format_error, &fmt::detail::assert_fail);

}  // namespace psctl::test
