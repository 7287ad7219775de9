// The op `concat`, which puts its inputs side by side, and divides the result into `fields`.
#include "engine/base/bytes.h"
#include "engine/base/cpu.h"
#include "engine/graph/op.h"
#include "engine/ops/short_vectors.h"

namespace psctl {
namespace {

PSCTL_VECTORIZED void CopyBlockOnHost(kernel::Grid grid, kernel::CopyBlock block) {
  WithWidth<32>(
      grid.columns, [=](auto width) __attribute__((always_inline)) {
        for (size_t row = 0; row < grid.rows; ++row) {
          std::memcpy(block.to + row * block.to_width, block.from + row * block.from_width,
                      width * sizeof(float));
        }
      });
}

void Copy(const OpCall& call, kernel::Grid grid, kernel::CopyBlock block) {
  call.on_host() ? CopyBlockOnHost(grid, block) : call.device().Launch(grid, block);
}

// Calls visit(input, first row, rows, first column of the output). The host takes a few rows of all
// inputs at a time, so that it passes over the output only once.
template <typename Visit>
void ForEachBlock(const OpCall& call, Visit visit) {
  constexpr size_t kTileValues = 8192;
  const size_t tile = call.on_host() ? kTileValues / (call.output_width() + 1) + 8 : call.rows();
  for (size_t row = 0; row < call.rows(); row += tile) {
    for (size_t i = 0, column = 0; i < call.input_count(); column += call.input_width(i++)) {
      visit(i, row, std::min(tile, call.rows() - row), column);
    }
  }
}

class ConcatOp final : public Op {
 public:
  explicit ConcatOp(NodeDefinition& node) {
    size_t width = 0;
    for (const Shape& input : node.inputs()) width += input.width();
    node.SetOutputInFields(width);
  }

  Status Forward(OpCall& call) const override {
    float* y = call.NewOutput();
    const size_t all = call.output_width();
    ForEachBlock(call, [&](size_t i, size_t row, size_t rows, size_t column) {
      const size_t width = call.input_width(i);
      Copy(call, {rows, width}, {call.input(i) + row * width, width, y + row * all + column, all});
    });
    return {};
  }

  Status Backward(OpCall& call) const override {
    const size_t all = call.output_width();
    ForEachBlock(call, [&](size_t i, size_t row, size_t rows, size_t column) {
      if (!call.NeedsGradient(i)) return;
      const size_t width = call.input_width(i);
      Copy(call, {rows, width},
           {call.output_gradient() + row * all + column, all, call.NewGradient(i) + row * width,
            width});
    });
    for (size_t i = 0; i < call.input_count(); ++i) {
      if (call.NeedsGradient(i)) call.AddGradient(i, call.NewGradient(i));
    }
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    return onnx.Apply("Concat", {inputs.begin(), inputs.end()}, "axis", 1);
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    ColumnLabels labels;
    for (const ColumnLabels& input : inputs) AppendAll(input, &labels);
    return labels;
  }

  SharedColumns FindSharedColumns(std::span<const SharedColumns> inputs) const override {
    SharedColumns all;
    for (const SharedColumns& input : inputs) all.insert(all.end(), input.begin(), input.end());
    return all;
  }
};

}  // namespace

OpType ConcatType() { return {"concat", 2, OpType::kAnyNumber, OpType::New<ConcatOp>}; }

}  // namespace psctl
