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

// `sorted` has each row's label.
Head::Task GuessNumericTask(const std::vector<double>& sorted) {
  if (sorted.front() >= 0 && sorted.back() <= 1) return Head::Task::kSoft;
  // A long tail pulls the mean above the median. A bounded label with many zeros has no such tail.
  const double mean = LabelScale::OfMoments(sorted).center;
  const bool is_skewed =
      sorted.front() >= 0 && mean > 1.25 * sorted[sorted.size() / 2] && sorted.back() > 10 * mean;
  return is_skewed ? Head::Task::kTweedie : Head::Task::kRegression;
}

// Fills in the label's task and bound, and turns the numbers into 1 above their median and 0 below.
void DescribeQuantity(const SampledColumn& column, std::vector<double>* numbers,
                      JobDraft::Label* label) {
  std::vector<double> sorted;
  for (const uint32_t i : AscendingOrder(*numbers)) {
    sorted.insert(sorted.end(), column.counts[i], (*numbers)[i]);
  }
  const double median = sorted[(sorted.size() - 1) / 2];
  const double highest = sorted.back();
  for (double& number : *numbers) number = number > median || number == highest ? 1 : 0;
  const std::optional<double> bound = FindOutlierBound(sorted);
  const bool is_share = sorted.front() >= 0 && highest <= 1;
  for (double& number : sorted) number = std::min(number, bound.value_or(number));
  if (!label->is_task_given) label->task = GuessNumericTask(sorted);
  // A share with a few labels above 1 is not one.
  if (!label->is_task_given && label->task == Head::Task::kSoft && !is_share) {
    label->task = Head::Task::kRegression;
  }
  if (label->task != Head::Task::kSoft) label->max = bound;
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
  const bool may_be_binary = label->task == Head::Task::kBinary;
  auto binary = ReadAsLabels(column, values, Target::Kind::kLabel, label->positive);
  if (may_be_binary && (binary.ok() || label->positive)) return binary;
  if (may_be_binary && column.values.size() == 2) {
    label->positive = column.values[column.counts[0] < column.counts[1] ? 0 : 1];
    return ReadAsLabels(column, values, Target::Kind::kLabel, label->positive);
  }
  auto numbers = ReadAsLabels(column, values, Target::Kind::kRealLabel);
  if (may_be_binary &&
      (label->is_task_given || !numbers.ok() || HintOfName(column.name) == NameHint::kId ||
       IsAlmostBinary(column, *numbers))) {
    return BadData(
        "column {} has {} distinct values, such as {}, and a label has two or is a quantity; name "
        "the one positive value with --set data.positive=VALUE, or for a count add --set "
        "data.task=tweedie",
        Quote(column.name), column.values.size(), Quote(column.values.back()));
  }
  if (numbers.ok()) DescribeQuantity(column, &*numbers, label);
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
