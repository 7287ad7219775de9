#include "engine/init/label_guess.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/init/name_hints.h"

namespace psctl {
namespace {

// What each of the column's values means as a label of that kind.
Result<std::vector<double>> ReadAsLabels(const SampledColumn& column, const CellValues& values,
                                         Target::Kind kind,
                                         const std::optional<std::string>& positive = {}) {
  std::vector<double> meanings(column.values.size());
  for (size_t i = 0; i < meanings.size(); ++i) {
    PSCTL_TRY(
        values.TargetValue({column.values[i], {}}, {column.name, kind, positive}, &meanings[i]));
  }
  return meanings;
}

// Chooses the task, and turns the numbers into 1 above their median and 0 below.
Head::Task GuessNumericTask(const SampledColumn& column, std::vector<double>* numbers) {
  const std::vector<uint32_t> order = AscendingOrder(*numbers);
  const double lowest = (*numbers)[order.front()];
  const double highest = (*numbers)[order.back()];
  double mean = 0;
  double median = lowest;
  size_t below = 0;
  for (const uint32_t i : order) {
    mean +=
        (*numbers)[i] * static_cast<double>(column.counts[i]) / static_cast<double>(column.filled);
    if (2 * below < column.filled) median = (*numbers)[i];
    below += column.counts[i];
  }
  for (double& number : *numbers) number = number > median || number == highest ? 1 : 0;
  if (lowest >= 0 && highest <= 1) return Head::Task::kSoft;
  // A long tail pulls the mean above the median. A bounded label with many zeros has no such tail.
  const bool is_skewed = lowest >= 0 && mean > 1.25 * median && highest > 10 * mean;
  return is_skewed ? Head::Task::kTweedie : Head::Task::kRegression;
}

// Whether the numbers may be a click with a few stray values, which only the user can tell.
bool IsAlmostBinary(const SampledColumn& column, std::span<const double> numbers) {
  size_t others = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    others += numbers[i] == 0 || numbers[i] == 1 ? 0 : column.counts[i];
  }
  return numbers.size() <= 4 && 100 * others < column.filled;
}

// Returns 1 for each of the column's values that is positive, and otherwise 0.
Result<std::vector<double>> GuessMeanings(const SampledColumn& column, const CellValues& values,
                                          JobDraft::Label* label) {
  auto binary = ReadAsLabels(column, values, Target::Kind::kLabel, label->positive);
  if (binary.ok() || label->positive) return binary;
  if (column.values.size() == 2) {
    label->positive = column.values[column.counts[0] < column.counts[1] ? 0 : 1];
    return ReadAsLabels(column, values, Target::Kind::kLabel, label->positive);
  }
  auto numbers = ReadAsLabels(column, values, Target::Kind::kRealLabel);
  if (!numbers.ok() || HintOfName(column.name) == NameHint::kId ||
      IsAlmostBinary(column, *numbers)) {
    return BadData(
        "column {} has {} distinct values, such as {}, and a label has two or is a quantity; save "
        "a "
        "count as 0 or 1, or name the one positive value with --set data.positive=VALUE",
        Quote(column.name), column.values.size(), Quote(column.values.back()));
  }
  label->task = GuessNumericTask(column, &*numbers);
  return numbers;
}

}  // namespace

Result<std::vector<uint8_t>> GuessLabel(const SampledColumn& column, const CellValues& values,
                                        JobDraft::Label* label) {
  if (column.filled == 0) return BadData("label {} has no value in any row", Quote(column.name));
  if (column.values.size() == 1 && column.filled < column.codes.size()) {
    return BadData("label {} is {} or has no value; if those rows are negative, save them with a 0",
                   Quote(column.name), Quote(column.values[0]));
  }
  PSCTL_ASSIGN(const std::vector<double> meanings, GuessMeanings(column, values, label));
  std::vector<uint8_t> labels;
  labels.reserve(column.codes.size());
  for (const uint32_t code : column.codes) {
    labels.push_back(code != SampledColumn::kNoValue && meanings[code] != 0 ? 1 : 0);
  }
  const size_t positives = std::ranges::count(labels, 1);
  if (positives == 0 || positives == column.filled) {
    return BadData(
        "label {} is {} in all of {} sampled rows, so a model could learn nothing from it",
        Quote(column.name),
        label->task != Head::Task::kBinary ? "the same"
        : positives > 0                    ? "positive"
                                           : "negative",
        column.filled);
  }
  label->rate = static_cast<double>(positives) / static_cast<double>(column.filled);
  return labels;
}

}  // namespace psctl
