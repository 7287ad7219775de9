#include "engine/formats/column_features.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "engine/base/text.h"
#include "engine/features/cross_key.h"
#include "engine/features/list_cell.h"

namespace psctl {

ColumnFeatures::ColumnFeatures(RowFields& fields)
    : fields_(fields),
      job_(fields.builder().job()),
      cells_(job_.data),
      is_supported_(Supports(job_)),
      row_keys_(job_.slots.size()),
      row_offsets_(job_.slots.size()) {
  if (!is_supported_) return;
  targets_.resize(kTileRows * job_.targets.size());
  dense_.resize(kTileRows * job_.dense.size());
  keys_.resize(kTileRows * job_.slots.size());
  for (const std::string& text : job_.data.missing) {
    double number = 0;
    numbers_may_be_missing_ |= ParseNumber(text, job_.data.decimal.value_or('.'), &number);
  }
  const auto column = [&fields](const std::string& name) { return *fields.FindColumn(name); };
  const RowBuilder& builder = fields.builder();
  for (const Target& target : job_.targets) {
    if (builder.reads_targets()) uses_.push_back({column(target.column), &target});
  }
  target_count_ = uses_.size();
  for (const std::string& name : job_.texts) {
    if (builder.purpose() != Purpose::kScoring) text_columns_.push_back(column(name));
  }
  for (const DenseFeature& feature : job_.dense) {
    uses_.push_back({column(feature.column), nullptr, &feature});
  }
  for (const Slot& slot : job_.slots) {
    slots_.push_back({slot.sources.size(), Hash(slot.cross_space)});
    for (const IdSource& source : slot.sources) {
      const DenseFeature* binned =
          source.buckets == IdSource::Buckets::kFitted ? &job_.dense[source.dense] : nullptr;
      Use& use =
          uses_.emplace_back(Use{column(binned != nullptr ? binned->column : source.column),
                                 nullptr, binned, &source, Hash(source.id_space.value_or(""))});
      for (size_t bin = 0; binned != nullptr && bin < binned->bins; ++bin) {
        use.bin_keys.push_back(CellValues::BucketKey(static_cast<int64_t>(bin), use.seed));
      }
    }
  }
}

bool ColumnFeatures::Supports(const Job& job) const {
  const auto splits = [](const IdSource& source) { return !source.separator.empty(); };
  const auto has_lists = [&](const Slot& slot) {
    return slot.sequence || std::ranges::any_of(slot.sources, splits);
  };
  return job.data.IsTable() && fields_.builder().purpose() != Purpose::kProfiling &&
         !job.HasKeyWeights() && job.DenseWidth() == job.dense.size() &&
         job.slots.size() < RowBuilder::kMaxKeysPerRow &&
         std::ranges::none_of(job.slots, has_lists);
}

// The token is valid until the next call. Returns false if the item has no text.
bool ColumnFeatures::ReadCell(const Datum& item, size_t column, Token* token) {
  fields_.ClearTexts();
  if (!fields_.Write(column, item, &token->text).ok()) return false;
  token->text = Trim(token->text);
  return true;
}

// Gives NaN for a missing value. Returns false if the item is not plainly one number.
bool ColumnFeatures::ReadNumber(const Datum& item, size_t column, double* number) {
  // A whole number and a double are just what their text would be parsed as. A float's text is
  // shorter than that of the same double, so it is another number unless it is whole.
  double exact = NAN;
  if (const auto* whole = std::get_if<int64_t>(&item)) exact = static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&item)) exact = *real;
  if (const auto* real = std::get_if<float>(&item)) {
    if (std::abs(*real) < 0x1p24F && std::trunc(*real) == *real) exact = *real;
  }
  if (std::abs(exact) < 0x1p53 && !numbers_may_be_missing_) {
    *number = exact + 0.0;  // The text of a negative zero is "0".
    return true;
  }
  Token token;
  if (!ReadCell(item, column, &token) || ListCell::MayBe(token.text)) return false;
  *number = NAN;
  return cells_.IsMissing(token) || cells_.Number(token, number).ok();
}

