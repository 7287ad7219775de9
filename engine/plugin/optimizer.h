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

  // The optimizer as it is passed to an accessor. No function pointer is null, and error messages
  // name this plugin.
  const psctl_bound_optimizer& bound() const { return bound_; }

  uint32_t StateWidth(size_t width) const;

  // Initializes the optimizer state of one row. REQUIRES: `state` is StateWidth(width) zeroed
  // floats.
  void Init(size_t width, float* state) const;
  // Applies `gradient` to the `width` weights of one row. REQUIRES: Init has prepared `state`.
  Status Update(const psctl_step& step, size_t width, float* weights, float* state,
                const float* gradient, float show = 1) const;

  // Batch versions of Init and Update.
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
