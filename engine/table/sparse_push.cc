#include "engine/table/sparse_push.h"

namespace psctl {

PushView PushView::Take(const RowLayout& layout, size_t count, ArrayReader* arrays) {
  PushView push;
  push.keys = arrays->Take<uint64_t>(count);
  push.inputs = arrays->Take<double>(push.keys.size() * layout.inputs.size());
  push.gradients = arrays->Take<float>(push.keys.size() * layout.weight_width());
  push.features = arrays->Take<uint32_t>(push.keys.size());
  return push;
}

size_t PushView::RecordBytes(const RowLayout& layout) {
  return sizeof(uint64_t) + layout.inputs.size() * sizeof(double) +
         layout.weight_width() * sizeof(float) + sizeof(uint32_t);
}

void SparsePush::Clear() {
  keys_.clear();
  features_.clear();
  inputs_.clear();
  gradients_.clear();
}

void SparsePush::Append(const PushView& push) {
  AppendAll(push.keys, &keys_);
  AppendAll(push.features, &features_);
  AppendAll(push.inputs, &inputs_);
  AppendAll(push.gradients, &gradients_);
}

void SparsePush::Merge(const RowLayout& layout, std::span<const PushView> pushes, Partition owner) {
  const size_t input_width = layout.inputs.size();
  const size_t width = layout.weight_width();
  size_t most_keys = 0;
  for (const PushView& push : pushes) most_keys += push.keys.size();
  numbering_.Reset(most_keys);
  features_.resize(most_keys);
  inputs_.resize(most_keys * input_width);
  gradients_.resize(most_keys * width);
  for (const PushView& push : pushes) {
    for (size_t i = 0; i < push.keys.size(); ++i) {
      if (owner.count > 1 && !owner.OwnsShard(ShardOf(push.keys[i]))) continue;
      const size_t known = numbering_.size();
      const size_t number = numbering_.Add(push.keys[i]);
      const bool first = number == known;
      if (first) features_[number] = push.features[i];
      for (size_t j = 0; j < input_width; ++j) {
        double& sum = inputs_[number * input_width + j];
        const double input = push.inputs[i * input_width + j];
        sum = first ? input : MergeInput(layout.inputs[j].merge, sum, input);
      }
      float* __restrict sum = &gradients_[number * width];
      const float* __restrict gradient = &push.gradients[i * width];
      for (size_t j = 0; j < width; ++j) sum[j] = first ? gradient[j] : sum[j] + gradient[j];
    }
  }
  keys_.assign(numbering_.keys().begin(), numbering_.keys().end());
  features_.resize(keys_.size());
  inputs_.resize(keys_.size() * input_width);
  gradients_.resize(keys_.size() * width);
}

PushView PushMerger::Finish(const RowLayout& layout) {
  PushView result = pushes_.empty() ? PushView() : pushes_[0];
  if (pushes_.size() > 1) {
    merged_.Merge(layout, pushes_);
    result = merged_.view();
  }
  pushes_.clear();
  return result;
}

}  // namespace psctl
