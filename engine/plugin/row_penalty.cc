#include "engine/plugin/row_penalty.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

namespace psctl {
namespace {

const RowField* FindFloats(const RowLayout& layout, const std::string& name, size_t count) {
  const RowField* field = layout.Find(name);
  const bool fits = field != nullptr && field->type == PSCTL_FIELD_F32 && field->count == count &&
                    field->offset % alignof(float) == 0;
  return fits ? field : nullptr;
}

// Returns null if row `i` has no storage for the field.
float* FloatsOfRow(const RowField& field, const psctl_rows& rows, size_t i) {
  void* part = field.in_tail() ? rows.tails[i] : rows.heads[i];
  return part != nullptr ? static_cast<float*>(part) + field.offset / sizeof(float) : nullptr;
}

// An optimizer's momentum can carry a weight outwards even in a step of the penalty, so these steps
// must respect the accessor's bound too.
float WeightBoundOf(const PluginChoice& accessor) {
  double bound = std::numeric_limits<float>::max();
  for (size_t i = 0; i < accessor.numbers.size(); ++i) {
    const bool is_bound = std::string_view(accessor.plugin->settings()[i].name) == "weight_bound";
    if (is_bound && accessor.numbers[i] > 0) bound = std::min(bound, accessor.numbers[i]);
  }
  return static_cast<float>(bound);
}

}  // namespace

std::optional<RowPenalty> RowPenalty::Of(const Accessor& accessor) {
  const RowLayout& layout = accessor.layout();
  RowPenalty penalty;
  for (const auto& [name, width, optimizer] :
       {std::tuple(std::string("weight"), size_t{1}, &accessor.scalar_optimizer()),
        std::tuple(std::string("vector"), layout.dim, &accessor.vector_optimizer())}) {
    if (width == 0) continue;
    const size_t state_width = optimizer->StateWidth(width);
    const RowField* weights = FindFloats(layout, name, width);
    const RowField* state =
        state_width > 0 ? FindFloats(layout, name + "_state", state_width) : weights;
    if (weights == nullptr || state == nullptr) return std::nullopt;
    penalty.parts_.push_back({optimizer, *weights, *state});
  }
  penalty.bound_ = WeightBoundOf(accessor.choice());
  return penalty;
}

Status RowPenalty::Apply(const psctl_rows& rows, float factor, const psctl_step& step) {
  for (const Part& part : parts_) PSCTL_TRY(Apply(part, rows, factor, step));
  return {};
}

Status RowPenalty::Apply(const Part& part, const psctl_rows& rows, float factor,
                         const psctl_step& step) {
  const size_t width = part.weights.count;
  weights_.clear();
  states_.clear();
  gradients_.clear();
  gradient_values_.resize(rows.count * width);
  for (size_t i = 0; i < rows.count; ++i) {
    float* weights = FloatsOfRow(part.weights, rows, i);
    float* state = FloatsOfRow(part.state, rows, i);
    if (weights == nullptr || state == nullptr) continue;
    // Zeros have no penalty, and may belong to a row that its accessor does not train yet.
    if (std::all_of(weights, weights + width, [](float w) { return w == 0; })) continue;
    float* gradient = &gradient_values_[i * width];
    for (size_t j = 0; j < width; ++j) gradient[j] = factor * weights[j];
    weights_.push_back(weights);
    states_.push_back(state);
    gradients_.push_back(gradient);
  }
  if (weights_.empty()) return {};
  shows_.resize(weights_.size(), 1);
  PSCTL_TRY(part.optimizer->UpdateAll({sizeof(psctl_update), static_cast<uint32_t>(width),
                                       weights_.size(), &step, weights_.data(), states_.data(),
                                       gradients_.data(), shows_.data()}));
  for (float* weights : weights_) {
    for (float& w : std::span(weights, width)) {
      // A weight that is not finite stays so, or the divergence would go unnoticed.
      if (std::abs(w) > bound_ && std::isfinite(w)) w = std::copysign(bound_, w);
    }
  }
  return {};
}

}  // namespace psctl
