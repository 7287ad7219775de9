// Small text helpers for parsing and for messages.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace psctl {

inline constexpr size_t kNowhere = std::string_view::npos;

// Drops spaces and tabs from both ends.
[[gnu::always_inline]] inline std::string_view Trim(std::string_view text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
  return text;
}

// Converts ASCII letters to lower case, and leaves all other bytes unchanged.
std::string Lowercase(std::string_view text);

// Compares without regard to ASCII letter case.
bool EqualsIgnoringCase(std::string_view a, std::string_view b);

// Always returns one more piece than there are separators. The pieces point into `text`.
std::vector<std::string_view> Split(std::string_view text, char separator);

std::string Join(const std::vector<std::string>& pieces, std::string_view separator);

// Lists users' names for a message, like "a, b and 3 more". At most eight are shown.
std::string JoinFirstFew(const std::vector<std::string>& names);

// Parses decimal digits, with no sign or spaces. Returns nullopt for other text, or on overflow.
std::optional<uint64_t> ParseUnsigned(std::string_view text);

// Returns the byte length of the first UTF-8 character, or 0 if `text` is empty or starts with
// invalid UTF-8.
size_t CharacterLength(std::string_view text);

bool IsUtf8(std::string_view text);
bool IsAscii(std::string_view text);

// Whether `text` is one or more ASCII letters, digits, '_' and '-'.
bool IsPlainName(std::string_view text);

// Escapes control characters and bytes that are not UTF-8, so that a user's text stays on one line
// and cannot send escape sequences to a terminal.
std::string Printable(std::string_view text);

// Formats a user's text for a message: escaped, in quotes, and truncated if it is long.
std::string Quote(std::string_view text);

// Formats a user's text as one CSV cell, quoted if necessary. Text that a spreadsheet would treat
// as a formula gets a leading apostrophe.
std::string CsvCell(std::string_view text);

// A user's text as a JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

// Returns the end of an error message about an unknown `name`, which suggests the closest valid
// name. REQUIRES: !valid.empty()
std::string Suggest(std::string_view name, const std::vector<std::string>& valid);

// Formats a size like "1.5 GiB".
std::string HumanBytes(double bytes);

}  // namespace psctl
