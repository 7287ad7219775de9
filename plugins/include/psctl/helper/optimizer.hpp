// Lets you write an optimizer as a rule that updates one row:
//
//   struct Sgd : psctl::plugin::Optimizer {
//     void Step(const Row& row) const override {
//       for (size_t i = 0; i < row.width; ++i) row.w[i] -= row.rate * row.g[i];
//     }
//   };
//   PSCTL_OPTIMIZER(Sgd, "my_sgd", "Plain gradient descent.")
//
// The rule is constructed from the job's Settings if it has such a constructor. It is copied for
// each call, so keep it small. Mark its functions `override`, so that a misspelt name does not
// compile.
#pragma once

#include <array>
#include <psctl/helper/entry.hpp>

namespace psctl::plugin {

constexpr psctl_setting LearningRate(double fallback) {
  return Number("learning_rate", fallback, 0, kLarge, "The step size.");
}

struct Optimizer {
  struct Row {
    size_t width;
    float rate;                 // `learning_rate`, after the job's schedule.
    float show;                 // The number of examples that `g` sums over.
    float* __restrict w;        // [width]
    float* __restrict state;    // [StateWidth(width)]
    const float* __restrict g;  // [width]. The gradient of the loss, so subtract it.
  };

  // A rule that declares its own kSettings must include a LearningRate.
  static constexpr std::array kSettings = {LearningRate(0.05)};

  // Raise it when the meaning of the state changes.
  static constexpr uint32_t kLayoutVersion = 1;

  virtual ~Optimizer() = default;

  // How many floats of state a row needs.
  virtual uint32_t StateWidth(uint32_t /*width*/) const { return 0; }

  // Prepares a new row's zeroed state. This and StateWidth must not throw.
  virtual void Init(size_t /*width*/, float* /*state*/) const {}

  virtual void Step(const Row& row) const = 0;
};

namespace internal {

// Compiles the loop once for each vector width, chosen at load time. ThreadSanitizer cannot load
// such code, and Clang 14 and GCC before 12 do not know the x86-64-vN names.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12 && \
    !defined(__SANITIZE_THREAD__)
#define PSCTL_RULE_LOOP \
  __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define PSCTL_RULE_LOOP
#endif

// GCC assumes that a target_clones function never throws, so Guard must be inside it.
template <typename Rule>
PSCTL_RULE_LOOP static const char* StepRows(const Rule& shared, float rate,
                                            const psctl_update& update) {
  return Guard([&] {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it cannot alias the weights.
    const Rule rule = shared;
    for (size_t i = 0; i < update.count; ++i) {
      rule.Step({update.width, rate, update.shows[i], update.weights[i], update.states[i],
                 update.gradients[i]});
    }
  });
}

#undef PSCTL_RULE_LOOP

template <typename Rule>
struct OptimizerAdapter {
  static_assert(
      Overrides(&Rule::StateWidth, &Optimizer::StateWidth) &&
          Overrides(&Rule::Init, &Optimizer::Init),
      "a function has another signature than Optimizer's; mark each `override` to see which");

  static const OptimizerAdapter& Of(const void* self) {
    return *static_cast<const OptimizerAdapter*>(self);
  }

  static const char* Create(const psctl_values* values, void** self) {
    return Guard([&] {
      const Settings settings(std::data(Rule::kSettings), *values);
      *self = new OptimizerAdapter{settings.Number("learning_rate"), MakeRule<Rule>(settings)};
    });
  }

  static void Destroy(void* self) { delete static_cast<OptimizerAdapter*>(self); }

  static uint32_t StateWidth(const void* self, uint32_t width) {
    return Of(self).rule.StateWidth(width);
  }

  static void Init(const void* self, uint32_t width, size_t count, float* const* states) {
    for (size_t i = 0; i < count; ++i) Of(self).rule.Init(width, states[i]);
  }

  static const char* Update(const void* self, const psctl_update* update) {
    const auto rate = static_cast<float>(Of(self).learning_rate * update->step->rate_scale);
    return StepRows(Of(self).rule, rate, *update);
  }

  static psctl_optimizer Functions() {
    return {sizeof(psctl_optimizer), Create, Destroy, StateWidth, Init, Update};
  }

  double learning_rate;
  Rule rule;
};

}  // namespace internal
}  // namespace psctl::plugin

// Defines the entry point. Use it once, outside any namespace.
#define PSCTL_OPTIMIZER(Rule, name, help)                                            \
  const psctl_plugin* psctl_plugin_v1() {                                            \
    static const psctl_optimizer kFunctions =                                        \
        ::psctl::plugin::internal::OptimizerAdapter<Rule>::Functions();              \
    static const psctl_plugin kPlugin =                                              \
        ::psctl::plugin::internal::Describe<Rule>(name, help, nullptr, &kFunctions); \
    return &kPlugin;                                                                 \
  }
