#pragma once

#include <memory>

#include "engine/collective/collective.h"
#include "engine/graph/device_batch.h"
#include "engine/graph/item_layout.h"

namespace psctl {

// What all the nodes of one executor share. The executor fills it in for each step.
struct StepContext {
  size_t examples() const { return step->batch.count; }

  // What a device's matrix products may round their factors to. Evaluation scores as serving does.
  Precision precision() const { return training ? job.train.precision : Precision::kFp32; }

  const Job& job;
  const Phase& phase;
  Device& device;

  // Null on the host, where the device's memory is ordinary memory, and an op may use faster code
  // than its kernels. Elsewhere, the step's ids and pulled rows on the device.
  DeviceBatch* ids = nullptr;

  Collective* ranks = nullptr;  // For split layers.

  const Step* step = nullptr;
  bool training = false;

  // The whole net's weights and their gradients, on the device. The gradients are null unless the
  // step trains the net.
  const float* weights = nullptr;
  float* weight_gradients = nullptr;

  // The whole net's statistics, and in training what the step adds to them, on the device.
  std::span<const double> norm_stats = {};
  std::span<double> norm_increments = {};

  // During the backward pass on the host: where ops add to the gradients of the tables.
  std::span<TableStep> tables = {};
};

// A node's output during a step, [rows][width] on the device, and its gradient.
struct Activations {
  size_t width = 0;
  const ItemLayout* items = nullptr;  // Null if it has a row for each example.
  bool needs_gradient = false;
  const float* values = nullptr;
  bool has_gradient = false;
  float* gradient = nullptr;
};

// What one node works with during a step. Arrays are on the device, and row-major.
// Inputs and the output stay as they are until the step's backward pass has ended.
class OpCall {
 public:
  // The arguments must outlive this.
  OpCall(const StepContext& context, std::vector<Activations*> inputs, Activations* output);

  const StepContext& context() const { return context_; }
  Device& device() const { return context_.device; }
  bool on_host() const { return context_.ids == nullptr; }
  size_t examples() const { return context_.examples(); }

  // The output's rows, which for most ops are also those of the inputs.
  size_t rows() const { return RowsOf(*output_); }

  size_t input_count() const { return inputs_.size(); }
  const float* input(size_t i) const { return inputs_[i]->values; }
  size_t input_width(size_t i) const { return inputs_[i]->width; }
  size_t input_rows(size_t i) const { return RowsOf(*inputs_[i]); }
  size_t input_size(size_t i) const { return input_rows(i) * input_width(i); }

  // Both arrays are null if the value has a row for each example.
  kernel::Items input_items(size_t i) const { return ItemsOf(*inputs_[i]); }
  kernel::Items output_items() const { return ItemsOf(*output_); }

  const float* output() const { return output_->values; }
  size_t output_width() const { return output_->width; }
  size_t output_size() const { return rows() * output_width(); }

  // The forward pass calls one of these two. The first returns memory that it must fill.
  float* NewOutput();
  void SetOutput(const float* values) { output_->values = values; }

  // The backward pass may overwrite this, and may hand it to AddGradient.
  float* output_gradient() const { return output_->gradient; }

  bool NeedsGradient(size_t i) const { return inputs_[i]->needs_gradient; }

  // Whether a later node has already added to the input's gradient.
  bool HasGradient(size_t i) const { return inputs_[i]->has_gradient; }

  // Returns memory of an input's size, to be filled and then handed to AddGradient. It is the
  // same memory throughout a step.
  float* NewGradient(size_t i);

  // Adds to an input's gradient. Other nodes may then overwrite `gradient`.
  void AddGradient(size_t i, float* gradient);

  // In place of those two, for an op that adds to a few columns: returns the sum so far.
  float* GradientSoFar(size_t i);

  // Returns the node's own T, which is constructed from the arguments at the first call and then
  // lasts as long as the executor. REQUIRES: a node always asks for the same type.
  template <typename T, typename... Arguments>
  T& State(Arguments&&... arguments) {
    if (state_ == nullptr) state_ = std::make_shared<T>(std::forward<Arguments>(arguments)...);
    return *static_cast<T*>(state_.get());
  }

 private:
  size_t RowsOf(const Activations& value) const {
    return value.items != nullptr ? value.items->count() : examples();
  }

  static kernel::Items ItemsOf(const Activations& value) {
    return value.items != nullptr ? value.items->items() : kernel::Items();
  }

  const StepContext& context_;
  const std::vector<Activations*> inputs_;
  Activations* const output_;
  DeviceArray<float> output_memory_;
  std::vector<DeviceArray<float>> gradient_memory_;  // For each input.
  std::shared_ptr<void> state_;
};

}  // namespace psctl
