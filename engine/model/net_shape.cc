#include "engine/model/net_shape.h"

#include <algorithm>
#include <cmath>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/model/data_norm.h"

namespace psctl {

Result<NetShape> NetShape::Of(const Job& job, size_t phase) {
  const Phase& spec = job.phases[phase];
  NetShape shape;
  for (const Slot& slot : job.slots) {
    const TableSpec& table = job.tables[slot.table];
    shape.slot_offsets.push_back(shape.dense_offset);
    shape.dense_offset += spec.counts ? table.pull_width() : table.weight_width();
  }
  shape.input_width = shape.dense_offset + job.dense.size();
  shape.summary_size = spec.data_norm ? DataNorm::SummarySize(shape.input_width) : 0;

  std::vector<size_t> widths = spec.model.hidden;
  widths.insert(widths.begin(), shape.input_width);
  widths.push_back(spec.heads.size());
  double weights = 0;  // A double cannot overflow.
  for (size_t i = 1; i < widths.size(); ++i) {
    weights += (static_cast<double>(widths[i - 1]) + 1) * static_cast<double>(widths[i]);
  }
  if (weights > kMaxWeights) {
    return InvalidArgument(
        "{}: this net has {:.0f} weights, which need {:.0f} bytes ({}); the limit is {} weights",
        spec.model.place, weights, weights * sizeof(float), HumanBytes(weights * sizeof(float)),
        kMaxWeights);
  }

  const auto add = [&shape](std::string name, size_t rows, size_t columns) {
    return Tensor{std::move(name),
                  std::exchange(shape.weight_count, shape.weight_count + rows * columns), rows,
                  columns};
  };
  for (size_t i = 0; i + 1 < widths.size(); ++i) {
    const std::string name = i + 2 == widths.size() ? "output" : fmt::format("hidden.{}", i);
    shape.layers.push_back(
        {add(name + ".weights", widths[i], widths[i + 1]), add(name + ".bias", 1, widths[i + 1])});
  }
  return shape;
}

Result<std::vector<NetShape>> NetShape::OfAll(const Job& job) {
  std::vector<NetShape> shapes(job.phases.size());
  for (size_t phase = 0; phase < shapes.size(); ++phase) {
    PSCTL_ASSIGN(shapes[phase], Of(job, phase));
  }
  return shapes;
}

std::vector<Tensor> NetShape::Tensors() const {
  std::vector<Tensor> tensors;
  for (const LinearShape& layer : layers) {
    tensors.push_back(layer.weights);
    tensors.push_back(layer.bias);
  }
  return tensors;
}

DenseValues NetShape::Zeros() const {
  return {std::vector<float>(weight_count), std::vector<double>(summary_size)};
}

DenseValues NetShape::InitialValues(uint64_t seed, const std::string& phase_name) const {
  DenseValues values = Zeros();
  for (const LinearShape& layer : layers) {
    Random random(seed, Hash(phase_name), Hash(layer.weights.name));
    // A variance of 1 / inputs.
    const float range = std::sqrt(3 / static_cast<float>(layer.inputs()));
    for (size_t i = 0; i < layer.weights.size(); ++i) {
      values.weights[layer.weights.offset + i] = (2 * random.Uniform() - 1) * range;
    }
    // New rows are zeros, and with a bias of zero no gradient would pass a ReLU to change that.
    if (&layer != &layers.back()) {
      std::fill_n(&values.weights[layer.bias.offset], layer.bias.size(), 0.01F);
    }
  }
  DataNorm::Initialize(values.summary);
  return values;
}

double NetShape::WorkerBytes(size_t batch_size) const {
  auto row_floats = static_cast<double>(input_width);
  for (const LinearShape& layer : layers) row_floats += static_cast<double>(layer.outputs());
  // Values and gradients of both; the weights also wait in a buffer in each direction.
  return sizeof(float) *
         (2 * row_floats * static_cast<double>(batch_size) + 4 * static_cast<double>(weight_count));
}

}  // namespace psctl
