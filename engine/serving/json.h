// JSON helpers for requests. An invalid request fails with kBadData, naming the field.
#pragma once

#include "engine/formats/json_row.h"

namespace psctl {

// The result is valid until `parser` is next used. May throw std::bad_alloc.
Result<simdjson::dom::object> ParseJsonObject(std::string_view text, simdjson::dom::parser& parser);

// Returns the member `name`, which must have type T. `place` is the object's path for error
// messages, such as "inputs[2].", or is empty.
template <typename T>
Result<T> Member(simdjson::dom::object object, const std::string& place, const char* name,
                 const char* type_name) {
  T member;
  const simdjson::error_code error = object[name].get(member);
  if (error == simdjson::SUCCESS) return member;
  return BadData("{}{}: {}expected {}", place, name,
                 error == simdjson::NO_SUCH_FIELD ? "this is missing; " : "", type_name);
}

}  // namespace psctl
