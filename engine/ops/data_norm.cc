// The op `data_norm`, which centres and scales each column by running statistics. It never uses the
// batch's own, so training and serving compute the same thing.
#include "engine/base/cpu.h"
#include "engine/graph/norm_stats.h"
#include "engine/graph/op.h"

namespace psctl {
namespace {

// Each row adds this to Q, which bounds the scale of a constant column.
constexpr double kEpsilon = 1e-4;

PSCTL_VECTORIZED void Accumulate(std::span<const float> x, const float* means, size_t width,
                                 double* __restrict sums, double* __restrict squares) {
  for (size_t row = 0; row < x.size(); row += width) {
    for (size_t i = 0; i < width; ++i) {
      const double deviation = x[row + i] - means[i];
      sums[i] += x[row + i];
      squares[i] += deviation * deviation;
    }
  }
}

class DataNormOp final : public Op {
 public:
  explicit DataNormOp(NodeDefinition& node)
      : norm_(node.AddNorm(node.attributes().String("name", std::nullopt),
                           node.inputs()[0].width())) {
    node.SetOutput(node.inputs()[0]);
  }

  Status Forward(OpCall& call) const override {
    auto& state = call.State<State>(call.device());
    state.factors.Compute(norm_.In(call.context().norm_stats));
    state.means.Upload(state.factors.means);
    state.scales.Upload(state.factors.scales);
    if (call.context().training) Measure(call, state);
    call.device().Launch({call.rows(), norm_.width},
                         kernel::Normalize{call.input(0), norm_.width, state.means.data(),
                                           state.scales.data(), call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    const float* scales = call.State<State>(call.device()).scales.data();
    call.device().Launch({call.rows(), norm_.width},
                         kernel::ScaleColumns{call.output_gradient(), norm_.width, scales});
    call.AddGradient(0, call.output_gradient());
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    NormFactors factors;
    factors.Compute(norm_.In(onnx.values().norm_stats));
    const std::string centred = onnx.Apply("Sub", {inputs[0], onnx.Floats(factors.means)});
    return onnx.Mul(centred, onnx.Floats(factors.scales));
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return inputs[0];
  }

 private:
  struct State {
    explicit State(Device& device) : means(device), scales(device), pieces(device), sums(device) {}

    NormFactors factors;
    DeviceArray<float> means;
    DeviceArray<float> scales;
    DeviceArray<double> pieces;
    DeviceArray<double> sums;
  };

  // Writes what the batch adds to N, S and Q.
  void Measure(OpCall& call, State& state) const {
    const size_t width = norm_.width;
    const auto rows = static_cast<double>(call.rows());
    double* increments = norm_.In(call.context().norm_increments).data();
    std::fill_n(increments, width, rows);
    if (call.on_host()) {
      std::fill_n(increments + width, width, 0);
      std::fill_n(increments + 2 * width, width, rows * kEpsilon);
      return Accumulate({call.input(0), call.output_size()}, state.means.data(), width,
                        increments + width, increments + 2 * width);
    }
    Device& device = call.device();
    const size_t pieces = kernel::CountPieces(call.rows());
    device.Launch({pieces, width},
                  kernel::MeasureColumns{call.input(0), call.rows(), width, state.means.data(),
                                         kEpsilon, state.pieces.Room(pieces * 2 * width)});
    device.Launch({1, 2 * width}, kernel::SumPieces<double>{state.pieces.data(), pieces, 2 * width,
                                                            state.sums.Room(2 * width)});
    device.Download(state.sums.data(), 2 * width * sizeof(double), increments + width);
  }

  const NormBuffer norm_;
};

}  // namespace

OpType DataNormType() { return {"data_norm", 1, 1, OpType::New<DataNormOp>}; }

}  // namespace psctl
