#include "engine/features/row_builder.h"

#include <algorithm>
#include <cmath>

#include "engine/base/bytes.h"
#include "engine/base/hash.h"
#include "engine/base/text.h"
#include "engine/features/cross_key.h"
#include "engine/features/list_cell.h"
#include "engine/features/plain_cells.h"
#include "engine/features/row_sources.h"
#include "engine/features/sequence.h"

namespace psctl {
namespace {

using row_sources::Cells;
using row_sources::Fields;
using row_sources::Separator;
using row_sources::Tokens;

// For each use of a column: the keys to take in place of reading it, if any. It may be empty.
using KnownKeys = std::span<const std::optional<ColumnKeys>>;

KnownKeys KnownKeysOf(const SharedPart* shared) {
  return shared != nullptr ? KnownKeys(shared->known_keys) : KnownKeys();
}

Status TooManyKeys() {
  return BadRow("the row has more than the limit of {} ids", RowBuilder::kMaxKeysPerRow);
}

}  // namespace

// Builds one row.
template <typename Source>
class RowBuilder::Builder {
 public:
  Builder(const RowBuilder& plan, Source source, Rows* rows, KnownKeys known = {},
          std::span<char> decimal_marks = {})
      : plan_(plan),
        job_(plan.job_),
        values_(plan.values_),
        source_(source),
        rows_(*rows),
        known_(known),
        decimal_marks_(decimal_marks),
        key_limit_(rows->keys.size() + kMaxKeysPerRow) {}

  Status Run() {
    if (const Status status = AddAll(); !status.ok()) {
      rows_.DropUnfinishedRow();
      return AtLastColumn(status);
    }
    ++rows_.count;
    return {};
  }

  // In place of Run: reads only the column at `use`, which is that source of that slot.
  // REQUIRES: the rows are empty. They are left so.
  Result<ColumnKeys> ReadKeys(size_t use, size_t slot, size_t source) {
    use_ = use;
    const Slot& spec = job_.slots[slot];
    const Status status = spec.sequence ? AddItems(job_.sequences[*spec.sequence], slot)
                                        : AddKeys(spec.sources[source], plan_.seeds_[slot][source]);
    ColumnKeys keys = {std::exchange(rows_.keys, {}), std::exchange(rows_.key_weights, {})};
    if (!status.ok()) return AtLastColumn(status);
    return keys;
  }

 private:
  Status AtLastColumn(const Status& status) const {
    return status.At("column " + Quote(plan_.columns_[plan_.uses_[use_ - 1]]));
  }

  // If the keys of the next column are known, consumes it, adds them and returns true.
  bool AddKnownKeys() {
    if (known_.empty()) return false;
    const std::optional<ColumnKeys>& known = known_[use_];
    if (!known) return false;
    AppendAll(known->keys, &rows_.keys);
    AppendAll(known->weights, &rows_.key_weights);
    ++use_;
    return true;
  }

  Status AddAll() {
    for (const Target& target : job_.targets) {
      double value = 0;
      if (plan_.reads_targets()) {
        Token token;
        PSCTL_TRY(TakeOne(&token));
        PSCTL_TRY(values_.TargetValue(token, target, &value));
        if (target.kind != Target::Kind::kLabel) PSCTL_TRY(CheckDecimalMark(token));
      }
      rows_.targets.push_back(static_cast<float>(value));
      if (rows_.exact_width > 0) rows_.exact_targets.push_back(value);
    }
    for (size_t i = 0; plan_.purpose_ != Purpose::kScoring && i < job_.texts.size(); ++i) {
      PSCTL_TRY(AddText());
    }
    if (plan_.purpose_ != Purpose::kProfiling) rows_.numbers.clear();
    const size_t first_number = rows_.numbers.size();
    for (size_t i = TakeSmallNumbers(0); i < job_.dense.size(); i = TakeSmallNumbers(i + 1)) {
      PSCTL_TRY(AddDense(job_.dense[i]));
    }
    for (size_t slot = TakePlainIds(0); slot < plan_.first_bin_slot_;
         slot = TakePlainIds(slot + 1)) {
      if (const std::optional<size_t> sequence = job_.slots[slot].sequence) {
        PSCTL_TRY(AddList(job_.sequences[*sequence], slot));
        continue;
      }
      PSCTL_TRY(AddSlot(job_.slots[slot], plan_.seeds_[slot]));
      rows_.offsets.push_back(static_cast<uint32_t>(rows_.keys.size()));
    }
    if (plan_.first_bin_slot_ < job_.slots.size()) AddBins(&rows_.numbers[first_number]);
    return rows_.keys.size() <= key_limit_ ? Status() : TooManyKeys();
  }

