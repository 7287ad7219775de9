#pragma once

#include "engine/batch/step.h"

namespace psctl {

// All that a worker knows of where its weights live. For one thread at a time.
//
// Each step is Request, Await and, in training, Push. The next step's Request may come before this
// one's Push. A step must stay in place, unchanged, from Request to Await. Unless workers are in
// step, it must also from Push until the next call returns. After a failure, only the destructor
// may be called.
class Parameters {
 public:
  virtual ~Parameters() = default;

  // Starts to fetch the rows of a step's keys. REQUIRES: Step::NumberKeys has been called.
  virtual Status Request(Step* step) = 0;

  // Returns once the rows of all requested steps are in place. If `dense` is not null, it gets the
  // present values of the phase's net, or stays as it is while train.push_every holds pushes back.
  // REQUIRES: it has their sizes.
  virtual Status Await(size_t phase, DenseValues* dense) = 0;

  // Hands over what the phase trains, and ends the step. Workers in step all call this for
  // every step, also with an empty batch, and it returns once the step has been applied.
  // `gradients` are summed over the batch's examples.
  virtual Status Push(size_t phase, const Step& step, const DenseValues& gradients) = 0;

  // Ends a phase run, and returns once all pushes have been applied. Every worker calls it for
  // every phase run.
  virtual Status Flush() = 0;
};

}  // namespace psctl
