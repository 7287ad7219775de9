#include "engine/plugin_tools/plugin_under_test.h"

#include <algorithm>

namespace psctl {
namespace {

// Presents an optimizer as an accessor. The weights are the row's head and the optimizer state is
// its tail, so that each has its own guards.
struct OptimizerRows {
  static const OptimizerRows& Of(const void* self) {
    return *static_cast<const OptimizerRows*>(self);
  }

  static const char* Pull(const void* self, const psctl_rows* rows, float* out) {
    const size_t width = Of(self).width;
    for (size_t i = 0; i < rows->count; ++i, out += width) {
      const auto* weights = static_cast<const float*>(rows->heads[i]);
      for (size_t j = 0; j < width; ++j) out[j] = weights != nullptr ? weights[j] : 0;
    }
    return nullptr;
  }

  static const char* Push(const void* self, const psctl_rows* rows, const psctl_push* push) {
    const uint32_t width = Of(self).width;
    const psctl_bound_optimizer& optimizer = Of(self).optimizer->bound();
    std::vector<float*> weights, states, new_states;
    std::vector<const float*> gradients;
    std::vector<float> shows;
    for (size_t i = 0; i < rows->count; ++i) {
      if (rows->heads[i] == nullptr) {
        rows->add_head(rows, i);
        new_states.push_back(static_cast<float*>(rows->add_tail(rows, i)));
      }
      weights.push_back(static_cast<float*>(rows->heads[i]));
      states.push_back(static_cast<float*>(rows->tails[i]));
      gradients.push_back(push->values + i * width);
      shows.push_back(std::max(static_cast<float>(push->inputs[i]), 1.0F));
    }
    if (!new_states.empty()) {
      optimizer.functions->init(optimizer.self, width, new_states.size(), new_states.data());
    }
    const psctl_update update = {sizeof update,  width,         rows->count,      push->step,
                                 weights.data(), states.data(), gradients.data(), shows.data()};
    return optimizer.functions->update(optimizer.self, &update);
  }

  std::shared_ptr<const Optimizer> optimizer;
  uint32_t width;
};

Status WrapOptimizerAsAccessor(const PluginChoice& choice, PluginUnderTest* tested) {
  PSCTL_ASSIGN(const auto optimizer, Optimizer::Create(choice));
  const auto width = static_cast<uint32_t>(tested->setup.dim + 1);
  const size_t state = optimizer->StateWidth(width);
  tested->owner = std::make_shared<OptimizerRows>(OptimizerRows{optimizer, width});
  tested->self = tested->owner.get();
  tested->functions.pull = OptimizerRows::Pull;
  tested->functions.push = OptimizerRows::Push;
  tested->layout = {tested->setup.dim,
                    width * sizeof(float),
                    state * sizeof(float),
                    0,
                    {{"show", PSCTL_MERGE_SUM}},
                    {{"weights", PSCTL_FIELD_F32, 0, 0, width},
                     {"state", PSCTL_FIELD_F32, PSCTL_FIELD_IN_TAIL, 0, state}}};
  tested->push_name = "init or update";
  tested->head_name = "weights";
  tested->tail_name = "state";
  return tested->layout.Validate().At("state_width");
}

Result<std::shared_ptr<const Optimizer>> Bundled(const PluginLoader& plugins,
                                                 const std::string& name) {
  PSCTL_ASSIGN(auto plugin, plugins.Load(name, PluginKind::kOptimizer));
  return Optimizer::Create(PluginChoice(std::move(plugin)));
}

}  // namespace

std::string Setup::Describe() const {
  if (scalar_optimizer.empty()) return fmt::format("width {}", dim + 1);
  return fmt::format("dim {}, optimizer {}, scalar_optimizer {}", dim, vector_optimizer,
                     scalar_optimizer);
}

Result<PluginUnderTest> PluginUnderTest::Create(const PluginLoader& plugins,
                                                const PluginChoice& choice, const Setup& setup) {
  PluginUnderTest tested;
  tested.setup = setup;
  if (choice.plugin->kind() == PluginKind::kOptimizer) {
    PSCTL_TRY(WrapOptimizerAsAccessor(choice, &tested));
    return tested;
  }
  PSCTL_ASSIGN(const auto scalar, Bundled(plugins, setup.scalar_optimizer));
  PSCTL_ASSIGN(const auto vector, Bundled(plugins, setup.vector_optimizer));
  PSCTL_ASSIGN(const auto accessor, Accessor::Create(choice, setup.dim, scalar, vector));
  tested.functions = accessor->functions();
  tested.self = accessor->self();
  tested.layout = accessor->layout();
  tested.owner = accessor;
  return tested;
}

}  // namespace psctl
