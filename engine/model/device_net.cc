#include <array>

#include "engine/model/data_norm.h"
#include "engine/model/device_batch.h"
#include "engine/model/device_layers.h"
#include "engine/model/net.h"
#include "engine/model/objective.h"

namespace psctl {
namespace {

using Array = DeviceArray<float>;

// As CpuNet, in kernels.
class DeviceNet final : public Net {
 public:
  DeviceNet(const Job& job, const Phase& phase, const NetShape& shape, Device& device,
            Collective* ranks)
      : job_(job),
        phase_(phase),
        shape_(shape),
        device_(device),
        batch_(device, job, phase, shape),
        layers_(device, ranks, shape),
        hidden_(StackOf(shape.hidden)) {
    const Objective objective(job);
    loss_ = objective.loss();
    loss_.heads = head_losses_.Upload({loss_.heads, loss_.head_count});
    side_columns_.Upload(shape.side_columns);
    for (const CrossShape& layer : shape.cross) {
      cross_.push_back({layer, Array(device), Array(device), Array(device)});
    }
    for (const HeadShape& head : shape.heads) towers_.push_back(StackOf(head.hidden));
  }

  Result<std::span<const float>> Forward(const Step& step, const DenseValues& values,
                                         DenseValues* gradients) override {
    const bool training = gradients != nullptr;
    layers_.Begin(step, values.weights.data(),
                  training && phase_.trains_dense ? gradients->weights.data() : nullptr);
    dropout_ = {nullptr, 0, training ? phase_.model.dropout : 0, 0, step.number, step.first_of_all};
    batch_.Pool(step, input_.Room(rows() * shape_.input_width));
    if (shallow()) batch_.AddTerms(input_.data(), Zero(terms_, rows()));
    if (phase_.data_norm) Normalize(values.norm_stats, training ? &gradients->norm_stats : nullptr);
    if (shallow()) {
      device_.Launch({rows(), 1},
                     kernel::AddColumns{input_.data(), shape_.input_width, side_columns_.data(),
                                        layers_.Upload(shape_.side_weights),
                                        shape_.side_columns.size(), terms_.data()});
    }
    PSCTL_ASSIGN(const float* crossed, ForwardCross());
    PSCTL_TRY(ForwardStack(crossed, &hidden_));
    host_outputs_.resize(rows() * towers_.size());
    outputs_.Room(host_outputs_.size());
    for (size_t head = 0; head < towers_.size(); ++head) PSCTL_TRY(ForwardHead(head));
    device_.Download(outputs_.data(), host_outputs_.size() * sizeof(float), host_outputs_.data());
    PSCTL_TRY(device_.Wait());
    if (training && phase_.data_norm) DataNorm::AddRows(rows(), gradients->norm_stats);
    return std::span<const float>(host_outputs_);
  }

  Status Backward(const DenseValues& /*values*/, Step* step, DenseValues* /*gradients*/) override {
    device_.Launch({rows(), 1}, kernel::LossGradients{loss_, targets_.Upload(step->batch.targets),
                                                      step->batch.target_width, outputs_.data(),
                                                      logits_.Room(host_outputs_.size()),
                                                      doutputs_.Room(host_outputs_.size())});
    const bool deep = phase_.model.IsDeep();
    const size_t shared_width = !deep                   ? 0
                                : shape_.hidden.empty() ? shape_.input_width
                                                        : shape_.hidden.back().outputs();
    if (shallow()) Zero(dterms_, rows());
    Zero(dshared_, rows() * shared_width);
    for (size_t head = 0; head < towers_.size(); ++head) {
      PSCTL_ASSIGN(const float* dshared, BackwardHead(head));
      Add(dshared, rows() * shared_width, dshared_.data());
    }
    layers_.SumGradient(shape_.side_weights, input_.data(), shape_.input_width,
                        side_columns_.data(), dterms_.data());

    const bool tables = phase_.TrainsAnyTable();
    PSCTL_ASSIGN(float* dinput, BackwardStack(hidden_, dshared_.data(), tables || !cross_.empty()));
    PSCTL_TRY(BackwardCross(dinput));
    if (tables && deep && phase_.data_norm) {
      device_.Launch({rows(), shape_.input_width},
                     kernel::Normalize{dinput, shape_.input_width, nullptr, scales_.data()});
    }
    batch_.Unpool(deep ? dinput : nullptr, dterms_.data(), step);
    return device_.Wait();
  }

