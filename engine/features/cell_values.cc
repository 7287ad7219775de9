#include "engine/features/cell_values.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "engine/base/hash.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsDigits(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), IsDigit);
}

std::string_view WithoutSign(std::string_view text) {
  return text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
}

// Whether the comma is ambiguous: "1,234" may mean 1.234 or 1234.
bool MayBeThousands(std::string_view text) {
  text = WithoutSign(text);
  const size_t comma = text.find(',');
  return comma >= 1 && comma <= 3 && text[0] != '0' && text.size() == comma + 4 &&
         IsDigits(text.substr(0, comma)) && IsDigits(text.substr(comma + 1));
}

constexpr double kFirstInexactWholeNumber = 0x1p53;

// Whether `text` is a floating-point number in scientific notation, such as 1e+05 or 1.2345678E7.
// Text with neither a decimal mark nor a signed exponent is more likely a hexadecimal id.
bool IsScientific(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  const size_t e = text.find_first_of("eE");
  if (e == kNowhere || !IsDigit(text[0]) || !IsDigits(WithoutSign(text.substr(e + 1)))) {
    return false;
  }
  if (e == 1) return !IsDigit(text[2]);
  return (text[1] == '.' || text[1] == ',') && (e == 2 || IsDigits(text.substr(2, e - 2)));
}

// Parses the words other than true and false that databases and forms use for a boolean label.
std::optional<double> ParseYesOrNo(std::string_view text) {
  const std::string word = Lowercase(text);
  if (word == "yes" || word == "y" || word == "t") return 1;
  if (word == "no" || word == "n" || word == "f") return 0;
  return std::nullopt;
}

Status MissingLabel(const Token& token, const Target& target, double* label) {
  *label = NAN;
  if (target.may_be_missing) return {};
  if (token.text.empty()) return BadRow("the label is missing");
  return BadRow("the label is missing, since data.missing has {}", Quote(token.text));
}

int64_t BucketOf(double x, const IdSource& source) {
  const std::vector<double>& bounds = source.boundaries;
  if (source.buckets == IdSource::Buckets::kBoundaries) {
    return std::upper_bound(bounds.begin(), bounds.end(), x) - bounds.begin();
  }
  // floor(2 log2(1 + |x|)), without a logarithm that could round differently on another machine.
  const int64_t size = std::ilogb((1 + std::abs(x)) * (1 + std::abs(x)));
  return x < 0 ? -size : size;
}

}  // namespace

bool ParseAnyNumber(std::string_view text, char decimal, double* number) {
  const char* end = text.data() + text.size();
  const bool plus = text.starts_with('+') && !text.starts_with("+-");
  const auto parsed = fast_float::from_chars_advanced(
      text.data() + (plus ? 1 : 0), end, *number,
      fast_float::parse_options(fast_float::chars_format::general, decimal));
  return parsed.ec == std::errc() && parsed.ptr == end;
}

bool ParseNumber(std::string_view text, char decimal, double* number) {
  return ParseAnyNumber(text, decimal, number) && std::abs(*number) <= CellValues::kMaxMagnitude;
}

CellValues::CellValues(const DataSpec& data) : data_(data), missing_(data.missing) {
  for (size_t i = 0; i < kSmallNumbers; ++i) small_logs_.push_back(Log(static_cast<double>(i)));
  small_logs_.push_back(0);
  if (data.canonical) missing_.insert(missing_.end(), {"nan", "NaN", "NAN", "-nan"});
  for (const uint8_t first : {'t', 'T', 'f', 'F'}) suspect_sizes_[first] = sizeof "false" - 1;
  for (const uint8_t first : {'[', '-'}) suspect_sizes_[first] = SIZE_MAX;
  for (const std::string& text : missing_) {
    const auto first = static_cast<uint8_t>(text[0]);
    longest_missing_ = std::max(longest_missing_, text.size());
    begins_missing_[first] = true;
    suspect_sizes_[first] = std::max(suspect_sizes_[first], text.size());
    digits_may_be_missing_ |= IsDigits(text);
  }
}

float CellValues::Log(double x) {
  return static_cast<float>(std::copysign(std::log1p(std::abs(x)), x));
}

bool CellValues::IsListedAsMissing(std::string_view text) const {
  return std::find(missing_.begin(), missing_.end(), text) != missing_.end();
}

