#include "engine/base/address.h"

#include <algorithm>

#include "engine/base/text.h"

namespace psctl {

Result<Address> Address::Parse(std::string_view text) {
  text = Trim(text);
  const size_t colon = std::min(text.rfind(':'), text.size());
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto allowed = [bracketed](char c) {
    return IsPlainName({&c, 1}) || c == '.' || (bracketed && (c == ':' || c == '%'));
  };
  const uint64_t port = ParseUnsigned(text.substr(std::min(colon + 1, text.size()))).value_or(0);
  if (host.empty() || !std::all_of(host.begin(), host.end(), allowed) || port == 0 ||
      port > UINT16_MAX) {
    return InvalidArgument("{} is not HOST:PORT, with a port from 1 to 65535", Quote(text));
  }
  return Address{std::string(host), static_cast<uint16_t>(port)};
}

std::string Address::ToString() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

}  // namespace psctl
