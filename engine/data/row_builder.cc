#include "engine/data/row_builder.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>

#include "engine/base/hash.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

// Most counts are small, and a logarithm costs as much as the rest of a cell's parsing.
constexpr size_t kSmallLogs = 4096;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

float SignedLog(double x) { return static_cast<float>(std::copysign(std::log1p(std::abs(x)), x)); }

// Returns kSmallLogs for any other text.
size_t ParseSmall(std::string_view cell) {
  if (cell.size() > 4) return kSmallLogs;
  size_t value = 0;
  for (const char c : cell) {
    if (!IsDigit(c)) return kSmallLogs;
    value = value * 10 + (c - '0');
  }
  return std::min(value, kSmallLogs);
}

}  // namespace

RowBuilder::RowBuilder(const Job& job, Purpose purpose) : job_(job), purpose_(purpose) {
  if (purpose == Purpose::kTraining) {
    for (const Target& target : job.targets) columns_.push_back(target.column);
  }
  for (const DenseFeature& feature : job.dense) columns_.push_back(feature.column);
  for (const Slot& slot : job.slots) {
    columns_.push_back(slot.column);
    seeds_.push_back(Hash(slot.id_space.value_or("")));
  }
  for (size_t i = 0; i < kSmallLogs; ++i) small_logs_.push_back(SignedLog(static_cast<double>(i)));
  for (const std::string& text : job.data.missing) {
    longest_missing_ = std::max(longest_missing_, text.size());
  }
}

inline bool RowBuilder::IsMissing(std::string_view cell) const {
  const std::vector<std::string>& missing = job_.data.missing;
  return cell.empty() || (cell.size() <= longest_missing_ &&
                          std::find(missing.begin(), missing.end(), cell) != missing.end());
}

// Tools that meet a gap in a column of whole numbers write 260 as 260.0.
inline std::string_view RowBuilder::WithoutZeroFraction(std::string_view id) const {
  if (!id.ends_with('0')) return id;
  const size_t point = id.find_last_not_of('0');
  if (point == std::string_view::npos || id[point] != job_.data.decimal) return id;
  const std::string_view digits = id.substr(0, point).substr(id.starts_with('-') ? 1 : 0);
  const bool whole = !digits.empty() && std::all_of(digits.begin(), digits.end(), IsDigit);
  return whole ? id.substr(0, point) : id;
}

Status RowBuilder::ParseNumber(std::string_view cell, double* number) const {
  const char* end = cell.data() + cell.size();
  const bool plus = cell.starts_with('+') && !cell.starts_with("+-");
  const auto parsed = fast_float::from_chars_advanced(
      cell.data() + (plus ? 1 : 0), end, *number,
      fast_float::parse_options(fast_float::chars_format::general, job_.data.decimal));
  if (parsed.ec == std::errc() && parsed.ptr == end) {
    if (std::abs(*number) <= kMaxMagnitude) return {};
    return BadData("{} is not a finite number within {} of zero", Quote(cell), kMaxMagnitude);
  }
  if (EqualsIgnoringCase(cell, "true") || EqualsIgnoringCase(cell, "false")) {
    *number = cell.size() == 4 ? 1 : 0;
    return {};
  }
  const char other_mark = job_.data.decimal == '.' ? ',' : '.';
  if (parsed.ptr != end && *parsed.ptr == other_mark) {
    return BadData("{} is not a number; if \"{}\" is its decimal mark, set data.decimal = \"{}\"",
                   Quote(cell), other_mark, other_mark);
  }
  return BadData("{} is not a number; if it stands for no value, add it to data.missing",
                 Quote(cell));
}

Status RowBuilder::AddTarget(const Target& target, std::string_view cell, Rows* rows) const {
  double number = 0;
  if (!target.is_label) {
    if (!IsMissing(cell)) PSCTL_TRY(ParseNumber(cell, &number));
  } else if (!ParseNumber(cell, &number).ok() || (number != 0 && std::abs(number) != 1)) {
    return BadData("{} is not a label: 1 or true for a positive; 0, -1 or false for a negative",
                   Quote(cell));
  }
  rows->targets.push_back(static_cast<float>(target.is_label ? std::max(number, 0.0) : number));
  return {};
}

inline Status RowBuilder::AddDense(const DenseFeature& feature, std::string_view cell,
                                   Rows* rows) const {
  const bool logarithm = feature.transform == DenseFeature::Transform::kLog1p;
  const size_t small = IsMissing(cell) ? 0 : ParseSmall(cell);
  if (small < kSmallLogs) {
    rows->dense.push_back(logarithm ? small_logs_[small] : static_cast<float>(small));
    return {};
  }
  double number = 0;
  PSCTL_TRY(ParseNumber(cell, &number));
  rows->dense.push_back(logarithm ? SignedLog(number) : static_cast<float>(number));
  return {};
}

Result<uint64_t> RowBuilder::Key(size_t slot, std::string_view id) const {
  id = WithoutZeroFraction(id);
  if (job_.slots[slot].id_space) return Hash(id, seeds_[slot]);
  if (const std::optional<uint64_t> key = ParseUnsigned(id)) return *key;
  // Languages without unsigned numbers write the upper half of the ids as negative.
  const std::optional<uint64_t> size =
      id.starts_with('-') ? ParseUnsigned(id.substr(1)) : std::nullopt;
  if (size && *size <= uint64_t{1} << 63) return -*size;
  return BadData("{} is not a 64-bit whole number, as an id with hash = false must be", Quote(id));
}

inline Status RowBuilder::AddKeys(size_t slot, std::string_view cell, Rows* rows) const {
  const std::string& separator = job_.slots[slot].separator;
  const size_t limit = rows->KeysBegin(rows->count, 0) + kMaxKeysPerRow;
  if (IsMissing(cell)) cell = {};
  while (!cell.empty()) {
    const size_t end =
        separator.empty() ? cell.size() : std::min(cell.find(separator), cell.size());
    const std::string_view id = Trim(cell.substr(0, end));
    cell.remove_prefix(std::min(end + separator.size(), cell.size()));
    if (id.empty()) continue;
    if (rows->keys.size() == limit) {
      return BadData("the row has more than the limit of {} ids", kMaxKeysPerRow);
    }
    PSCTL_ASSIGN(const uint64_t key, Key(slot, id));
    rows->keys.push_back(key);
  }
  rows->offsets.push_back(static_cast<uint32_t>(rows->keys.size()));
  return {};
}

Status RowBuilder::Add(std::span<const std::string_view> cells, std::span<const size_t> positions,
                       Rows* rows) const {
  size_t column = 0;
  const auto next_cell = [&] { return Trim(cells[positions[column++]]); };
  const auto add_all = [&]() -> Status {
    if (purpose_ == Purpose::kTraining) {
      for (const Target& target : job_.targets) PSCTL_TRY(AddTarget(target, next_cell(), rows));
    } else {
      rows->targets.resize(rows->targets.size() + job_.targets.size());
    }
    for (const DenseFeature& feature : job_.dense) PSCTL_TRY(AddDense(feature, next_cell(), rows));
    for (size_t slot = 0; slot < job_.slots.size(); ++slot) {
      PSCTL_TRY(AddKeys(slot, next_cell(), rows));
    }
    return {};
  };
  if (const Status status = add_all(); !status.ok()) {
    return status.At("column " + Quote(columns_[column - 1]));
  }
  ++rows->count;
  return {};
}

}  // namespace psctl
