#include "engine/plugin/optimizer.h"

namespace psctl {

Result<std::shared_ptr<const Optimizer>> Optimizer::Create(PluginChoice choice) {
  std::vector<const char*> texts;
  const psctl_values values = choice.Values(&texts);
  void* self = nullptr;
  PSCTL_TRY(choice.plugin->Check(choice.plugin->optimizer().create(&values, &self)));
  return std::shared_ptr<const Optimizer>(new Optimizer(std::move(choice), self));
}

Optimizer::Optimizer(PluginChoice choice, void* self)
    : choice_(std::move(choice)),
      self_(self),
      bound_{sizeof(psctl_bound_optimizer), &choice_.plugin->optimizer(), self} {}

Optimizer::~Optimizer() { bound_.functions->destroy(self_); }

size_t Optimizer::StateWidth(size_t width) const {
  return bound_.functions->state_width(self_, static_cast<uint32_t>(width));
}

void Optimizer::Init(size_t width, float* state) const {
  bound_.functions->init(self_, static_cast<uint32_t>(width), 1, &state);
}

Status Optimizer::Update(const psctl_step& step, size_t width, float* weights, float* state,
                         const float* gradient, float show) const {
  const psctl_update update = {sizeof(psctl_update),
                               static_cast<uint32_t>(width),
                               1,
                               &step,
                               &weights,
                               &state,
                               &gradient,
                               &show};
  return choice_.plugin->Check(bound_.functions->update(self_, &update));
}

}  // namespace psctl