std::string_view CellValues::WithoutFractionOfZeros(std::string_view id) const {
  const size_t mark = id.find_last_not_of('0');
  if (mark == kNowhere || (id[mark] != '.' && id[mark] != ',')) return id;
  const bool decimal = data_.decimal ? id[mark] == *data_.decimal : !MayBeThousands(id);
  return decimal && IsDigits(WithoutSign(id.substr(0, mark))) ? id.substr(0, mark) : id;
}

Status CellValues::ExplainNumber(std::string_view text) const {
  double number = 0;
  if (ParseAnyNumber(text, data_.decimal.value_or('.'), &number)) {
    return BadRow(
        "{} is not a finite number within {} of zero; to go without it, add it to data.missing",
        Quote(text), kMaxMagnitude);
  }
  if (!data_.decimal && MayBeThousands(text)) {
    return BadRow(
        "the comma in {} is ambiguous; if it is a decimal mark, set data.decimal = \",\", "
        "and if it marks thousands, save the file without such marks",
        Quote(text));
  }
  if (WithoutSign(text).find_first_not_of("0123456789.,' ") == kNowhere &&
      text.find_first_of("0123456789") != kNowhere) {
    return BadRow(
        "{} is not a plain number; drop any marks between thousands, and check data.decimal",
        Quote(text));
  }
  return BadRow("{} is not a number; if it stands for no value, add it to data.missing",
                Quote(text));
}

Status CellValues::Number(const Token& token, double* number) const {
  const std::string_view text = token.text;
  if (token.value) {
    *number = *token.value;
  } else if (EqualsIgnoringCase(text, "true") || EqualsIgnoringCase(text, "false")) {
    *number = text.size() == 4 ? 1 : 0;
  } else if (!ParseNumber(text, data_.decimal.value_or('.'), number) &&
             (data_.decimal || MayBeThousands(text) || !ParseNumber(text, ',', number))) {
    const std::optional<Instant> time = ParseIsoTime(text);
    if (!time) return ExplainNumber(text);
    *number = static_cast<double>(time->seconds) + 1e-9 * time->nanoseconds;
  }
  return {};
}

Status CellValues::Time(const Token& token, const std::string& format, Instant* time) const {
  const std::string_view text = WithoutZeroFraction(token.text);
  std::optional<Instant> found = format.empty() ? std::nullopt : ParseTime(text, format);
  if (!found) found = ParseIsoTime(text);
  if (double number = 0; !found && format.empty() && Number(token, &number).ok()) {
    // Taken as seconds, 20240105, 24010513 and a spreadsheet's day 45296 would all be in 1970.
    if (number >= 1e4 && number < 1e8) {
      return BadRow(
          "{} is too small for a Unix time; describe it in time_format, as in \"%Y%m%d\", or save "
          "a spreadsheet's days as dates",
          Quote(text));
    }
    found = FromUnixTime(number);
  }
  if (!found) {
    return BadRow("{} is not a time {}", Quote(text),
                  format.empty() ? "like 2024-01-05 13:05:09, or a Unix time; set time_format"
                                 : "of the form " + Quote(format));
  }
  *time = *found;
  return {};
}

Status CellValues::Respell(std::string_view* id, std::string* storage) const {
  const std::string_view written = std::exchange(*id, WithoutZeroFraction(*id));
  if (!data_.canonical) return {};
  if (*id == "True" || *id == "TRUE") *id = "true";
  if (*id == "False" || *id == "FALSE") *id = "false";
  if (const std::optional<Instant> time = ParseIsoTime(written)) {
    *id = *storage = FormatTime(*time);
    return {};
  }
  const bool scientific = IsScientific(written);
  if (!scientific && id->size() == written.size()) return {};
  double number = 0;
  if (!ParseAnyNumber(written, written.find(',') != kNowhere ? ',' : '.', &number)) return {};
  if (std::abs(number) >= kFirstInexactWholeNumber) {
    return BadRow(
        "as a floating-point number, the id {} may have been rounded; save the column as whole "
        "numbers or as text",
        Quote(written));
  }
  if (number == 0 && written[0] == '-') *id = "0";
  if (!scientific) return {};
  std::array<char, 400> digits;  // The smallest double has 324 decimal places.
  char* end =
      std::to_chars(digits.begin(), digits.end(), number + 0.0, std::chars_format::fixed).ptr;
  std::replace(digits.data(), end, '.', data_.decimal.value_or('.'));
  *id = storage->assign(digits.data(), end);
  return {};
}

