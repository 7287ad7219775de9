#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/features/time_values.h"
#include "engine/job/job.h"

namespace psctl {

// One value of a column, as a file has it.
struct Token {
  std::string_view text;

  // In formats like libsvm, the number that comes with an id: its weight, or, where the column is
  // wanted as a number, that number.
  std::optional<double> value;
};

// Parses a number whose decimal mark is `decimal`. Returns false if `text` is not a number.
bool ParseAnyNumber(std::string_view text, char decimal, double* number);
// Like ParseAnyNumber, but also rejects NaN and magnitudes above CellValues::kMaxMagnitude.
bool ParseNumber(std::string_view text, char decimal, double* number);

// Whether `text` is a common spelling of NaN.
inline bool IsNan(std::string_view text) {
  return text == "nan" || text == "NaN" || text == "NAN" || text == "-nan";
}

// Interprets the text of a value according to a job's data settings. Failures are kBadRow.
// Immutable.
class CellValues {
 public:
  // The square of a much larger number would overflow a float.
  static constexpr double kMaxMagnitude = 1e19;

  // `data` must outlive this.
  explicit CellValues(const DataSpec& data);

  const DataSpec& data() const { return data_; }

  bool IsMissing(std::string_view text) const {
    return text.empty() ||
           (text.size() <= longest_missing_ && begins_missing_[static_cast<uint8_t>(text[0])] &&
            IsListedAsMissing(text));
  }
  bool IsMissing(const Token& token) const { return !token.value && IsMissing(token.text); }

  // Parses a token as a number. A time becomes seconds since 1970. REQUIRES: !IsMissing(token)
  Status Number(const Token& token, double* number) const;

  // Parses a token as a time. `format` is an IdSource::time_format. REQUIRES: !IsMissing(token)
  Status Time(const Token& token, const std::string& format, Instant* time) const;

  // Whether data.missing has a text of digits alone.
  bool digits_may_be_missing() const { return digits_may_be_missing_; }

  // Returns sign(x) ln(1 + |x|).
  static float Log(double x);
  // Log by table lookup. Most counts are small, and computing a logarithm costs as much as the rest
  // of parsing a cell. kSmallNumbers itself stands for a missing number, and gives 0.
  static constexpr uint32_t kSmallNumbers = 4096;
  float SmallLog(uint32_t number) const { return small_logs_[number]; }

  // Parses a token as the target asks. A label that may be missing, and is, becomes NaN.
  Status TargetValue(const Token& token, const Target& target, double* value) const;

  // Returns the key of a bucket of numbers. `seed` is the hash of the source's id space.
  static uint64_t BucketKey(int64_t bucket, uint64_t seed);
  // Computes a token's key. `seed` is the hash of the source's id space.
  // REQUIRES: the token has a text, and the source does not use fitted bins.
  Status Key(const Token& token, const IdSource& source, uint64_t seed, uint64_t* key) const;

  // Rewrites an id in its canonical spelling, so that a value has the same key whichever program
  // wrote it. The result may point into `storage`. The same rules apply to every format and to
  // requests.
  Status Respell(std::string_view* id, std::string* storage) const;

  // False means that the cell is not a missing value, a boolean, a list or a negative number.
  // REQUIRES: !cell.empty()
  bool MayBeWord(std::string_view cell) const {
    return cell.size() <= suspect_sizes_[static_cast<uint8_t>(cell[0])];
  }

  // A fast path: true means that the cell is a single id, is not missing, and needs no respelling.
  // The tests are combined without branching, because branches on the text are unpredictable.
  // REQUIRES: !cell.empty()
  bool IsPlainId(std::string_view cell) const {
    const size_t last = cell.size() - 1;
    const auto is_mark = [&](size_t i) {
      return int{static_cast<uint8_t>(cell[std::min(i, last)] - '+') <= '.' - '+'};
    };
    const size_t before_last = last - (last > 0 ? 1 : 0);
    return (int{MayBeWord(cell)} | is_mark(1) | is_mark(2) | is_mark(4) |
            (int{cell[last] == '0'} & int{cell[before_last] <= '0'})) == 0;
  }

  // Turns "260.0" into "260". Some tools write a column of integers as floats if it has missing
  // values.
  std::string_view WithoutZeroFraction(std::string_view id) const {
    if (id.size() < 2) return id;
    // Test the last two bytes in one branch: so many ids end in '0' that testing the last byte
    // alone would be unpredictable. Both decimal marks sort below '0'.
    const bool may_have = ((id.back() ^ '0') | (id[id.size() - 2] > '0' ? 1 : 0)) == 0;
    return may_have ? WithoutFractionOfZeros(id) : id;
  }

 private:
  bool IsListedAsMissing(std::string_view text) const;
  std::string_view WithoutFractionOfZeros(std::string_view id) const;
  Status ExplainNumber(std::string_view text) const;
  Status BinaryLabel(const Token& token, const Target& target, double* label) const;
  Status NumericLabel(const Token& token, const Target& target, double* label) const;

  const DataSpec& data_;
  std::vector<std::string> missing_;
  std::vector<float> small_logs_;
  size_t longest_missing_ = 0;
  std::array<bool, 256> begins_missing_ = {};  // Indexed by a text's first byte.

  // Indexed by a cell's first byte: the greatest length at which the cell could be a missing value,
  // a boolean, a list or a negative number.
  std::array<size_t, 256> suspect_sizes_ = {};
  bool digits_may_be_missing_ = false;
};

}  // namespace psctl
