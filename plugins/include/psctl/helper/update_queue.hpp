// Batches rows for an optimizer, so that one call updates many rows, without allocating. Not for
// direct use.
#pragma once

#include <psctl/plugin.h>

#include <array>
#include <cmath>
#include <stdexcept>

namespace psctl::plugin::internal {

// Each row's optimizer state must directly follow its weights in memory.
class UpdateQueue {
 public:
  static constexpr size_t kCapacity = 256;

  UpdateQueue(const psctl_bound_optimizer& optimizer, uint32_t width)
      : optimizer_(optimizer), width_(width) {}

  void Add(float* weights, const float* values, float show) {
    weights_[count_] = weights;
    states_[count_] = weights + width_;
    values_[count_] = values;
    shows_[count_++] = show;
  }

  void AddNew(float* weights) { new_states_[new_count_++] = weights + width_; }

  void InitNew() const {
    if (new_count_ == 0) return;
    optimizer_.functions->init(optimizer_.self, width_, new_count_, new_states_.data());
  }

  // Applies the queued values as gradients, through the optimizer.
  void Train(const psctl_step* step) const {
    if (count_ == 0) return;
    const psctl_update update = {
        sizeof(psctl_update), width_,         count_,         step,
        weights_.data(),      states_.data(), values_.data(), shows_.data()};
    if (const char* error = optimizer_.functions->update(optimizer_.self, &update)) {
      throw std::runtime_error(error);
    }
  }

  // Adds the queued values to the weights, without the optimizer.
  void AddDirectly() const {
    for (size_t i = 0; i < count_; ++i) {
      for (size_t j = 0; j < width_; ++j) weights_[i][j] += values_[i][j];
    }
  }

  // Leaves non-finite values unclipped, so that psctl detects the divergence and stops the job.
  void Clip(float bound) const {
    for (size_t i = 0; i < count_; ++i) {
      if (width_ > 1 && !AnyBeyond(weights_[i], bound)) continue;
      for (float* w = weights_[i]; w != weights_[i] + width_; ++w) {
        if (std::abs(*w) > bound && std::isfinite(*w)) *w = std::copysign(bound, *w);
      }
    }
  }

 private:
  // It has no early exit, so that the compiler vectorizes it.
  bool AnyBeyond(const float* weights, float bound) const {
    int beyond = 0;
    for (size_t j = 0; j < width_; ++j) beyond |= std::abs(weights[j]) > bound ? -1 : 0;
    return beyond != 0;
  }

  const psctl_bound_optimizer& optimizer_;
  const uint32_t width_;
  size_t count_ = 0;
  size_t new_count_ = 0;
  std::array<float*, kCapacity> weights_;
  std::array<float*, kCapacity> states_;
  std::array<const float*, kCapacity> values_;
  std::array<float, kCapacity> shows_;
  std::array<float*, kCapacity> new_states_;
};

}  // namespace psctl::plugin::internal
