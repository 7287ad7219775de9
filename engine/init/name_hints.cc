#include "engine/init/name_hints.h"

#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

namespace psctl {
namespace {

// Each word has a space on both sides.
constexpr std::string_view kIdWords =
    " ids key code zip zipcode postcode hash sku category cat type class kind "
    "group "
    "user item ad product campaign site app device shop brand city region country customer ";
constexpr std::string_view kMeasureWords =
    " count cnt num total sum amount quantity qty price cost cents revenue income balance age size "
    "length width height weight distance duration seconds secs ms minutes hours days weeks months "
    "years views clicks visits score rate ratio ";
constexpr std::string_view kTimeWords =
    " time timestamp ts date datetime dt day hour at epoch created updated ";

constexpr std::string_view kHistoryWords =
    " history hist seq sequence recent last past prev previous ";

// Splits a name into lower-case words, at non-letters and at camelCase boundaries.
std::vector<std::string> WordsOf(std::string_view name) {
  std::vector<std::string> words;
  unsigned char previous = ' ';
  for (const unsigned char c : name) {
    if (std::isalpha(c) != 0) {
      if (std::isalpha(previous) == 0 || (std::islower(previous) != 0 && std::isupper(c) != 0)) {
        words.emplace_back();
      }
      words.back() += static_cast<char>(std::tolower(c));
    }
    previous = c;
  }
  return words;
}

}  // namespace

bool NamesHistory(std::string_view name) {
  return std::ranges::any_of(WordsOf(name), [](const std::string& word) {
    return kHistoryWords.find(" " + word + " ") != std::string_view::npos;
  });
}

NameHint HintOfName(std::string_view name) {
  const std::vector<std::string> words = WordsOf(name);
  if (words.empty()) return NameHint::kNone;
  const auto is_in = [](std::string_view list, const std::string& word) {
    return list.find(" " + word + " ") != std::string_view::npos;
  };
  if (words.size() > 1 && is_in(" n num number total count days weeks ", words[0])) {
    return NameHint::kMeasure;
  }
  const bool ends_in_id =
      words.back().ends_with("id") &&
      !is_in(" bid paid unpaid prepaid valid invalid grid mid liquid ", words.back());
  if (ends_in_id || is_in(kIdWords, words.back()) || words[0] == "id") return NameHint::kId;
  // "timestamp_ms" is a time, and "delay_ms" is not.
  if (is_in(kTimeWords, words.back()) || is_in(" timestamp ts date datetime ", words[0])) {
    return NameHint::kTime;
  }
  return is_in(kMeasureWords, words.back()) ? NameHint::kMeasure : NameHint::kNone;
}

}  // namespace psctl
