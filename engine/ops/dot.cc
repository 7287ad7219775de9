// The op `dot`: the dot product of each field of its first input with each field of its second.
#include "engine/base/cpu.h"
#include "engine/graph/op.h"
#include "engine/ops/short_vectors.h"

namespace psctl {
namespace {

// What the kernel computes, with loops along the rows of b and c, which vector instructions suit.
PSCTL_VECTORIZED void MultiplyEachRow(size_t rows, const kernel::BatchedProduct& product,
                                      std::vector<float>* transposed) {
  const auto [m, n, k, a, b, c] = product;
  transposed->resize(k * n);
  std::fill_n(c, rows * m * n, 0.0F);
  for (size_t row = 0; row < rows; ++row) {
    const float* left = a.values + row * m * k;
    const float* right = b.values + row * k * n;
    if (b.across != 1) {
      for (size_t l = 0; l < k; ++l) {
        for (size_t j = 0; j < n; ++j) (*transposed)[l * n + j] = right[l * b.down + j * b.across];
      }
      right = transposed->data();
    }
    WithWidth(
        n, [ =, &product ](auto width) __attribute__((always_inline)) {
          for (size_t i = 0; i < product.m; ++i) {
            for (size_t l = 0; l < product.k; ++l) {
              AddScaled(left[i * product.a.down + l * product.a.across], right + l * width, width,
                        product.c + (row * product.m + i) * width);
            }
          }
        });
  }
}

class DotOp final : public Op {
 public:
  explicit DotOp(NodeDefinition& node) : a_(node.inputs()[0]), b_(node.inputs()[1]) {
    if (a_.dim != b_.dim) {
      node.Fail(fmt::format("the inputs' vectors must be equally wide, but they are {} and {}",
                            a_.ToString(), b_.ToString()));
    }
    node.SetOutput({a_.fields, b_.fields});
  }

  // For each row, y = a * transpose(b).
  Status Forward(OpCall& call) const override {
    Run(call, {a_.fields,
               b_.fields,
               a_.dim,
               {call.input(0), a_.dim, 1},
               {call.input(1), 1, b_.dim},
               call.NewOutput()});
    return {};
  }

  // da = dy * b, and db = transpose(dy) * a.
  Status Backward(OpCall& call) const override {
    const float* dy = call.output_gradient();
    const size_t dim = a_.dim;
    if (call.NeedsGradient(0)) {
      float* da = call.NewGradient(0);
      Run(call, {a_.fields, dim, b_.fields, {dy, b_.fields, 1}, {call.input(1), dim, 1}, da});
      call.AddGradient(0, da);
    }
    if (call.NeedsGradient(1)) {
      float* db = call.NewGradient(1);
      Run(call, {b_.fields, dim, a_.fields, {dy, 1, b_.fields}, {call.input(0), dim, 1}, db});
      call.AddGradient(1, db);
    }
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    const auto in_fields = [&onnx](const std::string& x, Shape shape) {
      const auto fields = static_cast<int64_t>(shape.fields);
      return onnx.Apply("Reshape",
                        {x, onnx.Integers({-1, fields, static_cast<int64_t>(shape.dim)})});
    };
    const std::string a = in_fields(inputs[0], a_);
    const std::string b =
        onnx.Apply("Transpose", {in_fields(inputs[1], b_)}, "perm", OnnxBuilder::Ints{0, 2, 1});
    return onnx.Apply("Flatten", {onnx.Apply("MatMul", {a, b})});
  }

  // A field is known by its first column. The product is the same whichever field comes first.
  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    ColumnLabels labels;
    for (size_t i = 0; i < a_.width(); i += a_.dim) {
      for (size_t j = 0; j < b_.width(); j += b_.dim) {
        labels.push_back({Hash("dot", Mix(inputs[0][i].id) + Mix(inputs[1][j].id))});
      }
    }
    return labels;
  }

 private:
  static void Run(OpCall& call, const kernel::BatchedProduct& product) {
    if (!call.on_host()) return call.device().Launch({call.rows(), product.m * product.n}, product);
    MultiplyEachRow(call.rows(), product, &call.State<std::vector<float>>());
  }

  const Shape a_;
  const Shape b_;
};

}  // namespace

OpType DotType() { return {"dot", 2, 2, OpType::New<DotOp>}; }

}  // namespace psctl
