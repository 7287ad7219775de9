// The ops `data_norm` and `batch_norm`, which centre and scale each column by running statistics.
// In training, only batch_norm uses the batch's own statistics instead.
#include "engine/base/cpu.h"
#include "engine/graph/norm_stats.h"
#include "engine/graph/op.h"
#include "engine/ops/column_sums.h"

namespace psctl {
namespace {

PSCTL_VECTORIZED void Accumulate(std::span<const float> x, const float* means, size_t width,
                                 double* __restrict sums, double* __restrict squares) {
  for (size_t row = 0; row < x.size(); row += width) {
    for (size_t i = 0; i < width; ++i) {
      const double deviation = double{x[row + i]} - means[i];
      sums[i] += x[row + i];
      squares[i] += deviation * deviation;
    }
  }
}

class ColumnNormOp : public Op {
 public:
  // Each row adds `epsilon` to Q, which bounds the scale of a constant column.
  ColumnNormOp(NodeDefinition& node, NormBuffer::Memory memory, double epsilon)
      : norm_(node.AddNorm(node.attributes().String("name", std::nullopt), node.inputs()[0].width(),
                           memory)),
        epsilon_(epsilon) {
    node.SetOutput(node.inputs()[0]);
  }

  Status Forward(OpCall& call) const override {
    const size_t width = norm_.width;
    auto& state = call.State<State>(call.device());
    float* means = state.means.Room(width);
    float* scales = state.scales.Room(width);
    call.device().Launch(
        {1, width},
        kernel::ReadNormStats{norm_.In(call.context().norm_stats).data(), width, means, scales});
    if (call.context().training) Measure(call, state);
    if (UsesBatch(call)) {
      call.device().Launch(
          {1, width},
          kernel::FitBatch{static_cast<double>(call.rows()), width, means, Increments(call) + width,
                           state.batch_means.Room(width), state.batch_scales.Room(width)});
      means = state.batch_means.data();
      scales = state.batch_scales.data();
    }
    call.device().Launch({call.rows(), width},
                         kernel::Normalize{call.input(0), width, means, scales, call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    const size_t width = norm_.width;
    auto& state = call.State<State>(call.device());
    float* dy = call.output_gradient();
    if (UsesBatch(call)) {
      float* sums = state.gradient_sums.Room(2 * width);
      state.column_sums.SumLikeOutput(call, dy, nullptr, sums);
      state.column_sums.SumLikeOutput(call, dy, call.output(), sums + width);
      call.device().Launch(
          {call.rows(), width},
          kernel::BatchNormGradient{call.output(), width, state.batch_scales.data(), sums,
                                    sums + width, 1 / static_cast<float>(call.rows()), dy});
    } else {
      call.device().Launch({call.rows(), width},
                           kernel::ScaleColumns{dy, width, state.scales.data()});
    }
    call.AddGradient(0, dy);
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    NormFactors factors;
    factors.Compute(norm_.In(onnx.values().norm_stats));
    const std::string centred = onnx.Apply("Sub", {inputs[0], onnx.Floats(factors.means)});
    return onnx.Mul(centred, onnx.Floats(factors.scales));
  }

  SharedColumns FindSharedColumns(std::span<const SharedColumns> inputs) const override {
    return inputs[0];
  }

 private:
  struct State {
    explicit State(Device& owner) : device(owner) {}

    Device& device;
    DeviceArray<float> means{device};
    DeviceArray<float> scales{device};
    DeviceArray<double> pieces{device};
    DeviceArray<float> batch_means{device};
    DeviceArray<float> batch_scales{device};
    DeviceArray<float> gradient_sums{device};
    ColumnSums column_sums{device};
  };

  virtual bool UsesBatch(const OpCall& call) const = 0;

  // [3][width]: what the batch adds to N, S and Q.
  double* Increments(const OpCall& call) const {
    return norm_.In(call.context().norm_increments).data();
  }

  // Fills the increments, with deviations from the running means.
  void Measure(OpCall& call, State& state) const {
    const size_t width = norm_.width;
    double* sums = Increments(call);
    if (call.on_host()) {
      const auto rows = static_cast<double>(call.rows());
      std::fill_n(sums, width, rows);
      std::fill_n(sums + width, width, 0);
      std::fill_n(sums + 2 * width, width, rows * epsilon_);
      return Accumulate({call.input(0), call.output_size()}, state.means.data(), width,
                        sums + width, sums + 2 * width);
    }
    const size_t pieces = kernel::CountPieces(call.rows());
    call.device().Launch({pieces, width}, kernel::MeasureColumns{
                                              call.input(0), call.rows(), width, state.means.data(),
                                              epsilon_, state.pieces.Room(pieces * 3 * width)});
    call.device().Launch({1, 3 * width},
                         kernel::SumPieces<double>{state.pieces.data(), pieces, 3 * width, sums});
  }

  const NormBuffer norm_;
  const double epsilon_;
};

class DataNormOp final : public ColumnNormOp {
 public:
  explicit DataNormOp(NodeDefinition& node) : ColumnNormOp(node, NormBuffer::Memory::kLong, 1e-4) {}

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return inputs[0];
  }

 private:
  bool UsesBatch(const OpCall& /*call*/) const override { return false; }
};

class BatchNormOp final : public ColumnNormOp {
 public:
  explicit BatchNormOp(NodeDefinition& node)
      : ColumnNormOp(node, NormBuffer::Memory::kShort, kernel::kNormEpsilon) {
    // Steps without any items would let the statistics decay to nothing.
    if (node.inputs()[0].items) node.Fail("a batch norm needs a row for each example");
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return Relabelled("batch_norm", inputs[0]);
  }

 private:
  // A frozen net must compute what it will when it scores. A lone row would become all zeros.
  bool UsesBatch(const OpCall& call) const override {
    return call.context().training && call.context().phase.trains_dense && call.rows() > 1;
  }
};

}  // namespace

OpType DataNormType() { return {"data_norm", 1, 1, OpType::New<DataNormOp>}; }
OpType BatchNormType() { return {"batch_norm", 1, 1, OpType::New<BatchNormOp>}; }

}  // namespace psctl