Status CellValues::BinaryLabel(const Token& token, const Target& target, double* label) const {
  double number = 0;
  if (target.positive) {
    const bool positive =
        EqualsIgnoringCase(WithoutZeroFraction(token.text), WithoutZeroFraction(*target.positive));
    if (!positive && IsMissing(token)) return MissingLabel(token, target, label);
    *label = positive ? 1 : 0;
    return {};
  }
  if (target.may_be_missing && IsMissing(token)) return MissingLabel(token, target, label);
  if (!token.value && token.text.size() == 1 && (token.text[0] | 1) == '1') {
    *label = token.text[0] - '0';
    return {};
  }
  const bool is_number = Number(token, &number).ok();
  if (is_number && (number == 0 || std::abs(number) == 1)) {
    *label = number > 0 ? 1 : 0;
  } else if (const std::optional<double> answer = ParseYesOrNo(token.text)) {
    *label = *answer;
  } else {
    return BadRow(
        "{} is not a label: use 1, true or yes, and 0, -1, false or no, or name the positive "
        "value in the setting `positive`{}",
        Quote(token.text),
        is_number ? "; to predict a number, set `task` to \"regression\", or to \"soft\" for a "
                    "probability"
                  : "");
  }
  return {};
}

Status CellValues::NumericLabel(const Token& token, const Target& target, double* label) const {
  if (IsMissing(token)) return MissingLabel(token, target, label);
  PSCTL_TRY(Number(token, label));
  if (target.kind == Target::Kind::kSoftLabel && (*label < 0 || *label > 1)) {
    return BadRow("{} is not from 0 to 1, as task \"soft\" needs; \"regression\" takes any number",
                  *label);
  }
  if (target.kind == Target::Kind::kNonNegativeLabel && *label < 0) {
    return BadRow("{} is negative, which task \"tweedie\" cannot predict; \"regression\" can",
                  *label);
  }
  *label = std::min(*label, target.max.value_or(*label));
  return {};
}

Status CellValues::TargetValue(const Token& token, const Target& target, double* value) const {
  using Kind = Target::Kind;
  if (target.kind == Kind::kLabel) {
    return token.text.empty() ? MissingLabel(token, target, value)
                              : BinaryLabel(token, target, value);
  }
  if (target.kind == Kind::kSoftLabel || target.kind == Kind::kRealLabel ||
      target.kind == Kind::kNonNegativeLabel) {
    return NumericLabel(token, target, value);
  }
  double number = target.kind == Kind::kAmount ? 1 : 0;
  if (!IsMissing(token)) PSCTL_TRY(Number(token, &number));
  if (number < 0 && target.kind == Kind::kAmount) return BadRow("{} is negative", number);
  if (target.kind == Kind::kClick) number = number > 0 ? 1 : 0;
  *value = number;
  return {};
}

uint64_t CellValues::BucketKey(int64_t bucket, uint64_t seed) {
  return Hash("bucket " + std::to_string(bucket), seed);
}

Status CellValues::Key(const Token& token, const IdSource& source, uint64_t seed,
                       uint64_t* key) const {
  if (source.time_part) {
    Instant time;
    PSCTL_TRY(Time(token, source.time_format, &time));
    *key = Hash(std::to_string(PartOf(time, *source.time_part)), seed);
    return {};
  }
  if (source.buckets != IdSource::Buckets::kNone) {
    double number = 0;
    PSCTL_TRY(Number(token, &number));
    *key = BucketKey(BucketOf(number, source), seed);
    return {};
  }
  std::string_view id = token.text;
  std::string respelt;
  if (!id.empty() && !IsPlainId(id)) PSCTL_TRY(Respell(&id, &respelt));
  if (source.id_space) {
    *key = Hash(id, seed);
    return {};
  }
  // Languages without unsigned integers write ids of 2^63 and above as negative numbers.
  const bool negative = id.starts_with('-');
  const std::optional<uint64_t> size = ParseUnsigned(id.substr(negative ? 1 : 0));
  if (!size || (negative && *size > uint64_t{1} << 63)) {
    return BadRow("{} is not a 64-bit whole number, as an id with hash = false must be", Quote(id));
  }
  *key = negative ? -*size : *size;
  return {};
}

}  // namespace psctl