  // `number` is NaN for a missing value. In formats like libsvm, an omitted value means 0.
  void AddNumber(const DenseFeature& feature, size_t position, double number) {
    if (std::isnan(number) && job_.data.HasValues()) number = 0;
    rows_.numbers.push_back(number);
    float& value = rows_.dense.emplace_back();
    if (std::isnan(number)) return;
    if (!feature.fits.empty()) {
      value = feature.fits[position].Scale(number);
      return;
    }
    PSCTL_CHECK(!feature.NeedsFit() || plan_.purpose_ == Purpose::kProfiling);
    value = feature.transform == DenseFeature::Transform::kLog1p ? CellValues::Log(number)
                                                                 : static_cast<float>(number);
  }

  // The next `count` columns, or as many as a fast path takes at once.
  CellRun NextCells(size_t count) const {
    if constexpr (std::is_same_v<Source, Cells>) {
      return {source_.cells.data(), source_.positions.data(), plan_.uses_.data() + use_,
              std::min(count, kMaxCellRun)};
    }
    return {};
  }

  // Adds the dense features from `first` on, while their cells are small numbers. Returns the first
  // that it has not added.
  size_t TakeSmallNumbers(size_t first) {
    for (CellRun run; (run = NextCells(plan_.number_runs_[first])).size > 0;) {
      std::array<uint32_t, kMaxCellRun> numbers;
      const size_t count = ReadSmallNumbers(values_, run, numbers.data());
      AddSmallNumbers(first, std::span(numbers).first(count));
      use_ += count;
      first += count;
      if (count < run.size) break;
    }
    return first;
  }

  void AddSmallNumbers(size_t first, std::span<const uint32_t> numbers) {
    const auto number_of = [](uint32_t small) {
      return small == CellValues::kSmallNumbers ? NAN : static_cast<double>(small);
    };
    if (job_.dense[first].transform != DenseFeature::Transform::kLog1p) {
      for (const uint32_t small : numbers) AddNumber(job_.dense[first++], 0, number_of(small));
      return;
    }
    std::array<float, kMaxCellRun> logs;
    for (size_t i = 0; i < numbers.size(); ++i) logs[i] = values_.SmallLog(numbers[i]);
    AppendAll(std::span(logs).first(numbers.size()), &rows_.dense);
    if (plan_.purpose_ != Purpose::kProfiling && plan_.first_bin_slot_ == job_.slots.size()) return;
    for (const uint32_t small : numbers) rows_.numbers.push_back(number_of(small));
  }

  void AddBins(const double* number) {
    for (size_t i = 0; i < job_.dense.size(); number += job_.dense[i++].width) {
      const DenseFeature& feature = job_.dense[i];
      if (feature.bins == 0) continue;
      if (!std::isnan(*number) && !feature.NeedsFit()) {
        rows_.keys.push_back(plan_.bin_keys_[i][feature.fits[0].Bin(*number)]);
        if (rows_.weighted) rows_.key_weights.push_back(1);
      }
      rows_.offsets.push_back(static_cast<uint32_t>(rows_.keys.size()));
    }
  }

  // Adds the slots from `slot` on, while their cells are plain ids. Returns the first slot that it
  // has not added.
  size_t TakePlainIds(size_t slot) {
    for (CellRun run; (run = NextCells(plan_.plain_runs_[slot])).size > 0;) {
      const size_t count = AddPlainIds(values_, run, &plan_.first_seeds_[slot], &rows_);
      use_ += count;
      slot += count;
      if (count < run.size) break;
    }
    return slot;
  }

