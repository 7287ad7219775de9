#include "engine/init/odd_numbers.h"

#include <algorithm>
#include <cmath>

#include "engine/base/text.h"

namespace psctl {
namespace {

// A column with fewer distinct numbers loses little by being treated as ids.
constexpr size_t kManyNumbers = 20;

constexpr std::string_view kDigits = "0123456789";

// A run of digits that is too large to parse as a measure is an id, not a malformed number.
bool IsAllDigits(std::string_view text) { return text.find_first_not_of(kDigits) == kNowhere; }

bool IsPlaceholder(std::string_view text) {
  if (IsAllDigits(text)) return false;
  double number = 0;
  return text.starts_with('#') || text.find_first_of(kDigits) == kNowhere ||
         ParseAnyNumber(text, '.', &number);
}

// Drops a currency or percent sign from either end, and any minus sign.
std::string_view WithoutUnit(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  for (const std::string_view unit : {"$", "€", "£", "¥", "₹", "%", "\u00a0", " "}) {
    if (text.starts_with(unit)) text.remove_prefix(unit.size());
    if (text.ends_with(unit)) text.remove_suffix(unit.size());
  }
  return text.substr(text.starts_with('-') ? 1 : 0);
}

// If `text` is a number, with or without thousands separators, returns the digits before the first
// separator.
std::optional<std::string_view> FirstGroup(std::string_view text) {
  for (const char* marks : {",.", ".,", " ,", " .", "'."}) {
    const size_t fraction = std::min(text.find(marks[1]), text.size());
    const std::vector<std::string_view> groups = Split(text.substr(0, fraction), marks[0]);
    const auto is_group = [](std::string_view group) {
      return group.size() == 3 && IsAllDigits(group);
    };
    if (ParseUnsigned(groups[0]) && (groups.size() == 1 || groups[0].size() <= 3) &&
        std::all_of(groups.begin() + 1, groups.end(), is_group) &&
        text.find_first_not_of(kDigits, fraction + 1) == kNowhere) {
      return groups[0];
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> FindPlaceholders(const SampledColumn& column, const CellValues& values) {
  constexpr size_t kMostPlaceholders = 8;
  std::vector<std::string> found;
  for (const std::string_view text : column.values) {
    double number = 0;
    if (values.Number({text, {}}, &number).ok()) continue;
    if (!IsPlaceholder(text) || found.size() == kMostPlaceholders) return {};
    found.emplace_back(text);
  }
  // A value such as "inf" shows that the others are measures, however few they are.
  const bool are_numbers = std::ranges::all_of(found, [](const std::string& text) {
    double number = 0;
    return ParseAnyNumber(text, '.', &number);
  });
  if (column.values.size() < found.size() + (are_numbers ? 1 : kManyNumbers)) return {};
  return found;
}

DecimalMark FindDecimalMark(const SampledColumn& column) {
  const DataSpec unset;
  const CellValues either_mark(unset);
  DecimalMark mark = DecimalMark::kNone;
  for (const std::string_view text : column.values) {
    double number = 0;
    if (ParseNumber(text, '.', &number)) {
      if (text.find('.') != kNowhere) return DecimalMark::kPoint;
    } else if (!ParseNumber(text, ',', &number)) {
      if (!IsPlaceholder(text)) return DecimalMark::kNone;
    } else if (either_mark.Number({text, {}}, &number).ok()) {
      mark = DecimalMark::kComma;
    } else if (mark == DecimalMark::kNone) {
      mark = DecimalMark::kCommaOrThousands;
    }
  }
  return mark;
}

std::optional<std::string> ExplainUnreadableMeasures(const SampledColumn& column,
                                                     const CellValues& values) {
  if (column.values.size() < kManyNumbers) return std::nullopt;
  size_t fractions = 0;
  size_t formatted = 0;
  size_t others = 0;
  bool may_be_lists = true;  // Whether the values could be lists of three-digit ids.
  std::string_view example;
  for (const std::string_view text : column.values) {
    if (double number = 0; values.Number({text, {}}, &number).ok()) {
      fractions += number != std::floor(number) ? 1 : 0;
      continue;
    }
    if (IsAllDigits(text)) return std::nullopt;
    const std::optional<std::string_view> first = FirstGroup(WithoutUnit(text));
    ++(first ? formatted : others);
    if (first && (first->size() != 3 || WithoutUnit(text) != text)) may_be_lists = false;
    if (example.empty() || (first && formatted == 1)) example = text;
  }
  if (10 * others > column.values.size() || (may_be_lists && fractions < kManyNumbers)) {
    return std::nullopt;
  }
  if (formatted <= others) {
    return fmt::format("its numbers are mixed with texts such as {}", Quote(example));
  }
  const DecimalMark mark = FindDecimalMark(column);
  if (!values.data().decimal && mark != DecimalMark::kNone && mark != DecimalMark::kPoint) {
    return fmt::format(
        "the comma in {} is ambiguous; if it is a decimal mark, add --set data.decimal=, and if it "
        "marks thousands, save the file without such marks",
        Quote(example));
  }
  return fmt::format("its numbers have units or marks, as in {}; save them as plain numbers",
                     Quote(example));
}

}  // namespace psctl
