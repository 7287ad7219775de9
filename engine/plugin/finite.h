// Finds values in rows that are not finite.
#pragma once

#include "engine/plugin/row_layout.h"

namespace psctl {

struct NonFinite {
  const RowField* field;
  uint64_t key;
};
std::optional<NonFinite> FindNonFinite(const RowLayout& layout, const psctl_rows& rows);

// Fails, as divergence, naming the key and the field, if a floating-point field of a row is not
// finite.
Status CheckFinite(const RowLayout& layout, const psctl_rows& rows);

// A quick look at heads or tails that lie side by side.
class FiniteScreen {
 public:
  FiniteScreen(const RowLayout& layout, bool tails);

  // If so, all are finite. If not, one is at least very large. REQUIRES: `parts` are whole strides.
  bool Passes(std::string_view parts) const;

 private:
  // For each byte of many parts: the bits of an exponent that lie in a float's last byte, or 0.
  std::vector<uint8_t> masks_;
};

}  // namespace psctl
