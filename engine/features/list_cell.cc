#include "engine/features/list_cell.h"

#include <algorithm>
#include <charconv>

#include "engine/base/text.h"
#include "engine/features/cell_values.h"

namespace psctl {
namespace {

constexpr std::string_view kListSpace = " \t\r\n";

bool SkipPrefix(std::string_view* rest, std::string_view prefix) {
  const bool found = rest->starts_with(prefix);
  if (found) rest->remove_prefix(prefix.size());
  return found;
}

void SkipListSpace(std::string_view* rest) {
  rest->remove_prefix(std::min(rest->find_first_not_of(kListSpace), rest->size()));
}

std::optional<uint32_t> TakeHex(std::string_view* rest, size_t digits) {
  uint32_t code = 0;
  if (rest->size() < digits ||
      std::from_chars(rest->data(), rest->data() + digits, code, 16).ptr != rest->data() + digits) {
    return std::nullopt;
  }
  rest->remove_prefix(digits);
  return code;
}

void AppendUtf8(uint32_t code, std::string* text) {
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  *text += static_cast<char>((tail == 0 ? 0 : 0xff80 >> tail) | code >> 6 * tail);
  for (int i = tail - 1; i >= 0; --i) *text += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

// Consumes the Python or JSON escape sequence after a backslash, and appends its value to `text`.
bool TakeEscape(std::string_view* rest, std::string* text) {
  constexpr std::string_view kLetters = "nrtbf\\/'\"";
  constexpr std::string_view kMeanings = "\n\r\t\b\f\\/'\"";
  if (rest->empty()) return false;
  const char letter = rest->front();
  rest->remove_prefix(1);
  if (const size_t i = kLetters.find(letter); i != kNowhere) {
    *text += kMeanings[i];
    return true;
  }
  const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  std::optional<uint32_t> code = digits > 0 ? TakeHex(rest, digits) : std::nullopt;
  if (!code || *code > 0x10ffff) return false;
  if (*code >> 10 == 0xd800 >> 10 && SkipPrefix(rest, "\\u")) {
    const std::optional<uint32_t> low = TakeHex(rest, 4);
    if (!low) return false;
    code = 0x10000 + ((*code & 0x3ff) << 10 | (*low & 0x3ff));
  }
  AppendUtf8(*code, text);
  return true;
}

}  // namespace

bool ListCell::TakeString(std::string_view* rest) {
  const std::string_view quote = rest->substr(0, 1);
  rest->remove_prefix(1);
  while (!SkipPrefix(rest, quote)) {
    if (rest->empty()) return false;
    if (SkipPrefix(rest, "\\")) {
      if (!TakeEscape(rest, &texts_)) return false;
    } else {
      texts_ += rest->front();
      rest->remove_prefix(1);
    }
  }
  return true;
}

bool ListCell::TakeWord(std::string_view* rest, char decimal) {
  std::string_view word = rest->substr(0, rest->find_first_of(", \t\r\n)"));
  rest->remove_prefix(word.size());
  if (word == "...") return abridged_ = true;
  if (word == "None" || word == "null" || word == "<NA>" || EqualsIgnoringCase(word, "nan")) {
    return true;
  }
  if (word.starts_with("np.") && word.ends_with('_')) word = word.substr(3, word.size() - 4);
  const bool is_truth = EqualsIgnoringCase(word, "true") || EqualsIgnoringCase(word, "false");
  if (double number = 0; !is_truth && !ParseAnyNumber(word, '.', &number)) return false;
  if (word.ends_with('.')) word.remove_suffix(1);  // NumPy writes 1.0 as "1.".
  for (const char c : word) texts_ += c == '.' ? decimal : c;
  return true;
}

bool ListCell::ParseLiterals(std::string_view rest, char decimal) {
  texts_.clear();
  texts_.reserve(rest.size());
  for (SkipListSpace(&rest); !rest.empty(); SkipListSpace(&rest)) {
    // NumPy 2 writes its scalars as in np.int64(7).
    const size_t bracket = rest.starts_with("np.") ? rest.substr(0, 16).find('(') : kNowhere;
    const bool wrapped = bracket != kNowhere && rest.substr(0, bracket).find(',') == kNowhere;
    if (wrapped) rest.remove_prefix(bracket + 1);
    const size_t begin = texts_.size();
    const bool quoted = rest.starts_with('"') || rest.starts_with('\'');
    if (!(quoted ? TakeString(&rest) : TakeWord(&rest, decimal))) return false;
    if (wrapped && !SkipPrefix(&rest, ")")) return false;
    items_.push_back(Trim(std::string_view(texts_).substr(begin)));
    const size_t before = rest.size();
    SkipListSpace(&rest);
    if (!SkipPrefix(&rest, ",") && !rest.empty() && rest.size() == before) return false;
  }
  return true;
}

Result<bool> ListCell::Parse(std::string_view cell, std::string_view separator, char decimal) {
  constexpr std::string_view kBrackets = "[](){}";
  if (!MayBe(cell) || cell.back() != kBrackets[kBrackets.find(cell.front()) + 1] ||
      (cell.front() != '[' && separator.empty())) {
    return false;
  }
  std::string_view inside = cell.substr(1, cell.size() - 2);
  items_.clear();
  abridged_ = false;
  if (ParseLiterals(inside, decimal)) {
    if (!abridged_) return true;
    if (items_.size() == 1) return false;
    return BadRow(
        "the list {} was abridged when it was printed; save it with tolist(), or as Parquet",
        Quote(cell));
  }
  if (separator.empty() || cell.front() == '(' || inside.find_first_of(kBrackets) != kNowhere) {
    return false;
  }
  items_.clear();
  for (size_t end = 0; (end = inside.find(separator)) != kNowhere;) {
    items_.push_back(Trim(inside.substr(0, end)));
    inside.remove_prefix(end + separator.size());
  }
  items_.push_back(Trim(inside));
  return true;
}

}  // namespace psctl