  // If the next column is a list of plain ids, consumes it, adds their keys and returns true.
  bool TakePlainList(const IdSource& source, uint64_t seed, std::string_view padding = "") {
    if (source.separator.size() != 1 || !source.id_space || !source.HoldsIds() || rows_.weighted ||
        !job_.data.IsTable()) {
      return false;
    }
    const std::string_view cell = NextCell();
    if (ListCell::MayBe(cell) || values_.IsMissing(cell)) return false;
    const size_t before = rows_.keys.size();
    if (!AddPlainList(values_, cell, source.separator[0], seed, padding, &rows_.keys) ||
        rows_.keys.size() > key_limit_) {
      rows_.keys.resize(before);
      return false;
    }
    ++use_;
    return true;
  }

  // Consumes the next entry of uses_, and visits that column's values.
  template <typename Visit>
  Status Take(Separator separator, Visit visit) {
    return source_.ForEach(plan_.uses_[use_++], separator, values_, visit);
  }

  Status TakeOne(Token* one) {
    size_t count = 0;
    return Take(std::nullopt, [&](const Token& token) {
      *one = token;
      return ++count == 1 ? Status() : BadRow("expected one value, but found several");
    });
  }

  // Rejects a column that mixes "." and ",", since one of them must be a thousands separator.
  Status CheckDecimalMark(const Token& token) {
    const size_t at = decimal_marks_.empty() ? kNowhere : token.text.find_first_of(".,");
    if (at == kNowhere || ListCell::MayBe(SourceText())) return {};
    char& mark = decimal_marks_[plan_.uses_[use_ - 1]];
    if (mark == 0) mark = token.text[at];
    if (mark == token.text[at]) return {};
    return BadData(
        "{} is ambiguous, since an earlier number here has \"{}\" as its mark; save the file "
        "without marks between thousands, and set data.decimal",
        Quote(token.text), mark);
  }

  // Returns the whole cell of the column last consumed, or "" if the source is not Cells.
  std::string_view SourceText() const {
    if constexpr (std::is_same_v<Source, Cells>) return source_.At(plan_.uses_[use_ - 1]);
    return {};
  }

  // If the next text column is a list in a table format, stores it as a JSON list and returns true.
  bool AddListText() {
    if constexpr (std::is_same_v<Source, Fields>) {
      const Field& field = source_.fields[plan_.uses_[use_]];
      if (field.is_cell || !job_.data.IsTable()) return false;
      std::vector<std::string> items;
      for (const Token& token : field.tokens) items.push_back(JsonString(token.text));
      rows_.texts += "[" + Join(items, ", ") + "]";
      rows_.text_offsets.push_back(rows_.texts.size());
      ++use_;
      return true;
    }
    return false;
  }

  Status AddText() {
    if (AddListText()) return {};
    const size_t begin = rows_.texts.size();
    PSCTL_TRY(Take(std::nullopt, [&](const Token& token) {
      if (rows_.texts.size() > begin) rows_.texts += ' ';
      if (!values_.IsMissing(token)) rows_.texts += values_.WithoutZeroFraction(token.text);
      if (token.value.value_or(1) != 1) rows_.texts += fmt::format(":{}", *token.value);
      return Status();
    }));
    rows_.text_offsets.push_back(rows_.texts.size());
    return {};
  }

  Status AddDense(const DenseFeature& feature) {
    // The feature belongs to the other part of a ranking request. Unlike a missing value, it gives
    // zeros and no bin in every format.
    if (AddKnownKeys()) {
      rows_.numbers.insert(rows_.numbers.end(), feature.width, NAN);
      rows_.dense.insert(rows_.dense.end(), feature.width, 0);
      return {};
    }
    size_t count = 0;
    PSCTL_TRY(Take(feature.separator, [&](const Token& token) {
      if (++count > feature.width) return Status();
      double number = NAN;
      if (!values_.IsMissing(token)) {
        PSCTL_TRY(values_.Number(token, &number));
        PSCTL_TRY(CheckDecimalMark(token));
      }
      AddNumber(feature, count - 1, number);
      return Status();
    }));
    for (size_t i = 0; count == 0 && i < feature.width; ++i) AddNumber(feature, i, NAN);
    if (count == 0 || count == feature.width) return {};
    return BadRow("it has {} numbers, but the feature's width is {}", count, feature.width);
  }

