// What a sample's labels say about one of its columns.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "engine/init/table_sample.h"

namespace psctl {

// The label of each sampled row: 1 if it is positive, otherwise 0. Both values occur.
using SampledLabels = std::span<const uint8_t>;

// Detects label leakage: if the column seems to be known only after the label is, returns the
// evidence. `numbers` has the number for each of the column's values, or is empty.
std::optional<std::string> FindLeak(const SampledColumn& column, std::span<const double> numbers,
                                    SampledLabels labels);

// Like FindLeak, but for weaker evidence, which a strong legitimate feature may show too.
std::optional<std::string> SuspectLeak(const SampledColumn& column, SampledLabels labels);

enum class OrderEvidence {
  kNone,
  kOrdered,    // Nearby numbers have similar label rates, as for a measure.
  kUnordered,  // Each number has an unrelated label rate, as for ids.
};
OrderEvidence MeasureOrder(const SampledColumn& column, std::span<const double> numbers,
                           SampledLabels labels);

// Returns the indexes that sort `numbers` in ascending order.
std::vector<uint32_t> AscendingOrder(std::span<const double> numbers);

}  // namespace psctl
