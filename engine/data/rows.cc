#include "engine/data/rows.h"

namespace psctl {
namespace {

template <typename T>
void Append(const std::vector<T>& from, size_t begin, size_t count, std::vector<T>* to) {
  to->insert(to->end(), from.data() + begin, from.data() + begin + count);
}

}  // namespace

void Rows::Clear() {
  count = 0;
  dense.clear();
  targets.clear();
  keys.clear();
  offsets.resize(1);
}

void Rows::AddRow(const Rows& from, size_t row) {
  Append(from.dense, row * dense_width, dense_width, &dense);
  Append(from.targets, row * target_width, target_width, &targets);
  const size_t begin = from.KeysBegin(row, 0);
  const auto shift = static_cast<uint32_t>(keys.size() - begin);
  Append(from.keys, begin, from.KeysBegin(row + 1, 0) - begin, &keys);
  Append(from.offsets, row * slot_count + 1, slot_count, &offsets);
  for (uint32_t& offset : std::span(offsets).last(slot_count)) offset += shift;
  ++count;
}

size_t Rows::bytes() const {
  return (dense.size() + targets.size()) * sizeof(float) + keys.size() * sizeof(uint64_t) +
         offsets.size() * sizeof(uint32_t);
}

}  // namespace psctl
