// What a step sends to a sparse table.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/bytes.h"
#include "engine/base/key_numbering.h"
#include "engine/plugin/row_layout.h"
#include "engine/table/sharding.h"

namespace psctl {

// One record for each of some distinct keys. psctl_push describes the arrays.
struct PushView {
  // The arrays travel widest first: keys, inputs, gradients, features.
  static PushView Take(const RowLayout& layout, size_t count, ArrayReader* arrays);
  static size_t RecordBytes(const RowLayout& layout);

  PushView Record(const RowLayout& layout, size_t i) const {
    return {keys.subspan(i, 1), features.subspan(i, 1),
            inputs.subspan(i * layout.inputs.size(), layout.inputs.size()),
            gradients.subspan(i * layout.weight_width(), layout.weight_width())};
  }

  std::span<const uint64_t> keys;
  std::span<const uint32_t> features;
  std::span<const double> inputs;
  std::span<const float> gradients;
};

inline double MergeInput(uint32_t merge, double a, double b) {
  if (merge == PSCTL_MERGE_SUM) return a + b;
  return merge == PSCTL_MERGE_MIN ? std::min(a, b) : std::max(a, b);
}

// Records that it owns. It keeps its memory when cleared.
class SparsePush {
 public:
  PushView view() const { return {keys_, features_, inputs_, gradients_}; }

  void Clear();

  // Keys may then repeat, which only Merge allows.
  void Append(const PushView& push);

  // Becomes the merge of `pushes`, taken in order, so that the result is reproducible. It leaves
  // out the keys that `owner` does not own.
  void Merge(const RowLayout& layout, std::span<const PushView> pushes, Partition owner = {});

 private:
  std::vector<uint64_t> keys_;
  std::vector<uint32_t> features_;
  std::vector<double> inputs_;
  std::vector<float> gradients_;
  KeyNumbering numbering_;
};

}  // namespace psctl
