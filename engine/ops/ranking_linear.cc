#include "engine/ops/ranking_linear.h"

#include <algorithm>

#include "engine/base/bytes.h"
#include "engine/base/cpu.h"

namespace psctl {
namespace {

// The product of some columns of a layer's input with their rows of its weights.
class PartialProduct {
 public:
  bool empty() const { return runs_.empty(); }

  // Adds a column of one of the call's inputs.
  void AddColumn(size_t input, size_t column, size_t weight_row) {
    const bool continues = !empty() && runs_.back().input == input &&
                           runs_.back().column + runs_.back().count == column;
    if (!continues) runs_.push_back({input, column, weight_row, 0});
    ++runs_.back().count;
    ++width_;
  }

  // Finds those rows in the layer's weights, which must stay as they are until the last Compute.
  void SetWeights(const float* all, size_t outputs) {
    if (runs_.size() == 1) {
      weights_ = all + runs_[0].weight_row * outputs;
      return;
    }
    float* to = AtLeast(width_ * outputs, &gathered_weights_);
    weights_ = to;
    for (const Run& run : runs_) {
      to = std::copy_n(all + run.weight_row * outputs, run.count * outputs, to);
    }
  }

  // Writes y[rows][outputs], from the first rows of the inputs. Without columns, that is zeros.
  void Compute(const OpCall& call, size_t rows, float* y) {
    call.device().Multiply(
        {rows, call.output_width(), width_, {GatherColumns(call, rows)}, {weights_}, y});
  }

 private:
  // Adjacent columns of one input.
  struct Run {
    size_t input;
    size_t column;
    size_t weight_row;
    size_t count;
  };

  const float* GatherColumns(const OpCall& call, size_t rows) {
    if (runs_.size() == 1 && call.input_width(runs_[0].input) == width_) {
      return call.input(runs_[0].input);
    }
    float* to = AtLeast(rows * width_, &gathered_columns_);
    for (size_t row = 0; row < rows; ++row) {
      for (const Run& run : runs_) {
        const float* from = call.input(run.input) + row * call.input_width(run.input);
        to = std::copy_n(from + run.column, run.count, to);
      }
    }
    return gathered_columns_.data();
  }

  std::vector<Run> runs_;
  size_t width_ = 0;
  const float* weights_ = nullptr;
  AlignedFloats gathered_weights_;
  AlignedFloats gathered_columns_;
};

// Adds shared[items][width] to one candidate's y[items][width], and own[width] to each row of it.
PSCTL_VECTORIZED void AddPartialProducts(const float* __restrict shared,
                                         const float* __restrict own, size_t items, size_t width,
                                         bool relu, float* __restrict y) {
  for (; items > 0; --items, shared += width, y += width) {
    for (size_t i = 0; i < width; ++i) {
      const float sum = y[i] + own[i] + shared[i];
      y[i] = relu && sum < 0 ? 0 : sum;
    }
  }
}

class RankingLinear final : public RankingOp {
 public:
  RankingLinear(LinearShape layer, const Sharing& sharing, size_t node)
      : layer_(std::move(layer)), last_(node) {
    const std::vector<Node>& nodes = sharing.graph().nodes;
    AddInput(sharing, nodes[node].inputs[0]);
    const auto is_followed_by = [&](std::string_view op) {
      return last_ + 1 < nodes.size() && nodes[last_ + 1].type->name == op &&
             nodes[last_ + 1].inputs[0] == last_ && sharing.readers()[last_] == 1;
    };
    if (is_followed_by("positions")) positions_ = nodes[++last_].tensors[0];
    relu_ = is_followed_by("activation") &&
            nodes[last_ + 1].description.Find("function")->text == "relu";
    if (relu_) ++last_;
  }

  const std::vector<size_t>& inputs() const { return inputs_; }
  size_t last() const { return last_; }
  bool SavesWork() const { return !of_request_.empty() || !of_candidate_.empty(); }

  // The shared columns of an input that also has others are read from its first candidate.
  void Begin(OpCall& call, const Step& /*shared*/) override {
    const float* weights = call.context().weights;
    const size_t width = layer_.outputs();
    for (PartialProduct* part : {&of_request_, &of_candidate_, &of_row_}) {
      part->SetWeights(weights + layer_.weights.offset, width);
    }
    const size_t items = call.rows() / call.examples();
    float* sums = AtLeast(items * width, &request_sums_);
    of_request_.Compute(call, items, sums);
    AddBias(layer_, weights, Activation::kNone, items, sums);
    if (!positions_) return;
    call.device().Launch(
        {items, width}, kernel::AddPositions{call.output_items(), sums, width,
                                             weights + positions_->offset, positions_->rows, sums});
  }

  Status Forward(OpCall& call) override {
    const size_t width = layer_.outputs();
    const size_t items = call.rows() / call.examples();
    float* y = call.NewOutput();
    float* own = AtLeast(call.examples() * width, &candidate_sums_);
    of_row_.Compute(call, call.rows(), y);
    of_candidate_.Compute(call, call.examples(), own);
    for (size_t i = 0; i < call.examples(); ++i) {
      AddPartialProducts(request_sums_.data(), own + i * width, items, width, relu_,
                         y + i * items * width);
    }
    return {};
  }

 private:
  // Reads the inputs of a `concat` or a `repeat` in place of its output, which then need not be
  // computed.
  void AddInput(const Sharing& sharing, size_t node) {
    const Node& input = sharing.graph().nodes[node];
    for (const size_t part : input.type->name == "concat" ? input.inputs : std::vector{node}) {
      const std::optional<size_t> repeated = sharing.RepeatedBy(part);
      const SharedColumns& shared = sharing.ColumnsOf(part);
      for (size_t column = 0; column < shared.size(); ++column) {
        PartialProduct& product = shared[column] ? of_request_ : repeated ? of_candidate_ : of_row_;
        product.AddColumn(inputs_.size(), column, weight_rows_++);
      }
      inputs_.push_back(repeated.value_or(part));
    }
  }

  const LinearShape layer_;
  std::vector<size_t> inputs_;
  size_t weight_rows_ = 0;  // How many of them the inputs so far have.

  // The nodes after the layer that it does the work of, to save passes over its output.
  std::optional<Tensor> positions_;
  bool relu_ = false;
  size_t last_;

  PartialProduct of_request_;
  PartialProduct of_candidate_;
  PartialProduct of_row_;
  AlignedFloats request_sums_;    // [one candidate's rows][outputs], with the bias and positions.
  AlignedFloats candidate_sums_;  // [candidates][outputs]
};

}  // namespace

std::optional<RankingForm> LinearForRanking(const LinearShape& layer, const Sharing& sharing,
                                            size_t node) {
  if (!sharing.HasEqualRows(node)) return std::nullopt;
  auto op = std::make_unique<RankingLinear>(layer, sharing, node);
  if (!op->SavesWork()) return std::nullopt;
  RankingForm form = {nullptr, op->inputs(), op->last()};
  form.op = std::move(op);
  return form;
}

}  // namespace psctl
