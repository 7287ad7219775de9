#include "engine/html_report/slicing.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr size_t kMaxCandidates = 64;  // Of ids, and of numbers.
constexpr size_t kMaxFewValues = 50;
constexpr size_t kMaxValuesShown = 20;
constexpr size_t kLeastRowsInSlice = 20;
constexpr const char* kNoValue = "(no value)";

// Returns nullopt if the column has more than `max_values` values.
std::optional<Slicing> SliceByText(const Job& job, const Rows& rows, size_t text,
                                   size_t max_values) {
  constexpr size_t kMaxLabelBytes = 200;
  std::map<std::string_view, size_t> counts;
  for (size_t row = 0; row < rows.count; ++row) {
    ++counts[rows.Text(row, text)];
    if (counts.size() > max_values) return std::nullopt;
  }
  std::vector<std::pair<std::string_view, size_t>> common(counts.begin(), counts.end());
  std::ranges::stable_sort(common, std::greater(), [](const auto& each) { return each.second; });
  std::erase_if(common, [](const auto& each) { return each.second < kLeastRowsInSlice; });
  common.resize(std::min(common.size(), kMaxValuesShown));

  Slicing slicing = {job.texts[text], {}, {}};
  std::map<std::string_view, uint32_t> positions;
  for (const auto& [value, count] : common) {
    positions.emplace(value, positions.size());
    slicing.labels.push_back(value.empty() ? kNoValue : Printable(value.substr(0, kMaxLabelBytes)));
  }
  if (common.size() < counts.size()) slicing.labels.emplace_back("(other values)");
  for (size_t row = 0; row < rows.count; ++row) {
    const auto found = positions.find(rows.Text(row, text));
    slicing.of_row.push_back(found != positions.end() ? found->second : common.size());
  }
  return slicing;
}

// Divides a number into ranges of about equally many rows. Equal numbers stay together.
Slicing SliceByRange(const std::string& column, const Rows& rows, size_t offset) {
  constexpr size_t kRanges = 6;
  const auto number_of = [&](size_t row) { return rows.numbers[row * rows.dense_width + offset]; };
  std::vector<double> sorted;
  for (size_t row = 0; row < rows.count; ++row) {
    if (!std::isnan(number_of(row))) sorted.push_back(number_of(row));
  }
  std::sort(sorted.begin(), sorted.end());
  const auto size = static_cast<ptrdiff_t>(std::max(sorted.size() / kRanges, kLeastRowsInSlice));
  std::vector<double> starts;  // Of each range but the first.
  Slicing slicing = {column, {}, {}};
  for (auto begin = sorted.begin(), end = begin; begin != sorted.end(); begin = end) {
    end = std::upper_bound(begin, sorted.end(), begin[std::min(size, sorted.end() - begin) - 1]);
    if (sorted.end() - end < static_cast<ptrdiff_t>(kLeastRowsInSlice)) end = sorted.end();
    if (begin != sorted.begin()) starts.push_back(*begin);
    // The outer ranges are open, since the extremes belong to single rows.
    std::string label = begin == sorted.begin() ? "any number" : fmt::format("from {}", *begin);
    if (end != sorted.end()) {
      label = begin == sorted.begin() ? fmt::format("up to {}", end[-1])
                                      : fmt::format("{} to {}", *begin, end[-1]);
    }
    const bool is_one_number = *begin == end[-1] && end - begin >= size;
    slicing.labels.push_back(is_one_number ? fmt::format("{}", *begin) : label);
  }
  if (sorted.size() < rows.count) slicing.labels.emplace_back(kNoValue);
  for (size_t row = 0; row < rows.count; ++row) {
    const size_t range = std::ranges::upper_bound(starts, number_of(row)) - starts.begin();
    slicing.of_row.push_back(std::isnan(number_of(row)) ? slicing.labels.size() - 1 : range);
  }
  return slicing;
}

std::vector<std::string> ColumnsOfSingleIds(const Job& job) {
  std::vector<std::string> columns;
  for (const Slot& slot : job.slots) {
    const IdSource& source = slot.sources[0];
    if (slot.sources.size() == 1 && !slot.sequence && source.HoldsIds() &&
        source.separator.empty() && columns.size() < kMaxCandidates &&
        std::ranges::count(columns, source.column) == 0) {
      columns.push_back(source.column);
    }
  }
  return columns;
}

}  // namespace

void AddSliceCandidates(Job* job) {
  if (!job->metrics.slices.empty()) return;
  for (const std::string& column : ColumnsOfSingleIds(*job)) {
    if (std::ranges::count(job->texts, column) == 0) job->texts.push_back(column);
  }
}

std::vector<Slicing> SliceRows(const Job& job, const RowSample& sample) {
  std::vector<Slicing> slicings;
  for (const size_t text : job.metrics.slices) {
    if (auto slicing = SliceByText(job, sample.rows(), text, SIZE_MAX)) {
      slicings.push_back(std::move(*slicing));
    }
  }
  if (!slicings.empty()) return slicings;

  std::set<std::string> sliced;
  const auto add = [&](std::optional<Slicing> slicing) {
    if (slicing && slicing->labels.size() > 1 && sliced.insert(slicing->column).second) {
      slicings.push_back(std::move(*slicing));
    }
  };
  for (const std::string& column : ColumnsOfSingleIds(job)) {
    const size_t text = std::ranges::find(job.texts, column) - job.texts.begin();
    add(SliceByText(job, sample.rows(), text, kMaxFewValues));
  }
  size_t offset = 0;
  for (size_t i = 0; i < std::min(job.dense.size(), kMaxCandidates); ++i) {
    if (job.dense[i].width == 1) add(SliceByRange(job.dense[i].column, sample.rows(), offset));
    offset += job.dense[i].width;
  }
  return slicings;
}

}  // namespace psctl
