#pragma once

#include <cstdint>
#include <string>

namespace psctl::test {

// A made-up ad log as CSV with a header: clicked, user, ad, site, tags, price, position. Clicks
// come from one fixed hidden model, so logs with different seeds serve as training and test sets.
// With `conversions`, the column converted follows clicked, and the others are the same.
std::string ClickLog(size_t rows, uint64_t seed, bool conversions = false);

// Like ClickLog, but each of the first `wide_rows` rows has `new_tags` tags that no other row has.
// So a first pass makes a large table, of which later passes change little.
std::string WideThenNarrowLog(size_t wide_rows, size_t new_tags, size_t rows);

}  // namespace psctl::test