 private:
  // Layers that each end in a ReLU and dropout.
  struct Stack {
    const float* top() const { return outputs.empty() ? input : outputs.back().data(); }

    const std::vector<LinearShape>& layers;
    std::vector<Array> outputs = {};
    const float* input = nullptr;
  };

  struct Cross {
    const CrossShape& layer;
    Array narrow;  // down(x)
    Array gate;    // up(down(x))
    Array output;
  };

  size_t rows() const { return layers_.rows(); }
  bool shallow() const { return phase_.model.HasLinearTerm(); }

  Stack StackOf(const std::vector<LinearShape>& layers) {
    Stack stack = {layers};
    while (stack.outputs.size() < layers.size()) stack.outputs.emplace_back(device_);
    return stack;
  }

  float* Zero(Array& array, size_t count) {
    device_.Launch({1, count}, kernel::MultiplyAdd{nullptr, nullptr, nullptr, array.Room(count)});
    return array.data();
  }

  void Add(const float* from, size_t count, float* to) {
    device_.Launch({1, count}, kernel::MultiplyAdd{from, nullptr, to, to});
  }

  void Normalize(std::span<const double> norm_stats, std::vector<double>* increments) {
    const size_t width = shape_.input_width;
    norm_.Prepare(norm_stats);
    const float* means = means_.Upload(norm_.means());
    if (increments != nullptr) {
      const size_t pieces = CountPieces(rows());
      device_.Launch({pieces, width}, kernel::MeasureColumns{input_.data(), rows(), width, means,
                                                             pieces_.Room(pieces * 2 * width)});
      device_.Launch({1, 2 * width}, kernel::SumPieces<double>{pieces_.data(), 2 * width, nullptr,
                                                               pieces, sums_.Room(2 * width)});
      device_.Download(sums_.data(), 2 * width * sizeof(double), increments->data() + width);
    }
    device_.Launch({rows(), width},
                   kernel::Normalize{input_.data(), width, means, scales_.Upload(norm_.scales())});
  }

  Result<const float*> ForwardCross() {
    const size_t count = rows() * shape_.input_width;
    const float* x = input_.data();
    for (auto& [layer, narrow, gate, output] : cross_) {
      if (layer.down) {
        PSCTL_TRY(layers_.Forward(*layer.down, false, x, narrow.Room(rows() * layer.up.inputs())));
      }
      PSCTL_TRY(layers_.Forward(layer.up, false, layer.down ? narrow.data() : x, gate.Room(count)));
      device_.Launch({1, count},
                     kernel::MultiplyAdd{input_.data(), gate.data(), x, output.Room(count)});
      x = output.data();
    }
    return x;
  }

  // Turns the gradient of the last layer's output into that of the input, in place.
  Status BackwardCross(float* dy) {
    if (cross_.empty()) return {};
    const size_t count = rows() * shape_.input_width;
    float* dx0 = Zero(dx0_, count);
    float* dgate = dgate_.Room(count);
    float* dx = dx_.Room(count);
    for (size_t i = cross_.size(); i-- > 0;) {
      const auto& [layer, narrow, gate, output] = cross_[i];
      const float* x = i > 0 ? cross_[i - 1].output.data() : input_.data();
      device_.Launch({1, count}, kernel::MultiplyAdd{dy, gate.data(), dx0, dx0});
      device_.Launch({1, count}, kernel::MultiplyAdd{dy, input_.data(), nullptr, dgate});
      if (layer.down) {
        float* dnarrow = dnarrow_.Room(rows() * layer.up.inputs());
        PSCTL_TRY(layers_.Backward(layer.up, narrow.data(), dgate, dnarrow));
        PSCTL_TRY(layers_.Backward(*layer.down, x, dnarrow, dx));
      } else {
        PSCTL_TRY(layers_.Backward(layer.up, x, dgate, dx));
      }
      Add(dx, count, dy);
    }
    Add(dx0, count, dy);
    return {};
  }

