#include "engine/base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "engine/base/bytes.h"

namespace psctl {
namespace {

constexpr size_t kMaxQuotedBytes = 64;

char Lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = diagonal + (Lower(letter) == Lower(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replace, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// "lr" for "learning_rate".
std::string Initials(std::string_view name) {
  std::string initials;
  for (const std::string_view word : Split(name, '_')) initials += word.substr(0, 1);
  return initials;
}

size_t NameDistance(std::string_view typed, std::string_view valid) {
  const bool part = typed.size() > 3 && valid.find(typed) != std::string_view::npos;
  const bool initials = typed.size() > 1 && typed == Initials(valid);
  return part || initials ? 1 : EditDistance(typed, valid);
}

// Whether `text` is like "12", "0.5" or "1e-3", with either decimal mark.
bool IsUnsignedNumber(std::string_view text) {
  const size_t end = text.find_first_not_of("0123456789.,");
  if (end == kNowhere) return true;
  if (end == 0 || Lower(text[end]) != 'e') return false;
  text.remove_prefix(end + 1);
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  return ParseUnsigned(text).has_value();
}

// Whether a spreadsheet could treat a cell as a formula. Leading apostrophes are skipped, so that
// CsvCell escapes "'=1" too, and its output differs from the escaped form of "=1".
bool LooksLikeFormula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of("' \t\r\n"), text.size()));
  if (text.starts_with('-') || text.starts_with('+')) return !IsUnsignedNumber(text.substr(1));
  // Spreadsheets in East Asian locales accept the full-width signs too.
  constexpr std::array<std::string_view, 6> kSigns = {"=",      "@",      "\uff1d",
                                                      "\uff20", "\uff0b", "\uff0d"};
  return std::any_of(kSigns.begin(), kSigns.end(),
                     [text](std::string_view sign) { return text.starts_with(sign); });
}

// Whether a formula follows a semicolon or tab. Some spreadsheets split unquoted cells there.
bool HasInnerFormula(std::string_view text) {
  for (size_t cut = text.find_first_of(";\t"); cut != kNowhere;) {
    const size_t begin = cut + 1;
    cut = text.find_first_of(";\t", begin);
    if (LooksLikeFormula(text.substr(begin, cut - begin))) return true;
  }
  return false;
}

}  // namespace

std::string Lowercase(std::string_view text) {
  std::string lower(text);
  std::transform(lower.begin(), lower.end(), lower.begin(), Lower);
  return lower;
}

bool EqualsIgnoringCase(std::string_view a, std::string_view b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](char x, char y) { return Lower(x) == Lower(y); });
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::string Join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string joined;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (i > 0) joined += separator;
    joined += pieces[i];
  }
  return joined;
}

std::string JoinFirstFew(const std::vector<std::string>& names) {
  const ptrdiff_t shown = std::min<ptrdiff_t>(std::ssize(names), 8);
  std::string first = Printable(Join({names.begin(), names.begin() + shown}, ", "));
  if (shown == std::ssize(names)) return first;
  return fmt::format("{} and {} more", first, std::ssize(names) - shown);
}

std::optional<uint64_t> ParseUnsigned(std::string_view text) {
  uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return value;
}

size_t CharacterLength(std::string_view text) {
  if (text.empty()) return 0;
  const auto byte = [text](size_t i) { return static_cast<unsigned char>(text[i]); };
  if (byte(0) < 0x80) return 1;
  if (byte(0) < 0xc2 || byte(0) > 0xf4) return 0;
  const size_t length = byte(0) < 0xe0 ? 2 : byte(0) < 0xf0 ? 3 : 4;
  if (text.size() < length) return 0;
  uint32_t code = byte(0) & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte(i) & 0x3f);
  }
  constexpr std::array<uint32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kSmallest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

bool IsAscii(std::string_view text) {
  if (text.size() < sizeof(uint64_t)) {
    return std::ranges::all_of(text, [](char c) { return static_cast<uint8_t>(c) < 0x80; });
  }
  // The last word may overlap the one before it.
  const size_t last = text.size() - sizeof(uint64_t);
  auto bits = Load<uint64_t>(text.data() + last);
  for (size_t i = 0; i < last; i += sizeof bits) bits |= Load<uint64_t>(text.data() + i);
  return (bits & 0x8080808080808080) == 0;
}

bool IsUtf8(std::string_view text) {
  while (const size_t length = CharacterLength(text)) text.remove_prefix(length);
  return text.empty();
}

bool IsPlainName(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [](char c) {
    return (Lower(c) >= 'a' && Lower(c) <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
  });
}

std::string Printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    const auto first = static_cast<unsigned char>(text[0]);
    const bool control = first < 0x20 || first == 0x7f ||
                         (first == 0xc2 && length == 2 && static_cast<uint8_t>(text[1]) < 0xa0);
    if (length > 0 && !control) {
      out += text.substr(0, length);
      text.remove_prefix(length);
      continue;
    }
    out += first == '\t' ? "\\t" : first == '\n' ? "\\n" : fmt::format("\\x{:02x}", first);
    text.remove_prefix(1);
  }
  return out;
}

std::string Quote(std::string_view text) {
  return fmt::format("\"{}{}\"", Printable(text.substr(0, kMaxQuotedBytes)),
                     text.size() > kMaxQuotedBytes ? "..." : "");
}

std::string CsvCell(std::string_view text) {
  std::string cell = LooksLikeFormula(text) ? "'" : "";
  if (text.find_first_of(",\"\r\n") == kNowhere && !HasInnerFormula(text)) return cell += text;
  cell.insert(0, 1, '"');
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  for (size_t length = 0; !text.empty(); text.remove_prefix(std::max<size_t>(length, 1))) {
    length = CharacterLength(text);
    const auto first = static_cast<unsigned char>(text[0]);
    if (length == 0 || first < ' ') {
      json += fmt::format("\\u{:04x}", length == 0 ? 0xfffd : first);
      continue;
    }
    if (first == '"' || first == '\\') json += '\\';
    json += text.substr(0, length);
  }
  return json + '"';
}

std::string Suggest(std::string_view name, const std::vector<std::string>& valid) {
  constexpr size_t kMaxListed = 12;
  name = name.substr(0, kMaxQuotedBytes);
  const std::string* nearest = &valid.front();
  size_t best = SIZE_MAX;
  for (const std::string& candidate : valid) {
    const size_t distance = NameDistance(name, candidate.substr(0, kMaxQuotedBytes));
    if (distance < best) {
      best = distance;
      nearest = &candidate;
    }
  }
  if (best <= 1 + name.size() / 4) return fmt::format("did you mean {}?", Quote(*nearest));
  if (valid.size() == 1) return fmt::format("the only choice is {}", Quote(*nearest));
  if (valid.size() > kMaxListed) return fmt::format("the nearest is {}", Quote(*nearest));
  return fmt::format("the nearest is {}, of {}", Quote(*nearest), Join(valid, ", "));
}

std::string HumanBytes(double bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits[unit]);
}

}  // namespace psctl