  bool IsDropped(const Token& token, const IdSource& source) const {
    if (!source.HoldsIds()) return false;
    // Vowpal Wabbit drops a feature of weight 0, so it must not count as a show.
    if (job_.data.format == DataSpec::Format::kVw) return token.value == 0 && job_.data.canonical;
    // Paddle's files fill an empty slot with this id.
    return job_.data.IsPaddle() && token.text == "0";
  }

  Status AddKey(Token token, const IdSource& source, uint64_t seed) {
    if (IsDropped(token, source)) return {};
    double weight = source.HoldsIds() ? token.value.value_or(1) : 1;
    const size_t cut = source.weight_separator.empty() ? std::string_view::npos
                                                       : token.text.rfind(source.weight_separator);
    if (cut != std::string_view::npos) {
      const Token number = {Trim(token.text.substr(cut + source.weight_separator.size())), {}};
      if (job_.data.canonical && IsNan(number.text)) return {};
      PSCTL_TRY(values_.Number(number, &weight));
      token.text = Trim(token.text.substr(0, cut));
    }
    if (values_.IsMissing(token)) return {};
    if (source.buckets != IdSource::Buckets::kNone) PSCTL_TRY(CheckDecimalMark(token));
    if (rows_.keys.size() >= key_limit_) return TooManyKeys();
    if (rows_.weighted) rows_.key_weights.push_back(static_cast<float>(weight));
    return values_.Key(token, source, seed, &rows_.keys.emplace_back());
  }

  Status AddKeys(const IdSource& source, uint64_t seed) {
    if (AddKnownKeys() || TakePlainList(source, seed)) return {};
    return Take(source.separator, [&](const Token& token) { return AddKey(token, source, seed); });
  }

  Status AddItem(const Token& token, const Sequence& sequence, size_t slot) {
    const IdSource& source = job_.slots[slot].sources[0];
    uint64_t& key = rows_.keys.emplace_back(plan_.gap_keys_[slot]);
    if (IsDropped(token, source) || values_.IsMissing(token)) return {};
    if (sequence.padding && values_.WithoutZeroFraction(token.text) == *sequence.padding) return {};
    if (source.buckets != IdSource::Buckets::kNone) PSCTL_TRY(CheckDecimalMark(token));
    return values_.Key(token, source, plan_.seeds_[slot][0], &key);
  }

  Status AddItems(const Sequence& sequence, size_t slot) {
    if (AddKnownKeys()) return {};
    const IdSource& source = job_.slots[slot].sources[0];
    if (TakePlainList(source, plan_.first_seeds_[slot], sequence.padding.value_or(""))) return {};
    const std::string_view cell = source.separator.empty() ? NextCell() : "";
    return Take(source.separator, [&](const Token& token) {
      // The whole history would silently become one id.
      const size_t at = token.text == cell ? cell.find_first_of("|^,; \t") : kNowhere;
      if (at != kNowhere) {
        return BadData(
            "{} looks like a list; write it as one, in brackets, or give the feature a "
            "separator, such as {}",
            Quote(cell), Quote(cell.substr(at, 1)));
      }
      return AddItem(token, sequence, slot);
    });
  }

  // Adds one list of a sequence, and aligns the lists after the last. Only the items that are kept
  // count towards the row's limit.
  Status AddList(const Sequence& sequence, size_t slot) {
    PSCTL_TRY(AddItems(sequence, slot));
    rows_.offsets.push_back(static_cast<uint32_t>(rows_.keys.size()));
    if (slot + 1 < sequence.first_slot + sequence.lists) return {};
    return AlignSequence(job_, sequence,
                         std::span(plan_.gap_keys_).subspan(sequence.first_slot, sequence.lists),
                         &rows_);
  }

  // Returns the text of the next column, or "" if its values are already apart.
  std::string_view NextCell() const {
    if constexpr (std::is_same_v<Source, Cells>) return source_.At(plan_.uses_[use_]);
    if constexpr (std::is_same_v<Source, Fields>) {
      const Field& field = source_.fields[plan_.uses_[use_]];
      if (field.is_cell) return field.tokens[0].text;
    }
    return {};
  }

