#include "engine/table/weight_decay.h"

#include <algorithm>
#include <bit>

#include "engine/table/sharding.h"

namespace psctl {

WeightDecay::WeightDecay(SparseTable& table, RowPenalty penalty, double strength,
                         size_t ids_per_example)
    : table_(table),
      penalty_(std::move(penalty)),
      strength_(strength),
      ids_per_example_(std::max<size_t>(ids_per_example, 1)) {}

Status WeightDecay::Apply(const psctl_step& step, size_t examples) {
  if (examples == 0) return {};
  const double ids_per_shard =
      static_cast<double>(examples) * static_cast<double>(ids_per_example_) / kShards;
  const double steps_per_row = 1 / ids_per_shard;
  std::array<uint64_t, kShards> sizes;
  PSCTL_TRY(table_.CountShards(sizes));
  for (size_t shard = 0; shard < kShards; ++shard) {
    const uint64_t rows = sizes[shard];
    if (rows == 0) continue;
    // The period is the next power of two, so that it seldom changes as the shard grows.
    const auto steps = static_cast<uint64_t>(static_cast<double>(rows) * steps_per_row);
    const int period_bits = static_cast<int>(std::bit_width(steps));
    const uint64_t period = uint64_t{1} << period_bits;
    // The turn has a new place in each period. A fixed place could always fall at the end of a
    // pass, where the rates are low, or in a phase that does not train the table.
    const uint64_t place = Mix((step.number >> period_bits) * kShards + shard);
    if (((step.number ^ place) & (period - 1)) != 0) continue;
    const auto factor =
        static_cast<float>(strength_ * static_cast<double>(examples) * static_cast<double>(period));
    PSCTL_TRY(table_.VisitShard(shard, SparseTable::Access::kWrite, [&](const psctl_rows& group) {
      return penalty_.Apply(group, factor, step);
    }));
  }
  return {};
}

}  // namespace psctl
