// Finds values in rows that are not finite.
#pragma once

#include "engine/plugin/row_layout.h"

namespace psctl {

struct NonFinite {
  const RowField* field;
  uint64_t key;
};
std::optional<NonFinite> FindNonFinite(const RowLayout& layout, const psctl_rows& rows);

// Fails with kDiverged, naming the key and the field, if a floating-point field of a row is not
// finite.
Status CheckFinite(const RowLayout& layout, const psctl_rows& rows);

// A fast, conservative check for non-finite values in a contiguous array of row heads or tails.
class FastFiniteCheck {
 public:
  FastFiniteCheck(const RowLayout& layout, bool tails);

  // True means that all values are finite. False means that some value is non-finite or very large.
  // REQUIRES: parts.size() is a multiple of the head or tail stride.
  bool Passes(std::string_view parts) const;

 private:
  // One mask per byte, repeated for many heads or tails. For the most significant byte of a float,
  // the mask selects the exponent bits. For any other byte it is 0.
  std::vector<uint8_t> masks_;
};

}  // namespace psctl
