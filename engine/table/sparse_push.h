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

// Merges the pushes that several workers have made to one table in a synchronous step. It copies
// nothing if only one of them has keys.
class PushMerger {
 public:
  // Adds the next worker's push, whose arrays must stay valid while the merged push is in use.
  void Add(const PushView& push) {
    if (!push.keys.empty()) pushes_.push_back(push);
  }

  // Returns the merge of the pushes that were added since the last call, taken in that order. It is
  // valid until the next call.
  PushView Finish(const RowLayout& layout);

 private:
  std::vector<PushView> pushes_;
  SparsePush merged_;
};

}  // namespace psctl