  // A cross is built in place at the end of the row's keys. For each further column, its keys are
  // appended after the partial cross, then all their pairwise combinations, and then both inputs
  // are erased.
  Status AddSlot(const Slot& slot, const std::vector<uint64_t>& seeds) {
    const size_t begin = rows_.keys.size();
    PSCTL_TRY(AddKeys(slot.sources[0], seeds[0]));
    if (slot.sources.size() == 1) return {};
    std::vector<uint64_t>& keys = rows_.keys;
    std::vector<float>& weights = rows_.key_weights;
    for (size_t i = begin; i < keys.size(); ++i) keys[i] = CrossKey(seeds.back(), keys[i]);
    for (size_t source = 1; source < slot.sources.size(); ++source) {
      const size_t middle = keys.size();
      PSCTL_TRY(AddKeys(slot.sources[source], seeds[source]));
      const size_t end = keys.size();
      if (begin + (middle - begin) * (end - middle) > key_limit_) return TooManyKeys();
      for (size_t i = begin; i < middle; ++i) {
        for (size_t j = middle; j < end; ++j) {
          keys.push_back(CrossKey(keys[i], keys[j]));
          if (!rows_.weighted) continue;
          weights.push_back(weights[i] * weights[j]);
          if (std::abs(weights.back()) > CellValues::kMaxMagnitude) {
            return BadRow("a cross's weight is too large");
          }
        }
      }
      keys.erase(keys.begin() + begin, keys.begin() + end);
      if (rows_.weighted) weights.erase(weights.begin() + begin, weights.begin() + end);
    }
    return {};
  }

  const RowBuilder& plan_;
  const Job& job_;
  const CellValues& values_;
  const Source source_;
  Rows& rows_;
  const KnownKeys known_;
  const std::span<char> decimal_marks_;
  const size_t key_limit_;
  size_t use_ = 0;
};

Status RowBuilder::Add(std::span<const std::string_view> cells, std::span<const size_t> positions,
                       Rows* rows, std::span<char> decimal_marks, const SharedPart* shared) const {
  return Builder<Cells>(*this, {cells, positions}, rows, KnownKeysOf(shared), decimal_marks).Run();
}

Status RowBuilder::Add(std::span<const std::vector<Token>> tokens, Rows* rows) const {
  return Builder<Tokens>(*this, {tokens}, rows).Run();
}

Status RowBuilder::Add(std::span<const Field> fields, Rows* rows, const SharedPart* shared) const {
  return Builder<Fields>(*this, {fields}, rows, KnownKeysOf(shared)).Run();
}

Status RowBuilder::Share(std::span<const Field> fields, SharedPart* shared) const {
  PSCTL_CHECK(purpose_ == Purpose::kScoring);
  shared->features = FindSharedFeatures(shared->columns);
  shared->row.Clear();
  shared->ids = 0;
  shared->known_keys.assign(uses_.size(), std::nullopt);
  // Each use is left out either of the candidates' rows or of the shared row.
  std::vector<std::optional<ColumnKeys>> left_out(uses_.size());
  size_t use = 0;
  for (size_t i = 0; i < job_.dense.size(); ++i, ++use) {
    (shared->features[job_.slots.size() + i] ? shared->known_keys : left_out)[use].emplace();
  }
  for (size_t slot = 0; slot < first_bin_slot_; ++slot) {
    double combinations = 0;
    for (size_t source = 0; source < job_.slots[slot].sources.size(); ++source, ++use) {
      (shared->features[slot] ? shared->known_keys : left_out)[use].emplace();
      if (shared->features[slot] || !shared->columns[uses_[use]]) continue;
      Builder<Fields> builder(*this, {fields}, &shared->row);
      PSCTL_ASSIGN(ColumnKeys known, builder.ReadKeys(use, slot, source));
      if (!known.keys.empty()) {
        combinations = std::max(combinations, 1.0) * static_cast<double>(known.keys.size());
      }
      shared->known_keys[use] = std::move(known);
    }
    shared->ids += combinations;
  }
  PSCTL_TRY(Builder<Fields>(*this, {fields}, &shared->row, left_out).Run());
  shared->ids += static_cast<double>(shared->row.keys.size());
  return {};
}

}  // namespace psctl
