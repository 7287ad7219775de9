#include "engine/init/column_guess.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "engine/base/text.h"
#include "engine/features/list_cell.h"
#include "engine/init/name_hints.h"
#include "engine/init/odd_numbers.h"

namespace psctl {
namespace {

using Kind = ColumnGuess::Kind;

ColumnGuess LeftOut(std::string reason) {
  return {.kind = Kind::kLeftOut, .reason = std::move(reason)};
}

double ShareOf(size_t part, size_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

bool IsWhole(double x) { return x == std::floor(x); }

// Parses every value. Returns an empty vector unless all are plain numbers; booleans, times and
// zero-padded values such as "007" are not.
std::vector<double> NumbersOf(const SampledColumn& column, const CellValues& values) {
  std::vector<double> numbers(column.values.size());
  for (size_t i = 0; i < numbers.size(); ++i) {
    const std::string_view text = column.values[i];
    const bool is_padded = text.size() > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9';
    if (is_padded || text[0] > '9' || ParseIsoTime(text) ||
        !values.Number({text, {}}, &numbers[i]).ok()) {
      return {};
    }
  }
  return numbers;
}

// Parses every value as a time in `format`, or returns an empty vector. Times other than ISO times
// must also be plausible for logs: between 1990 and 2050.
std::vector<Instant> TimesOf(const SampledColumn& column, const CellValues& values,
                             const std::string& format) {
  constexpr int64_t kYear1990 = 631'152'000;
  constexpr int64_t kYear2050 = 2'524'608'000;
  std::vector<Instant> times(column.values.size());
  for (size_t i = 0; i < times.size(); ++i) {
    const std::string_view text = column.values[i];
    if (!values.Time({text, {}}, format, &times[i]).ok()) return {};
    if (!ParseIsoTime(text) && (times[i].seconds < kYear1990 || times[i].seconds > kYear2050)) {
      return {};
    }
  }
  return times;
}

// A time part is useful only if the data covers its values; otherwise future rows would have unseen
// values. A sample of only part of the input cannot show that, so then the weekday is kept.
ColumnGuess TimeGuess(const SampledColumn& column, const std::vector<Instant>& times,
                      const std::string& format, bool saw_all) {
  std::set<int> hours;
  std::set<int> weekdays;
  for (const Instant time : times) {
    hours.insert(PartOf(time, IdSource::TimePart::kHour));
    weekdays.insert(PartOf(time, IdSource::TimePart::kWeekday));
  }
  ColumnGuess guess = {.kind = Kind::kTime, .time_format = format};
  guess.ascends =
      std::ranges::is_sorted(column.codes) && std::ranges::is_sorted(times, {}, &Instant::seconds);
  if (hours.size() > 1) guess.parts.emplace_back("hour");
  if (weekdays.size() == 7 || !saw_all) guess.parts.emplace_back("weekday");
  return guess.parts.empty() ? LeftOut("its times are all of one hour, within less than a week")
                             : guess;
}

std::optional<ColumnGuess> GuessTime(const SampledColumn& column, const CellValues& values,
                                     std::span<const double> numbers, bool saw_all) {
  // An id or an amount can also be in the range of Unix times, but would not be sorted.
  const NameHint hint = HintOfName(column.name);
  const bool ascends = hint == NameHint::kNone && numbers.size() >= 100 &&
                       std::ranges::is_sorted(numbers) &&
                       numbers.back() - numbers.front() >= 2 * static_cast<double>(numbers.size());
  if (!numbers.empty() && hint != NameHint::kTime && !ascends) return std::nullopt;

  std::vector<std::string> formats;
  for (const auto& [digits, format] :
       {std::pair(8U, "%Y%m%d"), std::pair(8U, "%y%m%d%H"), std::pair(10U, "%Y%m%d%H"),
        std::pair(12U, "%Y%m%d%H%M"), std::pair(14U, "%Y%m%d%H%M%S"), std::pair(6U, "%y%m%d")}) {
    if (!numbers.empty() && column.values[0].size() == digits) formats.emplace_back(format);
  }
  formats.emplace_back();
  for (const std::string& format : formats) {
    const std::vector<Instant> times = TimesOf(column, values, format);
    if (!times.empty()) return TimeGuess(column, times, format, saw_all);
  }

  std::vector<ColumnGuess> fitting;
  for (const std::string date :
       {"%m/%d/%Y", "%d/%m/%Y", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"}) {
    for (const char* clock : {" %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ""}) {
      const std::vector<Instant> times = TimesOf(column, values, date + clock);
      if (!times.empty()) fitting.push_back(TimeGuess(column, times, date + clock, saw_all));
    }
  }
  if (fitting.size() > 1) {
    return LeftOut("its dates may have the day or the month first; add it with a time_format");
  }
  return fitting.empty() ? std::nullopt : std::optional(fitting[0]);
}

// Whether the values are lists rather than text. Names and titles contain spaces and commas too,
// but a list's items recur in different combinations, while the words of a text mostly do not.
bool SharesItems(const ItemsOfValues& cut, char separator) {
  std::unordered_set<std::string_view> distinct;
  size_t items = 0;
  size_t lists = 0;
  for (const std::vector<std::string>& list : cut) {
    distinct.insert(list.begin(), list.end());
    items += list.size();
    lists += list.size() > 1 ? 1 : 0;
  }
  const bool is_punctuation = separator == ' ' || separator == ',';
  if (!is_punctuation) return ShareOf(lists, cut.size()) >= 0.1;
  // A few dozen categories may be named with the same few words.
  if (separator == ' ' && cut.size() < 100) return false;
  return ShareOf(lists, cut.size()) >= 0.5 && 2 * distinct.size() <= items &&
         distinct.size() <= cut.size();
}

// Whether all items could be seconds or milliseconds of this century, and each list is in order.
bool AreUnixTimes(const ItemsOfValues& cut) {
  const auto is_time = [](const std::string& item) {
    return item.empty() ||
           ((item.size() == 10 || item.size() == 13) && item[0] == '1' && ParseUnsigned(item));
  };
  return std::ranges::any_of(cut, [](const auto& list) { return list.size() > 2; }) &&
         std::ranges::all_of(cut, [&](const std::vector<std::string>& list) {
           return std::ranges::all_of(list, is_time) &&
                  (std::ranges::is_sorted(list) || std::ranges::is_sorted(list, std::greater()));
         });
}

ColumnGuess ListGuess(const SampledColumn& column, const ItemsOfValues& cut,
                      std::string separator) {
  constexpr double kLongList = 4;
  size_t items = 0;
  bool all_numbers = true;
  bool any_fraction = false;
  for (size_t i = 0; i < cut.size(); ++i) {
    items += cut[i].size() * column.counts[i];
    for (const std::string& item : cut[i]) {
      double number = 0;
      all_numbers = all_numbers && (item.empty() || ParseNumber(item, '.', &number));
      any_fraction = any_fraction || !IsWhole(number);
    }
  }
  if (!all_numbers || !any_fraction) {
    const auto is_time = [](const std::string& item) { return ParseIsoTime(item).has_value(); };
    if (std::ranges::any_of(cut[0], is_time) || AreUnixTimes(cut)) {
      return LeftOut("it is a list of times");
    }
    return {.kind = Kind::kList,
            .separator = std::move(separator),
            .is_long = ShareOf(items, column.filled) > kLongList};
  }
  if (std::ranges::any_of(cut, [&](const auto& list) { return list.size() != cut[0].size(); })) {
    return LeftOut(
        "it is a list of measures whose length varies; a sequence can take it, with buckets");
  }
  if (cut[0].size() == 1) return {.kind = Kind::kMeasure};
  return {.kind = Kind::kVector, .separator = std::move(separator), .width = cut[0].size()};
}

std::optional<ColumnGuess> GuessList(const SampledColumn& column) {
  ListCell list;
  const auto is_list = [&list](std::string_view cell) {
    auto parsed = list.Parse(cell, "", '.');
    return !parsed.ok() || *parsed;
  };
  if (2 * static_cast<size_t>(std::ranges::count_if(column.values, is_list)) >
      column.values.size()) {
    return ListGuess(column, CutIntoItems(column, ""), "");
  }
  for (const std::string separator : {"\x02", "|", "^", ";", ",", " "}) {
    const auto has_it = [&](std::string_view cell) { return cell.find(separator) != kNowhere; };
    size_t rows = 0;
    for (size_t i = 0; i < column.values.size(); ++i) {
      rows += has_it(column.values[i]) ? column.counts[i] : 0;
    }
    if (ShareOf(rows, column.filled) < 0.01) continue;
    const ItemsOfValues cut = CutIntoItems(column, separator);
    ColumnGuess guess = ListGuess(column, cut, separator);
    if (guess.kind == Kind::kVector || SharesItems(cut, separator[0])) return guess;
  }
  return std::nullopt;
}

// Whether neighbouring numbers often differ widely in frequency, as ids do.
bool HasRaggedCounts(const SampledColumn& column, const std::vector<uint32_t>& order) {
  size_t pairs = 0;
  size_t ragged = 0;
  for (size_t i = 1; i + 1 < order.size(); ++i) {
    const size_t before = column.counts[order[i - 1]];
    const size_t count = column.counts[order[i]];
    const size_t after = column.counts[order[i + 1]];
    if (before + count + after < 60) continue;  // Smaller counts would be ragged by chance.
    ++pairs;
    // A steep slope is no sign of ids, but a peak or a dip is.
    ragged += count > 2 * std::max(before, after) || 2 * count < std::min(before, after) ? 1 : 0;
  }
  return pairs > 0 && ShareOf(ragged, pairs) >= 0.15;
}

bool AreIds(const SampledColumn& column, std::span<const double> numbers, SampledLabels labels) {
  const NameHint hint = HintOfName(column.name);
  const std::vector<uint32_t> order = AscendingOrder(numbers);
  const double low = numbers[order.front()];
  const double high = numbers[order.back()];
  if (hint == NameHint::kId || numbers.size() <= 2) return true;
  if (hint == NameHint::kMeasure) return false;
  if (std::max(-low, high) >= 0x1p53) return true;
  // An amount that is mostly 0, such as a fee, may otherwise take only a few set values.
  if (low == 0 && column.counts[order[0]] >= column.filled / 2 && numbers.size() >= 20 &&
      high > 4 * static_cast<double>(numbers.size()) && high < 1e8) {
    return false;
  }
  // Consecutive ids may have similar label rates, but they differ in frequency.
  const bool is_ragged = HasRaggedCounts(column, order);
  size_t consecutive = 0;
  for (size_t i = 1; i < order.size(); ++i) {
    consecutive += numbers[order[i]] - numbers[order[i - 1]] == 1 ? 1 : 0;
  }
  if (is_ragged && consecutive >= order.size() / 3) return true;
  const OrderEvidence evidence = MeasureOrder(column, numbers, labels);
  if (evidence != OrderEvidence::kNone) return evidence == OrderEvidence::kUnordered;
  if (is_ragged) return true;

  // Sequential or hashed ids fill their range evenly, while measures cluster.
  const size_t quarter = order.size() / 4;
  const auto has_half_the_rows = [&](size_t first, size_t last) {
    size_t rows = 0;
    for (size_t i = first; i < last; ++i) rows += column.counts[order[i]];
    return std::abs(ShareOf(rows, column.filled) - 0.5) < 0.1;
  };
  const double middle_range =
      (numbers[order[order.size() - quarter - 1]] - numbers[order[quarter]]) / (high - low);
  const bool is_even = std::abs(middle_range - 0.5) < 0.1 &&
                       has_half_the_rows(quarter, order.size() - quarter) &&
                       has_half_the_rows(0, order.size() / 2);
  const bool repeats = column.filled >= 2 * numbers.size();
  const bool is_numbering =
      high - low < 2 * static_cast<double>(numbers.size()) || std::ranges::is_sorted(numbers);
  return is_even && numbers.size() > 100 && (repeats || is_numbering || high >= 1e9);
}

// In a small sample of a large input, user ids are nearly all distinct too, so the threshold is
// stricter there.
bool IsRowId(const SampledColumn& column, bool saw_all) {
  return column.filled >= 20 &&
         ShareOf(column.values.size(), column.filled) >= (saw_all ? 0.98 : 0.999);
}

ColumnGuess GuessKind(const SampledColumn& column, const CellValues& values,
                      std::span<const double> numbers, SampledLabels labels, bool saw_all) {
  if (const auto time = GuessTime(column, values, numbers, saw_all)) return *time;
  if (numbers.empty()) {
    if (const auto cause = ExplainUnreadableMeasures(column, values)) return LeftOut(*cause);
    if (const auto list = GuessList(column)) return *list;
  } else if (!std::ranges::all_of(numbers, IsWhole) || !AreIds(column, numbers, labels)) {
    return {.kind = Kind::kMeasure};
  }
  if (IsRowId(column, saw_all)) return LeftOut("it is different in every row, like a row id");
  std::string storage;
  for (std::string_view id : column.values) {
    if (const Status spelt = values.Respell(&id, &storage); !spelt.ok()) {
      return LeftOut(spelt.message());
    }
  }
  return {.kind = Kind::kId};
}

}  // namespace

ItemsOfValues CutIntoItems(const SampledColumn& column, std::string_view separator) {
  ItemsOfValues cut;
  ListCell list;
  for (const std::string_view cell : column.values) {
    auto is_list = list.Parse(cell, separator, '.');
    std::vector<std::string_view> items = {cell};
    if (is_list.ok() && *is_list) {
      items = list.items();
    } else if (!separator.empty()) {
      items = Split(cell, separator[0]);
    }
    std::vector<std::string>& kept = cut.emplace_back();
    for (const std::string_view item : items) kept.emplace_back(Trim(item));
  }
  return cut;
}

bool Repeats(const SampledColumn& column, const SampledColumn& earlier) {
  // With few values, or with few repeats, two columns could agree by chance.
  const size_t count = earlier.values.size();
  if (count < 100 || earlier.filled < 2 * count || column.values.size() > count ||
      ShareOf(column.values.size(), count) < 0.99) {
    return false;
  }
  std::vector<std::optional<uint32_t>> names(count + 1);
  for (size_t row = 0; row < column.codes.size(); ++row) {
    std::optional<uint32_t>& name = names[std::min<size_t>(earlier.codes[row], count)];
    if (name.value_or(column.codes[row]) != column.codes[row]) return false;
    name = column.codes[row];
  }
  return true;
}

ColumnGuess GuessColumn(const SampledColumn& column, const CellValues& values,
                        const std::vector<SampledLabels>& labels, bool saw_all) {
  if (column.filled == 0) return LeftOut("it has no values");
  if (column.values.size() == 1 && column.filled == column.codes.size() && saw_all) {
    return LeftOut("it never varies");
  }
  const std::vector<double> numbers = NumbersOf(column, values);
  for (const SampledLabels head : labels) {
    if (const auto sign = FindLeak(column, numbers, head)) {
      return LeftOut("it gives the label away: " + *sign);
    }
  }
  ColumnGuess guess = GuessKind(column, values, numbers, labels[0], saw_all);
  if (guess.kind != Kind::kLeftOut) guess.reason = SuspectLeak(column, labels[0]).value_or("");
  return guess;
}

}  // namespace psctl
