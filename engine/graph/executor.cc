#include "engine/graph/executor.h"

#include <algorithm>

namespace psctl {

Executor::Executor(const Graph& graph, const Job& job, size_t phase, Device* device,
                   Collective* ranks)
    : graph_(graph),
      host_(device == nullptr ? NewHostDevice() : nullptr),
      context_{job, job.phases[phase], device != nullptr ? *device : *host_},
      activations_(graph.nodes.size()),
      output_gradients_(context_.device),
      device_values_(context_.device),
      device_gradients_(context_.device) {
  PSCTL_CHECK(ranks != nullptr || !graph.shape.HasSplitLayers());
  context_.ranks = ranks;
  if (device != nullptr) {
    context_.ids = &ids_.emplace(*device, job, context_.phase);
    device_values_.Allocate(graph.shape);
    device_gradients_.Allocate(graph.shape);
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const auto needs_one = [this](size_t input) { return activations_[input].needs_gradient; };
    activations_[i].width = node.shape.width();
    if (node.shape.items) activations_[i].items = LayoutOf(*node.shape.items);
    activations_[i].needs_gradient = (context_.phase.trains_dense && !node.tensors.empty()) ||
                                     (node.type->reads_tables && context_.phase.TrainsAnyTable()) ||
                                     std::ranges::any_of(node.inputs, needs_one);
  }
  PlanInstructions();
}

const ItemLayout* Executor::LayoutOf(const ItemAxis& axis) {
  const auto found = std::ranges::find(layouts_, axis, &ItemLayout::axis);
  return found != layouts_.end() ? &*found : &layouts_.emplace_back(context_.device, axis);
}

void Executor::PlanInstructions() {
  const std::vector<size_t> readers = graph_.CountReaders();
  for (size_t first = 0; first < graph_.nodes.size();) {
    const Node& node = graph_.nodes[first];
    Fusion fusion = {node.op, first};
    if (!ids_ && node.type->fuse_on_host != nullptr) {
      fusion = node.type->fuse_on_host(graph_, readers, first).value_or(fusion);
    }
    std::vector<Activations*> inputs;
    for (const size_t input : node.inputs) inputs.push_back(&activations_[input]);
    instructions_.push_back(
        {fusion.op, fusion.last, OpCall(context_, inputs, &activations_[fusion.last])});
    first = fusion.last + 1;
  }
}

void Executor::UploadTensors(const Node& node, const DenseValues& values) {
  for (const Tensor& tensor : node.tensors) {
    context_.device.Upload(values.weights.data() + tensor.offset, tensor.size() * sizeof(float),
                           device_values_.weights().data() + tensor.offset);
  }
}

void Executor::DownloadGradients(const Node& node) {
  for (const Tensor& tensor : node.tensors) {
    context_.device.Download(device_gradients_.weights().data() + tensor.offset,
                             tensor.size() * sizeof(float),
                             host_gradients_->weights.data() + tensor.offset);
  }
}

Result<std::span<const float>> Executor::Forward(const Step& step, const DenseValues& values,
                                                 DenseValues* gradients) {
  const bool training = gradients != nullptr;
  const bool trains_net = training && context_.phase.trains_dense;
  context_.training = training;
  if (ids_) {
    host_values_ = &values;
    host_gradients_ = gradients;
    return RunForward(step);
  }
  context_.weights = values.weights.data();
  context_.weight_gradients = trains_net ? gradients->weights.data() : nullptr;
  context_.norm_stats = values.norm_stats;
  context_.norm_increments = training ? gradients->norm_stats : std::span<double>();
  return RunForward(step);
}

Result<std::span<const float>> Executor::ForwardResident(const Step& step, bool training) {
  PSCTL_CHECK(ids_.has_value());
  context_.training = training;
  host_values_ = nullptr;
  host_gradients_ = nullptr;
  return RunForward(step);
}

// If the step copies the net, each tensor is uploaded just before it is needed, and its gradient is
// downloaded as soon as it is known. The copies then run beside the other nodes' work.
Result<std::span<const float>> Executor::RunForward(const Step& step) {
  Device& device = context_.device;
  context_.step = &step;
  if (ids_) {
    const bool trains_net = context_.training && context_.phase.trains_dense;
    context_.weights = device_values_.weights().data();
    context_.weight_gradients = trains_net ? device_gradients_.weights().data() : nullptr;
    context_.norm_stats = device_values_.norm_stats();
    context_.norm_increments = device_gradients_.norm_stats();
    ids_->Upload(step);
  }
  if (host_values_ != nullptr) device_values_.UploadNormStats(*host_values_);
  for (ItemLayout& layout : layouts_) layout.Update(context_.job, step.batch);

  for (auto& [op, node, call] : instructions_) {
    if (host_values_ != nullptr) UploadTensors(graph_.nodes[node], *host_values_);
    PSCTL_TRY(op->Forward(call));
  }

  const std::span<const float> outputs(activations_.back().values,
                                       step.batch.count * activations_.back().width);
  if (!ids_) return outputs;
  if (host_gradients_ != nullptr) device_gradients_.DownloadNormStats(host_gradients_);
  host_outputs_.resize(outputs.size());
  device.Download(outputs.data(), outputs.size_bytes(), host_outputs_.data());
  PSCTL_TRY(device.Wait());
  return std::span<const float>(host_outputs_);
}

Status Executor::Backward(std::span<const float> output_gradients, Step* step) {
  Device& device = context_.device;
  for (size_t index = 0; index < step->tables.size(); ++index) {
    if (context_.phase.pushes[index] == Phase::Push::kNone) continue;
    TableStep& table = step->tables[index];
    table.gradients.assign(table.keys().size() * context_.job.tables[index].weight_width(), 0);
  }
  context_.tables = step->tables;
  if (ids_) ids_->BeginGradients(*step);
  for (Activations& each : activations_) each.has_gradient = false;
  activations_.back().has_gradient = activations_.back().needs_gradient;
  activations_.back().gradient = output_gradients_.Upload(output_gradients);

  for (size_t i = instructions_.size(); i-- > 0;) {
    auto& [op, node, call] = instructions_[i];
    if (!activations_[node].has_gradient) continue;
    PSCTL_TRY(op->Backward(call));
    if (host_gradients_ != nullptr && context_.phase.trains_dense) {
      DownloadGradients(graph_.nodes[node]);
    }
  }
  if (ids_) ids_->DownloadGradients(step);
  return device.Wait();
}

}  // namespace psctl
