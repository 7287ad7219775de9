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

  // As an accessor gets it: with every function, and with messages that name this plugin.
  const psctl_bound_optimizer& bound() const { return bound_; }

  uint32_t StateWidth(size_t width) const;

  // These two work on one row.
  // REQUIRES: `state` is StateWidth(width) floats, zeroed before Init.
  void Init(size_t width, float* state) const;
  Status Update(const psctl_step& step, size_t width, float* weights, float* state,
                const float* gradient, float show = 1) const;

  // The same for many.
  void InitAll(uint32_t width, size_t count, float* const* states) const;
  Status UpdateAll(const psctl_update& update) const;

 private:
  Optimizer(PluginChoice choice, void* self);
  const psctl_optimizer& functions() const { return choice_.plugin->optimizer(); }
  static const psctl_optimizer& BoundFunctions();

  const PluginChoice choice_;
  void* const self_;
  const psctl_bound_optimizer bound_;
};

}  // namespace psctl
