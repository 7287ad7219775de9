#include "engine/init/histories.h"

#include <cmath>
#include <unordered_map>

#include "engine/base/text.h"
#include "engine/init/name_hints.h"

namespace psctl {
namespace {

// What a sample shows of one column of lists.
struct ListProfile {
  const JobDraft::Column* column = nullptr;
  std::vector<uint32_t> lengths = {};                  // For each row.
  std::unordered_map<std::string, double> shares = {};  // Of each id, among all items.
  std::string target = {};
  double least_overlap = 0;  // What an id column must pass to become the target.
};

ListProfile ProfileList(const JobDraft::Column& list, const SampledColumn& column,
                        const CellValues& values) {
  ListProfile profile = {&list};
  const ItemsOfValues cut = CutIntoItems(column, list.guess.separator);
  for (const uint32_t code : column.codes) {
    profile.lengths.push_back(code == SampledColumn::kNoValue ? 0 : cut[code].size());
  }
  double total = 0;
  for (size_t i = 0; i < cut.size(); ++i) {
    for (const std::string& item : cut[i]) {
      if (values.IsMissing(item)) continue;
      profile.shares[std::string(values.WithoutZeroFraction(item))] += column.counts[i];
      total += column.counts[i];
    }
  }
  bool has_small_numbers = false;
  for (auto& [id, share] : profile.shares) {
    share /= total;
    has_small_numbers |= ParseUnsigned(id).value_or(UINT64_MAX) < 1000;
  }
  // Ids that count from 1 overlap by chance. Any other ids hardly do.
  profile.least_overlap = has_small_numbers && !NamesHistory(list.name) ? 0.5 : 0.05;
  return profile;
}

// Returns the share of each value among the positive rows. A history is made of earlier positives,
// while negatives may have been drawn at random.
std::vector<double> SharesOfPositives(const SampledColumn& column, SampledLabels labels) {
  std::vector<double> shares(column.values.size());
  const double each = 1 / static_cast<double>(std::ranges::count(labels, 1));
  for (size_t row = 0; row < labels.size(); ++row) {
    if (column.codes[row] != SampledColumn::kNoValue) shares[column.codes[row]] += each * labels[row];
  }
  return shares;
}

// The overlap of two distributions is their Bhattacharyya coefficient, from 0 to 1.
void OfferTarget(const SampledColumn& ids, const CellValues& values, SampledLabels labels,
                 std::vector<ListProfile>* lists) {
  const std::vector<double> shares = SharesOfPositives(ids, labels);
  for (ListProfile& list : *lists) {
    double overlap = 0;
    for (size_t i = 0; i < shares.size(); ++i) {
      if (shares[i] == 0) continue;
      const auto found = list.shares.find(std::string(values.WithoutZeroFraction(ids.values[i])));
      if (found != list.shares.end()) overlap += std::sqrt(shares[i] * found->second);
    }
    if (overlap <= list.least_overlap) continue;
    list.least_overlap = overlap;
    list.target = ids.name;
  }
}

bool AreParallel(const ListProfile& a, const ListProfile& b) {
  return a.column->guess.separator == b.column->guess.separator && a.lengths == b.lengths;
}

}  // namespace

void FindHistories(const TableColumns& table, const TableSample& sample, const CellValues& values,
                   SampledLabels labels, JobDraft* draft) {
  const auto cells_of = [&](const JobDraft::Column& column) {
    return sample.Column(table.PositionOf(column.name), values);
  };
  std::vector<ListProfile> lists;
  for (const JobDraft::Column& column : draft->columns) {
    // A column that may leak the label keeps its own entry, with the warning.
    if (column.guess.kind != ColumnGuess::Kind::kList || !column.guess.reason.empty()) continue;
    lists.push_back(ProfileList(column, cells_of(column), values));
  }
  for (const JobDraft::Column& column : draft->columns) {
    if (lists.empty() || column.guess.kind != ColumnGuess::Kind::kId) continue;
    OfferTarget(cells_of(column), values, labels, &lists);
  }

  std::vector<std::string> taken;
  const auto is_taken = [&taken](const JobDraft::Column& column) {
    return std::ranges::count(taken, column.name) > 0;
  };
  for (const ListProfile& list : lists) {
    if (is_taken(*list.column) || (list.target.empty() && !NamesHistory(list.column->name))) continue;
    JobDraft::History& history = draft->histories.emplace_back();
    history.separator = list.column->guess.separator;
    history.longest = std::ranges::max(list.lengths);
    for (const ListProfile& other : lists) {
      if (!AreParallel(list, other)) continue;
      history.columns.push_back(taken.emplace_back(other.column->name));
      history.targets.push_back(other.target);
    }
  }
  std::erase_if(draft->columns, is_taken);
}

}  // namespace psctl
