#include "engine/plugin/optimizer.h"

namespace psctl {

Result<std::shared_ptr<const Optimizer>> Optimizer::Create(PluginChoice choice) {
  std::vector<const char*> texts;
  const psctl_values values = choice.Values(&texts);
  void* self = nullptr;
  PSCTL_TRY(choice.plugin->Check("create", choice.plugin->optimizer().create(&values, &self)));
  return std::shared_ptr<const Optimizer>(new Optimizer(std::move(choice), self));
}

const psctl_optimizer& Optimizer::BoundFunctions() {
  static constexpr auto kOf = [](const void* self) { return static_cast<const Optimizer*>(self); };
  static constexpr psctl_optimizer kFunctions = {
      sizeof(psctl_optimizer),
      [](const psctl_values*, void**) { return "an accessor may not create an optimizer"; },
      [](void*) {},
      [](const void* self, uint32_t width) { return kOf(self)->StateWidth(width); },
      [](const void* self, uint32_t width, size_t count, float* const* states) {
        kOf(self)->InitAll(width, count, states);
      },
      [](const void* self, const psctl_update* update) -> const char* {
        const Status status = kOf(self)->UpdateAll(*update);
        if (status.ok()) return nullptr;
        thread_local std::string message;
        return (message = status.message()).c_str();
      }};
  return kFunctions;
}

Optimizer::Optimizer(PluginChoice choice, void* self)
    : choice_(std::move(choice)),
      self_(self),
      bound_{sizeof(psctl_bound_optimizer), &BoundFunctions(), this} {}

Optimizer::~Optimizer() { functions().destroy(self_); }

// An accessor may pass a width of 0, if the table's dim is 0. Optimizer plugins are promised a
// positive width, so these wrappers do not call the plugin in that case.
uint32_t Optimizer::StateWidth(size_t width) const {
  return width > 0 ? functions().state_width(self_, static_cast<uint32_t>(width)) : 0;
}

void Optimizer::InitAll(uint32_t width, size_t count, float* const* states) const {
  if (width > 0 && functions().init != nullptr) functions().init(self_, width, count, states);
}

Status Optimizer::UpdateAll(const psctl_update& update) const {
  if (update.width == 0) return {};
  return choice_.plugin->Check("update", functions().update(self_, &update));
}

void Optimizer::Init(size_t width, float* state) const {
  InitAll(static_cast<uint32_t>(width), 1, &state);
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
  return UpdateAll(update);
}

}  // namespace psctl
