#include "engine/features/rows.h"

#include <algorithm>

#include "engine/base/packing.h"

namespace psctl {
namespace {

template <typename T>
void Append(const std::vector<T>& from, size_t begin, size_t count, std::vector<T>* to) {
  to->insert(to->end(), from.data() + begin, from.data() + begin + count);
}

// The processor's own prefetching takes over in a longer range.
template <typename T>
[[gnu::always_inline]] inline void PrefetchValues(const std::vector<T>& values, size_t begin,
                                                  size_t count) {
  constexpr size_t kInLine = 64 / sizeof(T);
  if (count == 0) return;
  const size_t last = begin + std::min(count, 8 * kInLine) - 1;
  for (size_t i = begin; i < last; i += kInLine) __builtin_prefetch(&values[i]);
  __builtin_prefetch(&values[last]);
}

}  // namespace

void Rows::Clear() {
  count = 0;
  DropUnfinishedRow();
}

void Rows::ReserveLike(const Rows& other) {
  dense.reserve(other.dense.size());
  offsets.reserve(other.offsets.size());
  keys.reserve(other.keys.size() + other.keys.size() / 16);
  key_weights.reserve(weighted ? keys.capacity() : 0);
}

void Rows::DropUnfinishedRow() {
  dense.resize(count * dense_width);
  numbers.resize(std::min(numbers.size(), dense.size()));
  targets.resize(count * target_width);
  exact_targets.resize(count * exact_width);
  offsets.resize(count * slot_count + 1);
  keys.resize(offsets.back());
  key_weights.resize(weighted ? keys.size() : 0);
  text_offsets.resize(std::min(text_offsets.size(), count * text_width + 1));
  texts.resize(text_offsets.back());
}

void Rows::AddTargets(const Rows& from, size_t first, size_t rows) {
  Append(from.targets, first * target_width, rows * target_width, &targets);
  if (exact_width == 0) return;
  Append(from.exact_targets, first * exact_width, rows * exact_width, &exact_targets);
}

void Rows::AddRows(const Rows& from, size_t first, size_t rows) {
  Append(from.dense, first * dense_width, rows * dense_width, &dense);
  AddTargets(from, first, rows);
  const size_t begin = from.KeysBegin(first, 0);
  const auto shift = static_cast<uint32_t>(keys.size() - begin);
  const size_t key_count = from.KeysBegin(first + rows, 0) - begin;
  Append(from.keys, begin, key_count, &keys);
  if (weighted) Append(from.key_weights, begin, key_count, &key_weights);
  Append(from.offsets, first * slot_count + 1, rows * slot_count, &offsets);
  for (uint32_t& offset : std::span(offsets).last(rows * slot_count)) offset += shift;
  count += rows;
}

void Rows::PrefetchRow(size_t row) const {
  PrefetchValues(dense, row * dense_width, dense_width);
  PrefetchValues(targets, row * target_width, target_width);
  PrefetchValues(offsets, row * slot_count, slot_count + 1);
}

void Rows::PrefetchKeys(size_t row) const {
  PrefetchValues(keys, KeysBegin(row, 0), KeysBegin(row + 1, 0) - KeysBegin(row, 0));
}

void Rows::AddTexts(const Rows& from, size_t row) {
  for (size_t column = 0; column < text_width; ++column) {
    texts += from.Text(row, column);
    text_offsets.push_back(texts.size());
  }
}

void Rows::AddWholeRow(const Rows& from, size_t row) {
  AddTexts(from, row);
  AddRow(from, row);
}

void Rows::AddLabels(const Rows& from, size_t row) {
  AddTexts(from, row);
  AddTargets(from, row, 1);
  ++count;
}

void Rows::PackInto(std::string* out) const {
  Pack(out, count, dense, targets, exact_targets, keys, offsets, key_weights, texts, text_offsets);
}

Status Rows::UnpackFrom(std::string_view* in) {
  PSCTL_TRY(Unpack(in, &count, &dense, &targets, &exact_targets, &keys, &offsets, &key_weights,
                   &texts, &text_offsets));
  if (targets.size() == count * target_width && exact_targets.size() == count * exact_width &&
      text_offsets.size() == count * text_width + 1) {
    return {};
  }
  return Failed("another trainer's rows have other columns");
}

size_t Rows::bytes() const {
  return (dense.size() + targets.size() + key_weights.size()) * sizeof(float) +
         exact_targets.size() * sizeof(double) + keys.size() * sizeof(uint64_t) +
         offsets.size() * sizeof(uint32_t) + texts.size() +
         (text_offsets.size() - 1) * sizeof(size_t);
}

}  // namespace psctl
