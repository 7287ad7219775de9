#pragma once

#include <cstdint>
#include <string>

namespace psctl::test {

// A made-up ad log as CSV with a header: clicked, user, ad, site, tags, price, position. Clicks
// come from one fixed hidden model, so logs with different seeds serve as training and test sets.
// With `conversions`, the column converted follows clicked, and the others are the same.
std::string ClickLog(size_t rows, uint64_t seed, bool conversions = false);

}  // namespace psctl::test
