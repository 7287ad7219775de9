#include "engine/model/net_shape.h"

#include <algorithm>
#include <cmath>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/model/data_norm.h"

namespace psctl {
namespace {

using Role = Tensor::Role;
using Split = ModelSpec::Split;

// Lays tensors out one after another.
class TensorList {
 public:
  TensorList(NetShape* shape, Partition rank, Precision precision)
      : shape_(*shape), rank_(rank), precision_(precision) {}

  Tensor Add(std::string name, Role role, size_t rows, size_t columns, Split split = Split::kNone) {
    Tensor tensor = {std::move(name), role, shape_.weight_count, rows, columns};
    if (split != Split::kNone && rank_.count > 1) {
      tensor.split = split;
      tensor.first_held = rank_.SliceBegin(split == Split::kRows ? rows : columns);
      tensor.held = rank_.SliceSize(split == Split::kRows ? rows : columns);
    }
    shape_.weight_count += tensor.size();
    total_ += static_cast<double>(rows) * static_cast<double>(columns);
    if (rows > 0 && columns > 0) shape_.tensors.push_back(tensor);
    return tensor;
  }

  LinearShape AddLinear(const std::string& name, size_t inputs, size_t outputs, Role bias,
                        Split split = Split::kNone) {
    return {Add(name + ".weights", Role::kWeights, inputs, outputs, split),
            Add(name + ".bias", bias, 1, outputs), precision_};
  }

  // Changes `*width` to that of the last layer.
  std::vector<LinearShape> AddHidden(const std::string& name, const std::vector<size_t>& widths,
                                     size_t* width, const std::vector<Split>& splits = {}) {
    std::vector<LinearShape> layers;
    for (size_t i = 0; i < widths.size(); ++i) {
      layers.push_back(AddLinear(fmt::format("{}.{}", name, i), std::exchange(*width, widths[i]),
                                 widths[i], Role::kHiddenBias,
                                 splits.empty() ? Split::kNone : splits[i]));
    }
    return layers;
  }

  // As weight_count, but this cannot overflow.
  double total() const { return total_; }

 private:
  NetShape& shape_;
  const Partition rank_;
  const Precision precision_;
  double total_ = 0;
};

void LayOutInput(const Job& job, const Phase& phase, NetShape* shape) {
  size_t column = 0;
  for (const Slot& slot : job.slots) {
    const TableSpec& table = job.tables[slot.table];
    shape->slot_offsets.push_back(column);
    for (size_t i = 0; phase.counts && i < table.count_columns; ++i) {
      shape->side_columns.push_back(column++);
    }
    shape->scalar_columns.push_back(column);
    column += table.weight_width();
  }
  shape->dense_offset = column;
  shape->input_width = column + job.DenseWidth();
  while (column < shape->input_width) shape->side_columns.push_back(column++);
  if (!phase.model.HasLinearTerm()) shape->side_columns.clear();
  shape->norm_stats_size = phase.data_norm ? DataNorm::NormStatsSize(shape->input_width) : 0;
}

float InitialValue(const Tensor& tensor, Random& random) {
  switch (tensor.role) {
    case Role::kWeights:  // With a variance of 1 / inputs.
      return (2 * random.Uniform() - 1) * std::sqrt(3 / static_cast<float>(tensor.rows));
    case Role::kHiddenBias:  // New rows are zeros, and at zero no gradient passes a ReLU.
      return 0.01F;
    case Role::kScale:
      return 1;
    default:
      return 0;
  }
}

Result<NetShape> LayOut(const Job& job, size_t phase, Partition rank) {
  const ModelSpec& model = job.phases[phase].model;
  NetShape shape;
  LayOutInput(job, job.phases[phase], &shape);
  TensorList list(&shape, rank, job.train.precision);
  shape.side_weights =
      list.Add("linear.weights", Role::kLinearWeights, shape.side_columns.size(), 1);
  size_t width = model.IsDeep() ? shape.input_width : 0;
  for (size_t i = 0; i < model.cross_layers; ++i) {
    const std::string name = fmt::format("cross.{}", i);
    CrossShape& layer = shape.cross.emplace_back();
    if (model.cross_rank) {
      layer.down = {list.Add(name + ".down", Role::kWeights, width, *model.cross_rank),
                    {},
                    job.train.precision};
    }
    layer.up = list.AddLinear(name, model.cross_rank.value_or(width), width, Role::kBias);
  }
  shape.hidden = list.AddHidden("hidden", model.hidden, &width, model.splits);
  for (size_t i = 0; i < job.heads.size(); ++i) {
    const std::string prefix = i == 0 ? "" : job.heads[i].name + ".";
    HeadShape& head = shape.heads.emplace_back();
    size_t own_width = width;
    head.hidden = list.AddHidden(prefix + "tower", job.heads[i].hidden, &own_width);
    head.output = list.AddLinear(prefix + "output", own_width, 1, Role::kBias);
    if (i > 0 && model.HasLinearTerm()) head.scale = list.Add(prefix + "scale", Role::kScale, 1, 1);
  }
  if (list.total() > NetShape::kMaxWeights) {
    const double bytes = list.total() * sizeof(float);
    return InvalidArgument(
        "{}: this net has {:.0f} weights, which need {:.0f} bytes ({}); the limit is {} weights",
        model.place, list.total(), bytes, HumanBytes(bytes), NetShape::kMaxWeights);
  }
  return shape;
}

}  // namespace

Result<NetShape> NetShape::Of(const Job& job, size_t phase) { return LayOut(job, phase, {}); }

NetShape NetShape::ShareOf(const Job& job, size_t phase, Partition rank) {
  return *LayOut(job, phase, rank);
}

bool NetShape::HasSplitLayers() const {
  return std::any_of(tensors.begin(), tensors.end(),
                     [](const Tensor& tensor) { return tensor.split != Split::kNone; });
}

Result<std::vector<NetShape>> NetShape::OfAll(const Job& job) {
  std::vector<NetShape> shapes(job.phases.size());
  for (size_t phase = 0; phase < shapes.size(); ++phase) {
    PSCTL_ASSIGN(shapes[phase], Of(job, phase));
  }
  return shapes;
}

DenseValues NetShape::Zeros() const {
  return {AlignedFloats(weight_count), std::vector<double>(norm_stats_size)};
}

DenseValues NetShape::InitialValues(const Job& job, size_t phase) const {
  DenseValues values = Zeros();
  for (const Tensor& tensor : tensors) {
    Random random(job.seed, Hash(job.phases[phase].name), Hash(tensor.name));
    std::generate_n(&values.weights[tensor.offset], tensor.size(),
                    [&] { return InitialValue(tensor, random); });
  }
  // Training adds the opposite to this logit, so that it too starts from even odds.
  values.weights[heads[0].output.bias.offset] =
      static_cast<float>(std::log(job.data.negative_sample_rate));
  DataNorm::Initialize(values.norm_stats);
  return values;
}

double NetShape::WorkerBytes(size_t batch_size) const {
  auto row_floats = static_cast<double>(input_width * (2 + cross.size()));
  for (const Tensor& tensor : tensors) {
    if (tensor.role == Role::kWeights) row_floats += static_cast<double>(tensor.columns);
  }
  // Values and gradients of both; the weights also wait in a buffer in each direction.
  return sizeof(float) *
         (2 * row_floats * static_cast<double>(batch_size) + 4 * static_cast<double>(weight_count));
}

}  // namespace psctl
