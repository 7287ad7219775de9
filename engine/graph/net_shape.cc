#include "engine/graph/net_shape.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/base/random.h"
#include "engine/graph/norm_stats.h"

namespace psctl {
namespace {

float InitialValue(const Tensor& tensor, Random& random) {
  switch (tensor.role) {
    case Tensor::Role::kWeights:  // With a variance of 1 / inputs.
      return (2 * random.Uniform() - 1) * std::sqrt(3 / static_cast<float>(tensor.rows));
    case Tensor::Role::kHiddenBias:  // New rows are zeros, and at zero no gradient passes a ReLU.
      return 0.01F;
    case Tensor::Role::kScale:
    case Tensor::Role::kGain:
      return 1;
    case Tensor::Role::kLeak:
      return 0.25F;
    default:
      return 0;
  }
}

}  // namespace

bool NetShape::HasSplitLayers() const {
  return std::ranges::any_of(
      tensors, [](const Tensor& tensor) { return tensor.split != Tensor::Split::kNone; });
}

std::vector<WeightRange> NetShape::UnsplitRanges() const {
  std::vector<WeightRange> ranges;
  bool follows_split = true;
  for (const Tensor& tensor : tensors) {
    const bool is_split = tensor.split != Tensor::Split::kNone;
    if (std::exchange(follows_split, is_split) && !is_split) ranges.push_back({tensor.offset, 0});
    if (!is_split) ranges.back().count += tensor.size();
  }
  return ranges;
}

std::vector<double> NetShape::NormDecays() const {
  std::vector<double> decays;
  for (const NormBuffer& norm : norms) {
    decays.insert(decays.end(), norm.size(),
                  norm.memory == NormBuffer::Memory::kLong ? 0.9999999 : 0.9);
  }
  return decays;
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
  values.weights[head_biases[0]] = static_cast<float>(std::log(job.data.negative_sample_rate));
  for (const NormBuffer& norm : norms) {
    InitializeNormStats(norm.memory == NormBuffer::Memory::kLong ? 1e4 : 1e-3,
                        norm.In(values.norm_stats));
  }
  return values;
}

}  // namespace psctl
