#pragma once

#include <memory>

#include "engine/batch/net_store.h"
#include "engine/device/device.h"

namespace psctl {

// The device form of a bundled optimizer, with its state for one net. It gives what the plugin
// gives, within rounding. Not thread-safe.
class DeviceOptimizer {
 public:
  // Returns null if the phase's optimizer has no device form. A user's plugin never has one,
  // whatever its name. `job` and `device` must outlive the result.
  static std::unique_ptr<DeviceOptimizer> New(const Job& job, size_t phase, size_t weight_count,
                                              Device& device);

  // Returns zeros of the state's sizes.
  OptimizerState NewState() const { return {weight_count_, moments_.size(), counters_.size()}; }

  Status Upload(const OptimizerState& state);
  Status Download(OptimizerState* state);

  // Queues one step along the mean gradient. `sums` add up the gradients of `examples` examples.
  // Both arrays are on the device. REQUIRES: the state has been uploaded, and examples > 0.
  void Update(float* weights, const float* sums, size_t examples, double rate_scale);

 private:
  enum class Rule { kSgd, kAdam, kAdamD2Sum };

  DeviceOptimizer(Rule rule, const PluginChoice& choice, size_t weight_count, Device& device)
      : rule_(rule), choice_(choice), weight_count_(weight_count), device_(device) {}

  double Setting(std::string_view name) const;

  const Rule rule_;
  const PluginChoice& choice_;
  const size_t weight_count_;
  Device& device_;
  std::vector<DeviceArray<float>> moments_;
  std::vector<float> counters_;
};

}  // namespace psctl
