#pragma once

#include "engine/plugin/row_penalty.h"
#include "engine/table/sparse_table.h"

namespace psctl {

// An L2 penalty on every row of a table in every step, at a cost that follows the rows that a step
// touches and not the size of the table.
//
// The shards take turns. A shard with a period of P steps has one turn in each P steps, and its
// rows then get the gradient of P steps' penalty at once. The period grows with the shard, so that
// on average a step visits no more rows than its examples have ids. The gradient goes through the
// table's optimizers, so the weights settle where they would with the penalty in every step.
//
// Turns depend only on the step and on the shard's number and size. So there is nothing to save in
// a checkpoint, and it does not matter which server holds a shard. For one thread at a time.
class WeightDecay {
 public:
  // Each example adds `strength` / 2 times the sum of the squares of all weights to the loss, and
  // has about `ids_per_example` ids in the table. `penalty` must be for the accessor of `table`,
  // which must outlive this.
  WeightDecay(SparseTable& table, RowPenalty penalty, double strength, size_t ids_per_example);

  // Applies the penalty of a step of `examples` examples to the shards whose turn it is.
  Status Apply(const psctl_step& step, size_t examples);

 private:
  SparseTable& table_;
  RowPenalty penalty_;
  const double strength_;
  const size_t ids_per_example_;
};

}  // namespace psctl