  Status ForwardStack(const float* x, Stack* stack) {
    stack->input = x;
    for (size_t i = 0; i < stack->layers.size(); ++i) {
      const LinearShape& layer = stack->layers[i];
      float* y = stack->outputs[i].Room(rows() * layer.outputs());
      PSCTL_TRY(layers_.Forward(layer, true, std::exchange(x, y), y));
      if (dropout_.rate == 0) continue;
      dropout_.y = y;
      dropout_.width = layer.outputs();
      dropout_.seed = Hash(layer.weights.name, job_.seed);
      device_.Launch({rows(), (layer.outputs() + 3) / 4}, dropout_);
    }
    return {};
  }

  // Overwrites `dy`. If `wants_input`, returns the input's gradient, valid until the next call.
  Result<float*> BackwardStack(const Stack& stack, float* dy, bool wants_input) {
    for (size_t i = stack.layers.size(); i-- > 0;) {
      const LinearShape& layer = stack.layers[i];
      device_.Launch({1, rows() * layer.outputs()},
                     kernel::ReluBackward{stack.outputs[i].data(), 1 / (1 - dropout_.rate), dy});
      std::optional<float*> dx;
      if (i > 0 || wants_input) dx = deltas_[i % 2].Room(rows() * layer.inputs());
      PSCTL_TRY(layers_.Backward(layer, i > 0 ? stack.outputs[i - 1].data() : stack.input, dy, dx));
      dy = dx.value_or(nullptr);
    }
    return dy;
  }

  Status ForwardHead(size_t head) {
    const HeadShape& shape = shape_.heads[head];
    PSCTL_TRY(ForwardStack(hidden_.top(), &towers_[head]));
    float* column = column_.Room(rows());
    PSCTL_TRY(layers_.Forward(shape.output, false, towers_[head].top(), column));
    if (shallow()) {
      const float* scale = shape.scale ? layers_.Upload(*shape.scale) : nullptr;
      device_.Launch({rows(), 1}, kernel::AddScaled{terms_.data(), scale, column});
    }
    device_.Launch({rows(), 1},
                   kernel::CopyBlock{column, 1, outputs_.data() + head, towers_.size()});
    return {};
  }

  // Adds to dterms_, and returns the gradient of the layers that the heads share.
  Result<float*> BackwardHead(size_t head) {
    const HeadShape& shape = shape_.heads[head];
    float* column = column_.data();
    device_.Launch({rows(), 1},
                   kernel::CopyBlock{doutputs_.data() + head, towers_.size(), column, 1});
    if (shallow()) {
      const float* scale = shape.scale ? layers_.Weights(*shape.scale) : nullptr;
      device_.Launch({rows(), 1}, kernel::AddScaled{column, scale, dterms_.data()});
      if (shape.scale) layers_.SumGradient(*shape.scale, terms_.data(), 1, nullptr, column);
    }
    float* dtop = dtop_.Room(rows() * shape.output.inputs());
    PSCTL_TRY(layers_.Backward(shape.output, towers_[head].top(), column, dtop));
    return BackwardStack(towers_[head], dtop, true);
  }

  const Job& job_;
  const Phase& phase_;
  const NetShape& shape_;
  Device& device_;
  DeviceBatch batch_;
  DeviceLayers layers_;
  DataNorm norm_;
  std::vector<Cross> cross_;
  Stack hidden_;
  std::vector<Stack> towers_;
  RowLoss loss_ = {};
  kernel::Drop dropout_ = {};
  std::vector<float> host_outputs_;

  DeviceArray<HeadLoss> head_losses_{device_};
  DeviceArray<size_t> side_columns_{device_};
  DeviceArray<double> pieces_{device_};
  DeviceArray<double> sums_{device_};
  Array input_{device_};
  Array means_{device_};
  Array scales_{device_};
  Array terms_{device_};   // This and its gradient stay null without a linear term.
  Array column_{device_};  // One head's logits, or their gradients.
  Array outputs_{device_};
  Array targets_{device_};
  Array logits_{device_};
  Array doutputs_{device_};
  Array dterms_{device_};
  Array dtop_{device_};
  Array dshared_{device_};
  Array dx0_{device_};
  Array dx_{device_};
  Array dgate_{device_};
  Array dnarrow_{device_};
  std::array<Array, 2> deltas_ = {Array(device_), Array(device_)};
};

}  // namespace

std::unique_ptr<Net> NewDeviceNet(const Job& job, size_t phase, const NetShape& shape,
                                  Device& device, Collective* ranks) {
  return std::make_unique<DeviceNet>(job, job.phases[phase], shape, device, ranks);
}

}  // namespace psctl
