// Columns of numbers that a job's default settings cannot read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/init/table_sample.h"

namespace psctl {

// Returns the few texts, such as "-", "inf" or "#DIV/0!", that stand for missing values in a mostly
// numeric column. Returns an empty vector for any other column.
std::vector<std::string> FindPlaceholders(const SampledColumn& column, const CellValues& values);

// How a column's numbers mark their fractions.
enum class DecimalMark {
  kNone,
  kPoint,
  kComma,
  kCommaOrThousands,  // Every comma has three digits after it.
};
DecimalMark FindDecimalMark(const SampledColumn& column);

// If a column holds measures that cannot be parsed as numbers, returns the reason. Treated as ids,
// they would train without an error but teach the model little. REQUIRES: some value is not a
// number.
std::optional<std::string> ExplainUnreadableMeasures(const SampledColumn& column,
                                                     const CellValues& values);

}  // namespace psctl
