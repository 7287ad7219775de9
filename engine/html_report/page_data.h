// The figures that the page's script draws are JSON. Users' names are always values in it, and
// never keys, so that none of them means anything to JavaScript.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

namespace psctl {

using PageData = nlohmann::json;

inline PageData NumberOrNull(std::optional<double> value) {
  return value ? PageData(*value) : PageData();
}

}  // namespace psctl
