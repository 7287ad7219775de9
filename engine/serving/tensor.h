#pragma once

#include "engine/serving/json.h"

namespace psctl {

// One input of an Open Inference Protocol request. Its texts point into the request.
struct InputTensor {
  // `place` is as for Member. Binary data is consumed from the front of `*binary`. Fails if the
  // tensor has more than `max_values` values.
  static Result<InputTensor> Read(simdjson::dom::object input, const std::string& place,
                                  size_t max_values, std::string_view* binary);

  uint64_t rows = 0;
  uint64_t width = 1;
  std::vector<Datum> values;  // [rows][width]
};

}  // namespace psctl