ColumnFeatures::Value ColumnFeatures::ConvertTarget(const Datum& item, const Use& use) {
  Token token;
  double value = 0;
  if (!ReadCell(item, use.column, &token) || !cells_.TargetValue(token, *use.target, &value).ok()) {
    return {.unusual = 1};
  }
  return {std::bit_cast<uint64_t>(value)};
}

ColumnFeatures::Value ColumnFeatures::ConvertNumber(const Datum& item, const Use& use) {
  const DenseFeature& feature = *use.dense;
  double number = 0;
  if (feature.NeedsFit() || !ReadNumber(item, use.column, &number)) return {.unusual = 1};
  if (std::isnan(number)) return {};
  if (use.source != nullptr) return {use.bin_keys[feature.fits[0].Bin(number)], 1};
  auto value = static_cast<float>(number);
  if (!feature.fits.empty()) {
    value = feature.fits[0].Scale(number);
  } else if (feature.transform == DenseFeature::Transform::kLog1p) {
    value = CellValues::Log(number);
  }
  return {std::bit_cast<uint32_t>(value)};
}

ColumnFeatures::Value ColumnFeatures::ConvertId(const Datum& item, const Use& use) {
  Token token;
  if (!ReadCell(item, use.column, &token) || ListCell::MayBe(token.text)) return {.unusual = 1};
  if (cells_.IsMissing(token)) return {};
  Value value = {.has_key = 1};
  value.unusual = cells_.Key(token, *use.source, use.seed, &value.bits).ok() ? 0 : 1;
  return value;
}

void ColumnFeatures::Convert(std::span<const Datum> items, Use* use) {
  use->values.resize(items.size());
  Value* value = use->values.data();
  if (use->target != nullptr) {
    for (const Datum& item : items) *value++ = ConvertTarget(item, *use);
    return;
  }
  if (use->dense != nullptr) {
    for (const Datum& item : items) *value++ = ConvertNumber(item, *use);
    return;
  }
  const bool hashes_text = use->source->HoldsIds() && use->source->id_space;
  for (const Datum& item : items) {
    const auto* text = hashes_text ? std::get_if<std::string_view>(&item) : nullptr;
    const std::string_view id = text != nullptr ? Trim(*text) : "";
    if (!id.empty() && cells_.IsPlainId(id)) {
      *value++ = {Hash(id, use->seed), 1};
    } else {
      *value++ = text != nullptr && id.empty() ? Value() : ConvertId(item, *use);
    }
  }
}

void ColumnFeatures::SetBatch(std::span<const ColumnValues* const> columns, size_t count) {
  const auto is_list = [](const ColumnValues* values) { return !values->list_ends.empty(); };
  const bool usable = is_supported_ && std::ranges::none_of(columns, is_list);
  batch_rows_ = usable ? count : 0;
  tile_begin_ = tile_end_ = 0;
  columns_ = columns;
  if (in_order_.size() < count) {
    in_order_.resize(count);
    std::iota(in_order_.begin(), in_order_.end(), 0);
  }
  for (Use& use : uses_) {
    const ColumnValues& values = *columns[use.column];
    if (usable && !(use.is_current && values.repeats_items)) Convert(values.items, &use);
    use.is_current = usable;
    use.indexes = values.indexes.empty() ? in_order_.data() : values.indexes.data();
  }
}

// Calls visit(row, value), with the rows numbered from the start of the tile.
template <typename Visit>
void ColumnFeatures::ForEachInTile(const Use& use, Visit visit) {
  const Value* const values = use.values.data();
  const uint32_t* const indexes = use.indexes + tile_begin_;
  // Most of a dictionary is not in the cache, so fetch what the next tile needs.
  constexpr size_t kCachedValues = 256;
  const size_t next_end = std::min(tile_end_ + kTileRows, batch_rows_);
  for (size_t row = tile_end_; use.values.size() > kCachedValues && row < next_end; ++row) {
    __builtin_prefetch(&values[use.indexes[row]]);
  }
  for (size_t row = 0, count = tile_end_ - tile_begin_; row < count; ++row) {
    const Value value = values[indexes[row]];
    unusual_[row] |= value.unusual;
    visit(row, value);
  }
}

