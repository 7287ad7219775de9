// Training that leaves out quiet units, beside the plain layers. All values are small whole
// numbers, so the order of a sum cannot matter, and the results must be equal.
#include "engine/ops/activation_sparsity.h"

#include <cmath>
#include <set>

#include "engine/base/random.h"
#include "engine/device/kernels.h"
#include "engine/ops/linear_math.h"
#include "engine/ops/mlp.h"
#include "tests/support/expect.h"

namespace psctl::test {
namespace {

using Matrix = std::vector<float>;

Matrix DrawSigns(Random& random, size_t count, size_t one_in = 1) {
  Matrix values(count);
  for (float& value : values) {
    if (random.Below(one_in) == 0) value = random.Below(2) == 0 ? -1 : 1;
  }
  return values;
}

// Layers that are run with linear_math.h.
struct PlainLayers {
  // Of a hundred units, `quiet` fire for at most `strays` rows.
  void AddLayer(Random& random, size_t width, size_t quiet, size_t strays) {
    const size_t inputs = values.back().size() / rows;
    LinearShape& layer = layers.emplace_back();
    layer.weights = {"w", Tensor::Role::kWeights, weights.size(), inputs, width};
    layer.bias = {"b", Tensor::Role::kBias, weights.size() + inputs * width, 1, width};
    const Matrix drawn = DrawSigns(random, inputs * width, 8);
    weights.insert(weights.end(), drawn.begin(), drawn.end());
    weights.resize(weights.size() + width);

    Matrix y(rows * width);
    LinearForward(layer, weights.data(), Activation::kNone, rows, values.back().data(), y.data());
    for (size_t unit = 0; unit < width; ++unit) {
      if (random.Below(100) >= quiet) continue;
      Matrix sums;
      for (size_t row = 0; row < rows; ++row) sums.push_back(y[row * width + unit]);
      std::ranges::sort(sums, std::greater());
      weights[layer.bias.offset + unit] = -sums[random.Below(strays + 1)];
    }
    AddBias(layer, weights.data(), Activation::kRelu, rows, y.data());
    const kernel::Drop drop = {y.data(), width, dropout.rate, Hash("w", dropout.seed), 0, 0};
    for (size_t i = 0; dropout.rate > 0 && i < rows * ((width + 3) / 4); ++i) {
      drop(i % rows, i / rows);
    }
    values.push_back(y);
  }

  // Returns the input's gradient.
  Matrix Backward(Matrix dy, float* gradients) const {
    for (size_t i = layers.size(); i-- > 0;) {
      for (size_t j = 0; j < dy.size(); ++j) {
        dy[j] = values[i + 1][j] > 0 ? dy[j] / (1 - dropout.rate) : 0;
      }
      LinearWeightGradients(layers[i], rows, values[i].data(), dy.data(), gradients);
      Matrix dx(values[i].size());
      LinearInputGradient(layers[i], weights.data(), rows, dy.data(), {dx.data()});
      dy = dx;
    }
    return dy;
  }

  size_t rows;
  Dropout dropout;
  std::vector<Matrix> values;  // The input, then each layer's output.
  std::vector<LinearShape> layers = {};
  Matrix weights = {};
};

TEST(ActivationSparsity, TrainingGivesWhatPlainLayersGive) {
  Random random(1);
  std::vector<LinearShape> layers(3);
  Mlp mlp(layers);  // It serves all rounds, so its buffers hold leftovers.
  std::set<std::pair<bool, bool>> cases;
  for (int round = 0; round < 40; ++round) {
    const size_t rows = 120 + random.Below(150);
    PlainLayers plain = {
        rows, {round % 4 == 0 ? 0.5F : 0}, {DrawSigns(random, rows * (1 + random.Below(60)))}};
    bool was_full = true;
    for (size_t i = 0; i < layers.size(); ++i) {
      const size_t width = 120 + random.Below(100);
      plain.AddLayer(random, width, std::array{0, 50, 90, 100}[random.Below(4)],
                     round % 5 == 0 ? 0 : 20);
      ActivationSparsity sparsity;
      sparsity.Fit(plain.values.back().data(), rows, width);
      cases.emplace(std::exchange(was_full, sparsity.full()), sparsity.full());
    }
    layers = plain.layers;

    const Matrix& expected = plain.values.back();
    const float* y =
        mlp.Forward(plain.weights.data(), rows, plain.values[0].data(), plain.dropout, true);
    ASSERT_TRUE(Matrix(y, y + expected.size()) == expected) << round;

    Matrix dy = DrawSigns(random, expected.size(), 4);
    Matrix plain_gradients(plain.weights.size());
    const Matrix plain_dx = plain.Backward(dy, plain_gradients.data());
    Matrix gradients(plain.weights.size(), 7);
    const bool adds = round % 3 == 0;
    Matrix dx(plain_dx.size(), 5);
    mlp.Backward(plain.weights.data(), dy, gradients.data(), InputGradient{dx.data(), adds});
    for (float& value : dx) value -= adds ? 5 : 0;
    ASSERT_TRUE(dx == plain_dx) << round;
    ASSERT_TRUE(gradients == plain_gradients) << round;
  }
  EXPECT_EQ(cases.size(), 4) << "a layer's input and output must each be full, and not";
}

TEST(ActivationSparsity, KeepsAValueThatIsNoNumber) {
  constexpr size_t kSide = 256;
  Matrix values(kSide * kSide);
  values[kSide + 200] = NAN;  // In a row that is not sampled.
  ActivationSparsity sparsity;
  sparsity.Fit(values.data(), kSide, kSide);
  ASSERT_FALSE(sparsity.full());
  AlignedFloats buffer;
  EXPECT_TRUE(std::isnan(sparsity.Pack(values, &buffer).back()));
}

}  // namespace
}  // namespace psctl::test
