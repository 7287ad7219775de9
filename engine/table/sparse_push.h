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

// A non-owning view of a push, with one record for each distinct key. psctl_push describes the
// arrays.
struct PushView {
  // Reads `count` records. The arrays are sent widest type first: keys, inputs, gradients,
  // features.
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

// A push that owns its records. Clear keeps the allocated memory.
class SparsePush {
 public:
  PushView view() const { return {keys_, features_, inputs_, gradients_}; }

  void Clear();

  // Appends records without merging them. The result may repeat keys, so it is valid only as an
  // input to Merge.
  void Append(const PushView& push);

  // Replaces the contents with the merge of `pushes`, combined in order so that the result is
  // reproducible. Keys that `owner` does not own are left out.
  void Merge(const RowLayout& layout, std::span<const PushView> pushes, Partition owner = {});

 private:
  std::vector<uint64_t> keys_;
  std::vector<uint32_t> features_;
  std::vector<double> inputs_;
  std::vector<float> gradients_;
  KeyNumbering numbering_;
};

}  // namespace psctl
