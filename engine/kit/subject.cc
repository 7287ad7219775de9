#include "engine/kit/subject.h"

#include <algorithm>

namespace psctl {
namespace {

// The weights are the head and the state is the tail, so each has guards of its own.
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

Status DressOptimizer(const PluginChoice& choice, Subject* subject) {
  PSCTL_ASSIGN(const auto optimizer, Optimizer::Create(choice));
  const auto width = static_cast<uint32_t>(subject->setup.dim + 1);
  const size_t state = optimizer->StateWidth(width);
  subject->owner = std::make_shared<OptimizerRows>(OptimizerRows{optimizer, width});
  subject->self = subject->owner.get();
  subject->functions.pull = OptimizerRows::Pull;
  subject->functions.push = OptimizerRows::Push;
  subject->layout = {subject->setup.dim,
                     width * sizeof(float),
                     state * sizeof(float),
                     0,
                     {{"show", PSCTL_MERGE_SUM}},
                     {{"weights", PSCTL_FIELD_F32, 0, 0, width},
                      {"state", PSCTL_FIELD_F32, PSCTL_FIELD_IN_TAIL, 0, state}}};
  subject->push_name = "init or update";
  subject->head_name = "weights";
  subject->tail_name = "state";
  return subject->layout.Validate().At("state_width");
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

Result<Subject> Subject::Create(const PluginLoader& plugins, const PluginChoice& choice,
                                const Setup& setup) {
  Subject subject;
  subject.setup = setup;
  if (choice.plugin->kind() == PluginKind::kOptimizer) {
    PSCTL_TRY(DressOptimizer(choice, &subject));
    return subject;
  }
  PSCTL_ASSIGN(const auto scalar, Bundled(plugins, setup.scalar_optimizer));
  PSCTL_ASSIGN(const auto vector, Bundled(plugins, setup.vector_optimizer));
  PSCTL_ASSIGN(const auto accessor, Accessor::Create(choice, setup.dim, scalar, vector));
  subject.functions = accessor->functions();
  subject.self = accessor->self();
  subject.layout = accessor->layout();
  subject.owner = accessor;
  return subject;
}

}  // namespace psctl