// Where a value goes does not depend on any other, so the cache misses in large dictionaries
// overlap.
void ColumnFeatures::FillTile(size_t first_row) {
  tile_begin_ = first_row;
  tile_end_ = std::min(first_row + kTileRows, batch_rows_);
  unusual_.fill(0);
  has_keys_.assign(RoundUp(slots_.size(), 64) / 64 * kTileRows, 0);
  const Use* use = uses_.data();
  for (size_t i = 0; i < target_count_; ++i) {
    ForEachInTile(*use++, [to = &targets_[i], width = target_count_](size_t row, Value value) {
      to[row * width] = std::bit_cast<double>(value.bits);
    });
  }
  for (size_t i = 0, width = job_.dense.size(); i < width; ++i) {
    ForEachInTile(*use++, [to = &dense_[i], width](size_t row, Value value) {
      to[row * width] = std::bit_cast<float>(static_cast<uint32_t>(value.bits));
    });
  }
  for (size_t slot = 0, width = slots_.size(); slot < width; ++slot) {
    uint64_t* const keys = &keys_[slot];
    uint64_t* const has_keys = &has_keys_[slot / 64 * kTileRows];
    const uint64_t bit = uint64_t{1} << slot % 64;
    ForEachInTile(*use++, [=](size_t row, Value value) {
      keys[row * width] = value.bits;
      has_keys[row] |= bit * value.has_key;
    });
    for (size_t source = 1; source < slots_[slot].count; ++source) {
      ForEachInTile(*use++, [&](size_t row, Value value) {
        uint64_t& key = keys[row * width];
        key = CrossKey(source == 1 ? CrossKey(slots_[slot].cross_seed, key) : key, value.bits);
        if (value.has_key == 0) has_keys[row] &= ~bit;
      });
    }
  }
}

bool ColumnFeatures::AddTexts(size_t row, Rows* rows) {
  for (const size_t column : text_columns_) {
    Token token;
    if (!ReadCell(columns_[column]->At(row), column, &token)) {
      rows->DropUnfinishedRow();
      return false;
    }
    if (!cells_.IsMissing(token)) rows->texts += cells_.WithoutZeroFraction(token.text);
    rows->text_offsets.push_back(rows->texts.size());
  }
  return true;
}

bool ColumnFeatures::Add(size_t row, Rows* rows) {
  if (batch_rows_ == 0) return false;
  if (row < tile_begin_ || row >= tile_end_) FillTile(row);
  const size_t in_tile = row - tile_begin_;
  if (unusual_[in_tile] != 0 || !AddTexts(row, rows)) return false;
  for (const double value :
       std::span(targets_).subspan(in_tile * rows->target_width, rows->target_width)) {
    rows->targets.push_back(static_cast<float>(value));
    if (rows->exact_width > 0) rows->exact_targets.push_back(value);
  }
  AppendAll(std::span(dense_).subspan(in_tile * rows->dense_width, rows->dense_width),
            &rows->dense);

  // A missing key is written too, and then overwritten, because a branch would be unpredictable.
  const size_t slots = slots_.size();
  const uint64_t* const keys = keys_.data() + in_tile * slots;
  uint64_t* const row_keys = row_keys_.data();
  uint32_t* const row_offsets = row_offsets_.data();
  const size_t keys_before = rows->keys.size();
  size_t count = 0;
  for (size_t first = 0; first < slots; first += 64) {
    uint64_t has_keys = has_keys_[first / 64 * kTileRows + in_tile];
    for (size_t slot = first; slot < std::min(first + 64, slots); ++slot, has_keys >>= 1) {
      row_keys[count] = keys[slot];
      count += has_keys & 1;
      row_offsets[slot] = static_cast<uint32_t>(keys_before + count);
    }
  }
  AppendAll(std::span(row_keys, count), &rows->keys);
  AppendAll(row_offsets_, &rows->offsets);
  ++rows->count;
  return true;
}

}  // namespace psctl
