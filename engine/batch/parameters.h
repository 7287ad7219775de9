#pragma once

#include "engine/batch/step.h"

namespace psctl {

// A worker's only interface to the weights, wherever they are stored. Not thread-safe.
//
// Each step calls Request, Await and, in training, Push. Request for step N+1 may come before Push
// for step N. A Step must not be moved or changed between Request and Await. Except in sync and
// collective mode, the same holds from Push until the next call returns. After a failure, only the
// destructor may be called.
class Parameters {
 public:
  virtual ~Parameters() = default;

  // Starts to fetch the rows of a step's keys. REQUIRES: Step::NumberKeys has been called.
  virtual Status Request(Step* step) = 0;

  // Says that a later step will request these keys of a table on disk. It does not wait.
  virtual void Prefetch(size_t table, std::span<const uint64_t> keys) = 0;

  // Blocks until the rows of all requested steps have arrived. If `dense` is not null, it receives
  // the current values of the phase's net, or is left unchanged while train.push_every delays
  // pushes. REQUIRES: `dense` already has the net's sizes.
  virtual Status Await(size_t phase, DenseValues* dense) = 0;

  // Pushes the gradients of whatever the phase trains, and ends the step. In sync and collective
  // mode, every worker calls this for every step, even with an empty batch, and it returns once the
  // step has been applied. `gradients` are summed over the batch's examples. They are empty if the
  // worker updates the net itself, and the stored net then stays as it is.
  virtual Status Push(size_t phase, const Step& step, const DenseValues& gradients) = 0;

  // Ends a phase run, and returns once all pushes have been applied. Every worker calls it for
  // every phase run.
  virtual Status Flush() = 0;
};

}  // namespace psctl
