#pragma once

#include <cmath>

#include "engine/model/step.h"

namespace psctl {

// One slot of a step's batch, with the share that each of its keys has in the pooled value.
class SlotView {
 public:
  SlotView(const Job& job, const Step& step, size_t slot)
      : offsets_(step.batch.offsets.data() + slot),
        slots_(job.slots.size()),
        numbers_(step.key_numbers.data()),
        weights_(step.batch.weighted ? step.batch.key_weights.data() : nullptr),
        mean_(job.slots[slot].pooling == Slot::Pooling::kMean) {}

  SlotView Unweighted() const {
    SlotView view = *this;
    view.weights_ = nullptr;
    return view;
  }

  // Calls visit(the key's record in its table's part, its factor) for each key of a row. A mean
  // divides by the sum of the weights' sizes.
  template <typename Visit>
  [[gnu::always_inline]] void ForEachKey(size_t row, Visit visit) const {
    const size_t begin = offsets_[row * slots_];
    const size_t end = offsets_[row * slots_ + 1];
    float scale = 1;
    if (mean_) {
      float total = 0;
      for (size_t i = begin; i < end; ++i) total += weights_ != nullptr ? std::abs(weights_[i]) : 1;
      scale = total > 1e-30F ? 1 / total : 0;
    }
    for (size_t i = begin; i < end; ++i) {
      visit(numbers_[i], weights_ != nullptr ? scale * weights_[i] : scale);
    }
  }

 private:
  const uint32_t* offsets_;
  size_t slots_;
  const uint32_t* numbers_;
  const float* weights_;
  bool mean_;
};

}  // namespace psctl
