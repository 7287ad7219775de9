#include "engine/table/sparse_push.h"

namespace psctl {
namespace {

template <typename T>
void AppendTo(std::span<const T> values, std::vector<T>* to) {
  to->insert(to->end(), values.begin(), values.end());
}

}  // namespace

void SparsePush::Clear() {
  keys_.clear();
  features_.clear();
  inputs_.clear();
  gradients_.clear();
}

void SparsePush::Append(const PushView& push) {
  AppendTo(push.keys, &keys_);
  AppendTo(push.features, &features_);
  AppendTo(push.inputs, &inputs_);
  AppendTo(push.gradients, &gradients_);
}

void SparsePush::Merge(const RowLayout& layout, std::span<const PushView> pushes) {
  const size_t input_width = layout.inputs.size();
  const size_t width = layout.weight_width();
  size_t most_keys = 0;
  for (const PushView& push : pushes) most_keys += push.keys.size();
  Clear();
  numbering_.Reset(most_keys);
  for (const PushView& push : pushes) {
    for (size_t i = 0; i < push.keys.size(); ++i) {
      const PushView record = {push.keys.subspan(i, 1), push.features.subspan(i, 1),
                               push.inputs.subspan(i * input_width, input_width),
                               push.gradients.subspan(i * width, width)};
      const size_t number = numbering_.Add(push.keys[i]);
      if (number == keys_.size()) {
        Append(record);
        continue;
      }
      for (size_t j = 0; j < input_width; ++j) {
        double& input = inputs_[number * input_width + j];
        input = MergeInput(layout.inputs[j].merge, input, record.inputs[j]);
      }
      for (size_t j = 0; j < width; ++j) gradients_[number * width + j] += record.gradients[j];
    }
  }
}

}  // namespace psctl
