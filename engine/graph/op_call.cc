#include "engine/graph/op_call.h"

#include "engine/base/cpu.h"

namespace psctl {

OpCall::OpCall(const StepContext& context, std::vector<Activations*> inputs, Activations* output)
    : context_(context),
      inputs_(std::move(inputs)),
      output_(output),
      output_memory_(context.device) {
  while (gradient_memory_.size() < inputs_.size()) gradient_memory_.emplace_back(context.device);
}

float* OpCall::NewOutput() {
  float* values = output_memory_.Room(output_size());
  SetOutput(values);
  return values;
}

float* OpCall::NewGradient(size_t i) { return gradient_memory_[i].Room(input_size(i)); }

void OpCall::AddGradient(size_t i, float* gradient) {
  Activations& input = *inputs_[i];
  const size_t count = input_size(i);
  if (!std::exchange(input.has_gradient, true)) {
    input.gradient = gradient;
  } else if (on_host()) {
    AddTo({gradient, count}, input.gradient);
  } else {
    device().Launch({1, count}, kernel::Add{gradient, input.gradient, input.gradient});
  }
}

float* OpCall::GradientSoFar(size_t i) {
  if (!inputs_[i]->has_gradient) {
    float* zeros = NewGradient(i);
    device().Launch({1, input_size(i)}, kernel::Zero{zeros});
    AddGradient(i, zeros);
  }
  return inputs_[i]->gradient;
}

}  // namespace psctl
