#pragma once

#include <optional>

#include "engine/plugin/accessor.h"

namespace psctl {

// Reads and writes the optimizer state that an accessor keeps in a row's "weight_state" and
// "vector_state" fields. Callers see a row's state as one array: the scalar weight's state, then
// the vector's. Immutable.
//
// A key in `rows` may have no head or no tail allocated, and then has no storage for the fields
// that belong there.
class StateFields {
 public:
  // Returns nullopt if an optimizer has state but the accessor declares no matching float field.
  // `accessor` must outlive the result.
  static std::optional<StateFields> Of(const Accessor& accessor);

  size_t width() const { return scalar_.count + vector_.count; }

  // Fills `state` with the initial state of an untrained row.
  void Init(float* state) const;

  // Copies the state of row `i` to `state`. A field without storage gets its initial values.
  void Read(const psctl_rows& rows, size_t i, float* state) const;

  // Overwrites the state of row `i`. A field without storage is skipped.
  void Write(const psctl_rows& rows, size_t i, const float* state) const;

 private:
  explicit StateFields(const Accessor& accessor) : accessor_(&accessor) {}

  const Accessor* accessor_;
  RowField scalar_;  // Each field's count is 0 if its optimizer has no state.
  RowField vector_;
};

}  // namespace psctl
