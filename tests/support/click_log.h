#pragma once

#include <cstdint>
#include <string>

namespace psctl::test {

// A made-up ad log as CSV with a header: clicked, user, ad, site, tags, price, position. Clicks
// come from one fixed hidden model, so logs with different seeds serve as training and test sets.
std::string ClickLog(size_t rows, uint64_t seed);

}  // namespace psctl::test
