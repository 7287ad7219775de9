#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "engine/base/status.h"

namespace psctl {

struct Address {
  // Parses "host:port" or "[::1]:port". Fails with kInvalidArgument on anything else, or on port 0.
  static Result<Address> Parse(std::string_view text);

  std::string ToString() const;
  bool operator==(const Address&) const = default;

  std::string host;
  uint16_t port = 0;
};

}  // namespace psctl
