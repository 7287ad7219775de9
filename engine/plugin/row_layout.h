// What an accessor has declared about its rows.
#pragma once

#include <psctl/plugin.h>

#include <string>
#include <variant>
#include <vector>

#include "engine/base/bytes.h"
#include "engine/base/status.h"

namespace psctl {

struct RowField {
  std::string name;
  uint32_t type = 0;   // A psctl_field_type.
  uint32_t flags = 0;  // A bit mask of psctl_field_flag values.
  size_t offset = 0;
  size_t count = 0;

  bool in_tail() const { return (flags & PSCTL_FIELD_IN_TAIL) != 0; }
  bool is_floating() const { return type <= PSCTL_FIELD_BF16; }
  size_t bytes() const;
  bool operator==(const RowField&) const = default;
};

struct RowInput {
  std::string name;
  uint32_t merge = PSCTL_MERGE_SUM;
};

struct RowLayout {
  static constexpr size_t kMaxPartBytes = 1 << 20;
  static constexpr size_t kMaxInputs = 64;
  static constexpr size_t kMaxCountColumns = 64;
  static constexpr size_t kMaxFields = 1024;

  size_t dim = 0;
  size_t head_bytes = 0;
  size_t tail_bytes = 0;
  size_t count_columns = 0;
  std::vector<RowInput> inputs;
  std::vector<RowField> fields;

  size_t weight_width() const { return 1 + dim; }
  size_t pull_width() const { return count_columns + weight_width(); }

  // The sizes padded for the alignment that the plugin header promises.
  size_t head_stride() const { return RoundUp(head_bytes, 8); }
  size_t tail_stride() const { return RoundUp(tail_bytes, 4); }

  // Returns the field with this name, or null.
  const RowField* Find(std::string_view field) const;

  // Checks the size limits, and that each field has a unique name and lies inside the head or tail.
  Status Validate() const;
};

using FieldValue = std::variant<float, double, int64_t, uint64_t>;

// Element `i` of a field. `part` is the head or tail that holds it.
FieldValue ReadField(const RowField& field, const void* part, size_t i);

// Writes element `i` of a field, rounding to the nearest value if the field is floating-point.
// Returns false, and writes nothing, if `value` is out of range, or if the field is an integer and
// cannot hold `value` exactly.
bool WriteField(const RowField& field, void* part, size_t i, FieldValue value);

}  // namespace psctl
