// Turns an update rule for one row into an optimizer plugin. A rule is a struct with:
//
//   static constexpr std::array kSettings;      the first is the learning rate
//   explicit Rule(const double* settings);
//   static uint32_t StateWidth(uint32_t width);
//   void Step(const Row& row) const;
//   void Init(uint32_t width, float* state) const;      if zeros will not do
#pragma once

#include <psctl/plugin.h>

#include <array>
#include <cmath>
#include <new>

#include "../settings.h"

// One copy of the loop for each vector width, chosen at load time. ThreadSanitizer cannot load
// such code, and Clang 14 lacks the level names.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define PSCTL_RULE_LOOP \
  __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define PSCTL_RULE_LOOP
#endif

namespace psctl::plugins {

struct Row {
  size_t width;
  float rate;
  float show;
  float* __restrict w;
  float* __restrict state;
  const float* __restrict g;
};

constexpr psctl_setting LearningRate(double fallback) {
  return Number("learning_rate", fallback, 0, kLarge, "The step size.");
}

// A decay factor, which must stay below 1 as a float.
constexpr psctl_setting Decay(const char* name, double fallback, const char* help) {
  return Number(name, fallback, 0, 0.9999999, help);
}

inline float MeanSquare(const float* values, size_t count) {
  float sum = 0;
  for (size_t i = 0; i < count; ++i) sum += values[i] * values[i];
  return sum / static_cast<float>(count);
}

template <typename Rule>
struct Instance {
  double learning_rate;
  Rule rule;
};

template <typename Rule>
PSCTL_RULE_LOOP static void StepRows(const Instance<Rule>& self, const psctl_update& update) {
  const Rule rule = self.rule;  // A local copy cannot alias the weights.
  const auto rate = static_cast<float>(self.learning_rate * update.step->rate_scale);
  for (size_t i = 0; i < update.count; ++i) {
    rule.Step({update.width, rate, update.shows[i], update.weights[i], update.states[i],
               update.gradients[i]});
  }
}

template <typename Rule>
struct RulePlugin {
  using Self = Instance<Rule>;

  static const char* Create(const psctl_values* settings, void** self) {
    *self = new (std::nothrow) Self{settings->numbers[0], Rule(settings->numbers)};
    return *self == nullptr ? "out of memory" : nullptr;
  }

  static void Destroy(void* self) { delete static_cast<Self*>(self); }

  static uint32_t StateWidth(const void* /*self*/, uint32_t width) {
    return Rule::StateWidth(width);
  }

  static void Init([[maybe_unused]] const void* self, [[maybe_unused]] uint32_t width,
                   [[maybe_unused]] size_t count, [[maybe_unused]] float* const* states) {
    if constexpr (requires { &Rule::Init; }) {
      const Rule& rule = static_cast<const Self*>(self)->rule;
      for (size_t i = 0; i < count; ++i) rule.Init(width, states[i]);
    }
  }

  static const char* Update(const void* self, const psctl_update* update) {
    StepRows(*static_cast<const Self*>(self), *update);
    return nullptr;
  }

  static const psctl_plugin* Describe(const char* name, const char* help) {
    static constexpr psctl_optimizer kFunctions = {
        sizeof(psctl_optimizer), Create, Destroy, StateWidth, Init, Update};
    static const psctl_plugin kPlugin = {.size = sizeof(psctl_plugin),
                                         .layout_version = 1,
                                         .name = name,
                                         .help = help,
                                         .setting_count = Rule::kSettings.size(),
                                         .settings = Rule::kSettings.data(),
                                         .accessor = nullptr,
                                         .optimizer = &kFunctions};
    return &kPlugin;
  }
};

}  // namespace psctl::plugins
