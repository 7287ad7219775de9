#pragma once

#include <memory>

#include "engine/plugin/plugin.h"

namespace psctl {

// An optimizer plugin with its settings. Immutable, so threads share it.
class Optimizer {
 public:
  static Result<std::shared_ptr<const Optimizer>> Create(PluginChoice choice);

  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  ~Optimizer();

  const PluginChoice& choice() const { return choice_; }
  const psctl_bound_optimizer& bound() const { return bound_; }

  size_t StateWidth(size_t width) const;

  // These two work on one row. Accessors call the plugin directly, through bound().
  // REQUIRES: `state` is StateWidth(width) floats, zeroed before Init.
  void Init(size_t width, float* state) const;
  Status Update(const psctl_step& step, size_t width, float* weights, float* state,
                const float* gradient, float show = 1) const;

 private:
  Optimizer(PluginChoice choice, void* self);

  const PluginChoice choice_;
  void* const self_;
  const psctl_bound_optimizer bound_;
};

}  // namespace psctl
