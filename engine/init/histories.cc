#include "engine/init/histories.h"

#include <cmath>
#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "engine/base/text.h"
#include "engine/init/name_hints.h"

namespace psctl {
namespace {

// An id with fewer values is more likely a trait of users, such as their city.
constexpr size_t kFewestUsers = 1000;

// Many users have the same history if it is shorter.
constexpr size_t kTellingLength = 3;

// What a sample shows of one column of lists.
struct ListProfile {
  // Of a row, with its padding.
  std::span<const std::string> Items(size_t row) const {
    return codes[row] == SampledColumn::kNoValue ? std::span<const std::string>() : cut[codes[row]];
  }

  size_t CountItems(size_t row) const {
    return Items(row).size() - std::ranges::count(Items(row), padding);
  }

  const JobDraft::Column* column = nullptr;
  std::vector<uint32_t> codes;
  ItemsOfValues cut;
  std::optional<std::string> padding = std::nullopt;
  std::unordered_map<std::string, double> shares = {};  // Of each id, among all items.
  std::string target = {};
  double least_overlap = 0;  // What an id column must pass to become the target.
};

// Returns the id that fills the lists up to one length, if there is one. It stands only in a run at
// one end, and repeats there in some lists.
std::optional<std::string> FindPadding(const ItemsOfValues& cut) {
  const size_t length = cut[0].size();
  if (length < 3 ||
      std::ranges::any_of(cut, [&](const auto& list) { return list.size() != length; })) {
    return std::nullopt;
  }
  for (const std::string padding : {"0", "-1", "<pad>", "[PAD]", "PAD"}) {
    const auto is_padding = [&](const std::string& item) { return item == padding; };
    bool repeats = false;
    const auto has_it_at_an_end = [&](const std::vector<std::string>& list) {
      repeats |= std::ranges::count(list, padding) > 1;
      return std::ranges::is_partitioned(list, is_padding) ||
             std::ranges::is_partitioned(list, std::not_fn(is_padding));
    };
    if (std::ranges::all_of(cut, has_it_at_an_end) && repeats) return padding;
  }
  return std::nullopt;
}

ListProfile ProfileList(const JobDraft::Column& list, const SampledColumn& column,
                        const CellValues& values) {
  ListProfile profile = {&list, column.codes, CutIntoItems(column, list.guess.separator)};
  for (std::vector<std::string>& items : profile.cut) {
    for (std::string& item : items) item.resize(values.WithoutZeroFraction(item).size());
  }
  profile.padding = FindPadding(profile.cut);
  double total = 0;
  for (size_t i = 0; i < profile.cut.size(); ++i) {
    for (const std::string& item : profile.cut[i]) {
      if (values.IsMissing(item) || item == profile.padding) continue;
      profile.shares[item] += static_cast<double>(column.counts[i]);
      total += static_cast<double>(column.counts[i]);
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
    if (column.codes[row] != SampledColumn::kNoValue) {
      shares[column.codes[row]] += each * labels[row];
    }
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

// Padded lists are all equally long, so `other` must also have padding wherever `list` has. It may
// have more, since the same id may be a real one there.
bool AreParallel(const ListProfile& list, const ListProfile& other) {
  if (list.column->guess.separator != other.column->guess.separator) return false;
  for (size_t row = 0; row < list.codes.size(); ++row) {
    const auto matches = [&](const std::string& item, const std::string& beside) {
      return item != list.padding || beside == item || beside.empty();
    };
    if (!std::ranges::equal(list.Items(row), other.Items(row), matches)) return false;
  }
  return true;
}

// Whether many rows share their history with another, and then nearly always their id too.
bool Identifies(const ListProfile& list, const SampledColumn& ids) {
  std::vector<std::optional<uint32_t>> last_ids(list.cut.size());
  size_t repeats = 0;
  size_t same = 0;
  for (size_t row = 0; row < ids.codes.size(); ++row) {
    if (list.CountItems(row) < kTellingLength) continue;
    const std::optional<uint32_t> last = std::exchange(last_ids[list.codes[row]], ids.codes[row]);
    repeats += last ? 1 : 0;
    same += last == ids.codes[row] ? 1 : 0;
  }
  return 10 * repeats > ids.codes.size() && 10 * same > 9 * repeats;
}

// Whether positive rows recur with the same history and target, as they do in a file that has each
// with several draws of negatives.
bool RepeatsPositives(const ListProfile& list, const SampledColumn& target, SampledLabels labels) {
  std::unordered_set<uint64_t> seen;
  size_t rows = 0;
  for (size_t row = 0; row < labels.size(); ++row) {
    if (labels[row] == 0 || list.CountItems(row) < kTellingLength) continue;
    seen.insert(uint64_t{list.codes[row]} << 32 | target.codes[row]);
    ++rows;
  }
  return 20 * (rows - seen.size()) > rows;
}

// Whether the history has the row's target in nearly all positive rows, and in few others.
bool HoldsLabel(const ListProfile& list, const SampledColumn& target, const CellValues& values,
                SampledLabels labels) {
  std::array<double, 2> rows = {};
  std::array<double, 2> found = {};
  for (size_t row = 0; row < labels.size(); ++row) {
    if (target.codes[row] == SampledColumn::kNoValue) continue;
    const std::string_view id = values.WithoutZeroFraction(target.values[target.codes[row]]);
    ++rows.at(labels[row]);
    found.at(labels[row]) += std::ranges::count(list.Items(row), id) > 0 ? 1 : 0;
  }
  return found[1] > 0.95 * rows[1] && found[0] < 0.5 * rows[0];
}

// The user's id is the one with the most values among those that a history determines.
void LeaveOutOwner(const std::vector<ListProfile>& lists,
                   const std::function<SampledColumn(const JobDraft::Column&)>& cells_of,
                   JobDraft* draft) {
  JobDraft::Column* user = nullptr;
  size_t most_values = kFewestUsers;
  for (JobDraft::Column& column : draft->columns) {
    const auto is_its_target = [&](const ListProfile& list) { return list.target == column.name; };
    if (column.guess.kind != ColumnGuess::Kind::kId || std::ranges::any_of(lists, is_its_target)) {
      continue;
    }
    const SampledColumn ids = cells_of(column);
    const auto identifies = [&](const ListProfile& list) { return Identifies(list, ids); };
    if (ids.values.size() < most_values || std::ranges::none_of(lists, identifies)) continue;
    user = &column;
    most_values = ids.values.size();
  }
  if (user == nullptr) return;
  user->guess = {
      .kind = ColumnGuess::Kind::kLeftOut,
      .reason = "the history describes the user, and an id would let the net memorise it"};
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

  // Only a list that is known to be padded can tell which others go with it.
  std::stable_partition(lists.begin(), lists.end(),
                        [](const ListProfile& list) { return list.padding.has_value(); });
  std::vector<std::string> taken;
  const auto is_taken = [&taken](const JobDraft::Column& column) {
    return std::ranges::count(taken, column.name) > 0;
  };
  for (const ListProfile& list : lists) {
    if (is_taken(*list.column) || (list.target.empty() && !NamesHistory(list.column->name))) {
      continue;
    }
    JobDraft::History& history = draft->histories.emplace_back();
    history.separator = list.column->guess.separator;
    history.padding = list.padding;
    for (size_t row = 0; row < labels.size(); ++row) {
      history.longest = std::max(history.longest, list.CountItems(row));
    }
    std::optional<bool> repeats;
    for (const ListProfile& other : lists) {
      if (is_taken(*other.column) || !AreParallel(list, other)) continue;
      history.columns.push_back(taken.emplace_back(other.column->name));
      history.targets.push_back(other.target);
      if (other.target.empty()) continue;
      const SampledColumn target = sample.Column(table.PositionOf(other.target), values);
      history.holds_label |= HoldsLabel(other, target, values, labels);
      // A category recurs by nature, so the positives must recur for every target.
      repeats = repeats.value_or(true) && RepeatsPositives(other, target, labels);
    }
    draft->repeats_positives |= repeats.value_or(false);
  }

  std::erase_if(lists, [&](const ListProfile& list) { return !is_taken(*list.column); });
  if (!lists.empty()) LeaveOutOwner(lists, cells_of, draft);
  std::erase_if(draft->columns, is_taken);
}

}  // namespace psctl
