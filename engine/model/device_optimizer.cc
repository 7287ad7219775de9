#include "engine/model/device_optimizer.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace psctl {

std::unique_ptr<DeviceOptimizer> DeviceOptimizer::New(const Job& job, size_t phase,
                                                      size_t weight_count, Device& device) {
  struct Form {
    std::string_view plugin;
    Rule rule;
    size_t moments;
    size_t counters;
  };
  constexpr std::array kForms = {Form{"sgd", Rule::kSgd, 0, 0}, Form{"adam", Rule::kAdam, 2, 2},
                                 Form{"adam_d2sum", Rule::kAdamD2Sum, 2, 1}};
  // The job has a path here for a plugin that is not bundled.
  const std::string_view plugin =
      std::next(job.resolved.Find("phases")->items.begin(), static_cast<ptrdiff_t>(phase))
          ->Find("optimizer")
          ->Find("plugin")
          ->text;
  const auto form = std::ranges::find(kForms, plugin, &Form::plugin);
  if (form == kForms.end()) return nullptr;
  std::unique_ptr<DeviceOptimizer> optimizer(
      new DeviceOptimizer(form->rule, job.phases[phase].optimizer->choice(), weight_count, device));
  for (size_t i = 0; i < form->moments; ++i) optimizer->moments_.emplace_back(device);
  optimizer->counters_.resize(form->counters);
  return optimizer;
}

double DeviceOptimizer::Setting(std::string_view name) const {
  const std::vector<psctl_setting>& settings = choice_.plugin->settings();
  return choice_.numbers.at(std::ranges::find(settings, name, &psctl_setting::name) -
                            settings.begin());
}

// Waiting after each copy lets all of them use one pinned buffer.
Status DeviceOptimizer::Upload(const OptimizerState& state) {
  counters_ = state.counters;
  for (size_t i = 0; i < moments_.size(); ++i) {
    moments_[i].Upload(state.moments[i]);
    PSCTL_TRY(device_.Wait());
  }
  return {};
}

Status DeviceOptimizer::Download(OptimizerState* state) {
  state->counters = counters_;
  for (size_t i = 0; i < moments_.size(); ++i) {
    device_.Download(moments_[i].data(), weight_count_ * sizeof(float), state->moments[i].data());
    PSCTL_TRY(device_.Wait());
  }
  return {};
}

void DeviceOptimizer::Update(float* weights, const float* sums, size_t examples,
                             double rate_scale) {
  const auto setting = [this](std::string_view name) { return static_cast<float>(Setting(name)); };
  const auto rate = static_cast<float>(Setting("learning_rate") * rate_scale);
  const float share = 1 / static_cast<float>(examples);
  const kernel::Grid grid = {1, weight_count_};
  if (rule_ == Rule::kSgd) {
    return device_.Launch(grid, kernel::ScaleAndAdd{1, weights, -rate * share, sums});
  }
  const kernel::Moments of = {weights, moments_[0].data(), moments_[1].data(), sums, share};
  if (rule_ == Rule::kAdam) {
    // The counters are beta1^t and beta2^t, for the next step t.
    const kernel::AdamStep step = {of, rate * std::sqrt(1 - counters_[1]) / (1 - counters_[0]),
                                   setting("beta1"), setting("beta2"), setting("epsilon")};
    counters_[0] *= step.beta1;
    counters_[1] *= step.beta2;
    return device_.Launch(grid, step);
  }
  const float decay = setting("ada_decay_rate");
  counters_[0] = decay * counters_[0] + 1;
  device_.Launch(grid, kernel::AdamD2SumStep{of, rate, setting("mom_decay_rate"), decay,
                                             setting("epsilon"), counters_[0]});
}

}  // namespace psctl
