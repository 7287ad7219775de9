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
      weights_(context_.device),
      weight_gradients_(context_.device) {
  PSCTL_CHECK(ranks != nullptr || !graph.shape.HasSplitLayers());
  context_.ranks = ranks;
  if (device != nullptr) {
    context_.ids = &ids_.emplace(*device, job, context_.phase);
    weights_.Room(graph.shape.weight_count);
    weight_gradients_.Room(graph.shape.weight_count);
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
                           weights_.data() + tensor.offset);
  }
}

void Executor::DownloadGradients(const Node& node) {
  for (const Tensor& tensor : node.tensors) {
    context_.device.Download(weight_gradients_.data() + tensor.offset,
                             tensor.size() * sizeof(float), host_gradients_ + tensor.offset);
  }
}

// On a device, each tensor is uploaded just before it is needed, and its gradient is downloaded as
// soon as it is known. The copies then run beside the other nodes' work.
Result<std::span<const float>> Executor::Forward(const Step& step, const DenseValues& values,
                                                 DenseValues* gradients) {
  Device& device = context_.device;
  const bool training = gradients != nullptr;
  host_gradients_ = training && context_.phase.trains_dense ? gradients->weights.data() : nullptr;
  context_.step = &step;
  context_.training = training;
  context_.weights = ids_ ? weights_.data() : values.weights.data();
  context_.weight_gradients =
      ids_ && host_gradients_ != nullptr ? weight_gradients_.data() : host_gradients_;
  context_.norm_stats = values.norm_stats;
  context_.norm_increments = training ? gradients->norm_stats : std::span<double>();
  if (ids_) ids_->Upload(step);
  for (ItemLayout& layout : layouts_) layout.Update(context_.job, step.batch);

  for (auto& [op, node, call] : instructions_) {
    if (ids_) UploadTensors(graph_.nodes[node], values);
    PSCTL_TRY(op->Forward(call));
  }

  const std::span<const float> outputs(activations_.back().values,
                                       step.batch.count * activations_.back().width);
  if (!ids_) return outputs;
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
    if (ids_ && host_gradients_ != nullptr) DownloadGradients(graph_.nodes[node]);
  }
  if (ids_) ids_->DownloadGradients(step);
  return device.Wait();
}

}  // namespace psctl
