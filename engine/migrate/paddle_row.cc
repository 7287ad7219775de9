#include "engine/migrate/paddle_row.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/base/text.h"
#include "engine/table/sparse_table.h"

namespace psctl {
namespace {

constexpr uint64_t kNoFeature = UINT16_MAX;

// One of Paddle's rules, and the bundled optimizer with the same state.
struct Rule {
  size_t StateWidth(size_t width) const { return width > 0 ? per_weight * width + per_row : 0; }
  bool holds_squares() const { return per_weight + per_row == 1; }

  const char* optimizer;
  const char* name;
  size_t per_weight;
  size_t per_row;
};
constexpr std::array<Rule, 6> kRules = {{{"sgd", "SparseNaiveSGDRule", 0, 0},
                                         {"ctr_adagrad", "SparseAdaGradSGDRule", 0, 1},
                                         {"ctr_adagrad_v2", "SparseAdaGradV2SGDRule", 0, 1},
                                         {"ctr_std_adagrad", "StdAdaGradSGDRule", 1, 0},
                                         {"adam", "SparseAdamSGDRule", 2, 2},
                                         {"shared_adam", "SparseSharedAdamSGDRule", 0, 4}}};

// The numbers in every line besides optimizer state and vector: slot, age, delta score, show, click
// and weight.
constexpr size_t kFixedNumbers = 6;

Result<Rule> RuleOf(const Optimizer& optimizer, const std::string& setting,
                    PaddleRow::Order order) {
  const std::string name = optimizer.choice().plugin->name();
  std::vector<std::string> choices;
  for (const Rule& rule : kRules) {
    if (order == PaddleRow::Order::kDouble && rule.StateWidth(2) > 1) continue;
    if (name == rule.optimizer) return rule;
    choices.push_back(fmt::format("{} for {}", rule.optimizer, rule.name));
  }
  return InvalidArgument("{} is {}, but an import needs the one that Paddle trained with: {}",
                         setting, Quote(name), Join(choices, ", "));
}

template <typename Number>
bool ParseAll(std::string_view text, Number* number) {
  const char* end = text.data() + text.size();
  const auto result = fast_float::from_chars(text.data(), end, *number);
  return result.ptr == end && result.ec != std::errc::invalid_argument;
}

}  // namespace

Result<PaddleRow> PaddleRow::For(const Job& job, size_t table, Order order) {
  using Kind = Columns::Kind;
  const TableSpec& spec = job.tables[table];
  PaddleRow row;
  row.order_ = order;
  row.setting_ = "tables." + spec.name;
  row.layout_.dim = spec.dim;
  PSCTL_ASSIGN(const Rule vector,
               RuleOf(spec.accessor->vector_optimizer(), row.setting_ + ".optimizer", order));
  PSCTL_ASSIGN(const Rule scalar, RuleOf(spec.accessor->scalar_optimizer(),
                                         row.setting_ + ".scalar_optimizer", order));
  for (size_t i = 0; i < job.slots.size(); ++i) {
    const std::optional<uint64_t> slot = ParseUnsigned(job.slots[i].name);
    if (slot && job.slots[i].table == table) row.features_.emplace(static_cast<double>(*slot), i);
  }

  const bool doubled = order == Order::kDouble;
  const auto state = [doubled](const char* name, const Rule& rule, size_t width) -> Columns {
    // CtrDoubleAccessor writes a sum of squares even for the rule that has none.
    if (doubled && width > 0 && rule.StateWidth(width) == 0) return {name, Kind::kIgnored, 1};
    return {name, rule.holds_squares() ? Kind::kNotNegative : Kind::kAny, rule.StateWidth(width)};
  };
  const Columns slot = {"feature", Kind::kSlot, 1};
  if (!doubled) row.Add(slot, PSCTL_FIELD_U16, false);
  row.Add({"unseen_days", Kind::kAge, 1}, PSCTL_FIELD_U16, false);
  row.Add({"delta_score", Kind::kAny, 1}, PSCTL_FIELD_F32, false);
  row.Add({"show", Kind::kNotNegative, 1}, PSCTL_FIELD_F64, false);
  row.Add({"click", Kind::kNotNegative, 1}, PSCTL_FIELD_F64, false);
  row.Add({"weight", Kind::kAny, 1}, PSCTL_FIELD_F32, false);
  row.Add(state("weight_state", scalar, 1), PSCTL_FIELD_F32, false);
  if (doubled) row.Add(slot, PSCTL_FIELD_U16, false);
  if (doubled) row.Add(state("vector_state", vector, spec.dim), PSCTL_FIELD_F32, true);
  row.Add({"vector", Kind::kAny, spec.dim}, PSCTL_FIELD_F32, true);
  if (!doubled) row.Add(state("vector_state", vector, spec.dim), PSCTL_FIELD_F32, true);
  row.head_.resize(row.layout_.head_bytes);
  row.tail_.resize(row.layout_.tail_bytes);
  return row;
}

void PaddleRow::Add(Columns columns, uint32_t type, bool in_tail) {
  (in_tail ? tail_numbers_ : head_numbers_) += columns.count;
  if (columns.kind != Columns::Kind::kIgnored) {
    size_t& bytes = in_tail ? layout_.tail_bytes : layout_.head_bytes;
    columns.field = {columns.name, type, in_tail ? uint32_t{PSCTL_FIELD_IN_TAIL} : 0, bytes,
                     columns.count};
    bytes += columns.field.bytes();
    layout_.fields.push_back(columns.field);
  }
  columns_.push_back(std::move(columns));
}

Result<psctl_rows> PaddleRow::Parse(std::string_view line) {
  words_.clear();
  for (line = Trim(line); !line.empty(); line = Trim(line.substr(words_.back().size()))) {
    const auto end =
        std::find_if(line.begin(), line.end(), [](char c) { return c == ' ' || c == '\t'; });
    words_.emplace_back(line.begin(), end);
  }
  const std::string_view first = words_.empty() ? "" : words_[0];
  const std::optional<uint64_t> key = ParseUnsigned(first);
  if (!key) return BadRow("{} is not a key, which is a whole number below 2^64", Quote(first));
  const size_t numbers = words_.size() - 1;
  if (numbers != head_numbers_ && numbers != head_numbers_ + tail_numbers_) {
    return WrongWidth(numbers);
  }
  size_t next = 1;
  for (const Columns& columns : columns_) {
    for (size_t i = 0; i < columns.count && next < words_.size(); ++i) {
      PSCTL_TRY(Store(columns, i, words_[next++]));
    }
  }
  key_ = *key;
  head_pointer_ = head_.data();
  tail_pointer_ = numbers > head_numbers_ ? tail_.data() : nullptr;
  return MakeRows(1, &key_, &head_pointer_, &tail_pointer_);
}

Status PaddleRow::Store(const Columns& columns, size_t i, std::string_view text) {
  using Kind = Columns::Kind;
  const auto fault = [&](const char* cause, const char* hint = "") {
    return BadRow("{} is {}, which is {}{}", columns.kind == Kind::kSlot ? "slot" : columns.name,
                  Quote(text), cause, hint);
  };
  const char* hint =
      "; if the columns are others, check the table's dim and optimizers, and --accessor";
  float single = 0;
  double number = 0;
  const bool is_single = columns.field.type == PSCTL_FIELD_F32;
  if (!(is_single ? ParseAll(text, &single) : ParseAll(text, &number))) {
    return fault("not a number");
  }
  if (is_single) number = single;
  if (!std::isfinite(number)) return fault("not finite");
  const bool whole = columns.kind == Kind::kAge || columns.kind == Kind::kSlot;
  if (whole && number != std::trunc(number)) return fault("not a whole number", hint);
  if ((columns.kind == Kind::kNotNegative || columns.kind == Kind::kAge) && number < 0) {
    return fault("negative", hint);
  }
  if (columns.kind == Kind::kIgnored) return {};
  FieldValue value = columns.kind == Kind::kAge ? std::min<double>(number, UINT16_MAX) : number;
  if (columns.kind == Kind::kSlot) {
    const auto feature = features_.find(number);
    value = feature != features_.end() ? feature->second : kNoFeature;
  }
  PSCTL_CHECK(
      WriteField(columns.field, (columns.field.in_tail() ? tail_ : head_).data(), i, value));
  return {};
}

// Returns the error for a line of the wrong length. It suggests optimizers and dims that would fit,
// assuming the same optimizer for the scalar and the vector.
Status PaddleRow::WrongWidth(size_t numbers) const {
  std::vector<std::string> fitting;
  for (const Rule& rule : kRules) {
    if (order_ == Order::kDouble && rule.StateWidth(2) != 1) continue;
    const size_t head = kFixedNumbers + rule.StateWidth(1);
    if (numbers == head) fitting.push_back(fmt::format("{} with any dim", rule.optimizer));
    const size_t fixed = head + rule.per_row;
    if (numbers > fixed && (numbers - fixed) % (1 + rule.per_weight) == 0) {
      fitting.push_back(
          fmt::format("{} with dim {}", rule.optimizer, (numbers - fixed) / (1 + rule.per_weight)));
    }
  }
  return BadRow(
      "{} numbers follow the key, but the dim and optimizers of {} need {}, or {} with a vector{}",
      numbers, setting_, head_numbers_, head_numbers_ + tail_numbers_,
      fitting.empty() ? "" : "; the line would fit " + Join(fitting, ", or "));
}

}  // namespace psctl
