#pragma once

#include <string>
#include <vector>

#include "engine/init/label_evidence.h"

namespace psctl {

// How a job should use a column. Columns with equal guesses can share a [[features]] entry.
struct ColumnGuess {
  enum class Kind { kMeasure, kVector, kId, kList, kTime, kLeftOut };

  bool operator==(const ColumnGuess&) const = default;

  Kind kind = Kind::kId;
  std::string separator = {};           // For a list or vector that is not written in brackets.
  size_t width = 1;                     // For a vector.
  bool is_long = false;                 // For a list: whether its sum would dwarf other features.
  std::vector<std::string> parts = {};  // For a time: the parts to use as features.
  std::string time_format = {};         // For a time: its format, if it needs one.
  bool ascends = false;                 // For a time: whether the rows are sorted by it.
  // Why the column is left out or, if it is used, why it may leak the label.
  std::string reason = {};
};

// `saw_all` is as in TableSample. man/psctl-init.7.md has the rules.
ColumnGuess GuessColumn(const SampledColumn& column, const CellValues& values,
                        const std::vector<SampledLabels>& labels, bool saw_all);

// Splits each of a column's values into items. With an empty separator, only cells in brackets are
// split.
using ItemsOfValues = std::vector<std::vector<std::string>>;
ItemsOfValues CutIntoItems(const SampledColumn& column, std::string_view separator);

// Whether `column` only renames the values of `earlier`, as a film's title does for its id.
bool Repeats(const SampledColumn& column, const SampledColumn& earlier);

}  // namespace psctl
