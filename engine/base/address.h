#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "engine/base/status.h"

namespace psctl {

struct Address {
  // "host:port", or "[::1]:port". The port may not be 0. A failure is kInvalidArgument.
  static Result<Address> Parse(std::string_view text);

  std::string ToString() const;
  bool operator==(const Address&) const = default;

  std::string host;
  uint16_t port = 0;
};

}  // namespace psctl
