#include "engine/ps/geo_rows.h"

#include <algorithm>

#include "engine/ps/row_traffic.h"

namespace psctl {

GeoRows::GeoRows(const TableSpec& table, size_t index)
    : table_(table), index_(index), states_(table, index) {
  const std::vector<RowInput>& inputs = table.accessor->layout().inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].name == "show") show_input_ = i;
  }
}

std::span<const uint64_t> GeoRows::PullMissing(Channel& channel, const TableStep& step) {
  const size_t known = numbering_.size();
  if (known + step.keys().size() > room_) {
    room_ = 2 * (known + step.keys().size());
    numbering_.Reserve(room_);
  }
  numbers_.clear();
  for (const uint64_t key : step.keys()) numbers_.push_back(numbering_.Add(key));
  const auto missing = numbering_.keys().subspan(known);
  pulled_.resize(numbering_.size() * table_.pull_width());
  RouteKeys(channel.servers(), missing, &routing_);
  PullRows(channel, index_, missing, routing_,
           std::span(pulled_).subspan(known * table_.pull_width()));
  return missing;
}

void GeoRows::Fill(TableStep* step) {
  const size_t width = table_.pull_width();
  local_.insert(local_.end(), pulled_.begin() + static_cast<ptrdiff_t>(local_.size()),
                pulled_.end());
  for (size_t i = 0; i < numbers_.size(); ++i) {
    std::copy_n(&local_[numbers_[i] * width], width, &step->rows[i * width]);
  }
}

Status GeoRows::Train(const TableStep& step, const psctl_step& moment) {
  const std::vector<RowInput>& inputs = table_.accessor->layout().inputs;
  weight_pointers_.clear();
  state_pointers_.clear();
  gradient_pointers_.clear();
  shows_.clear();
  for (size_t i = 0; i < numbers_.size(); ++i) {
    const double* own = step.inputs.data() + i * inputs.size();
    // Keys are numbered in order of first use, so a new key always has the next number.
    if (numbers_[i] == features_.size()) {
      features_.push_back(step.features[i]);
      inputs_.insert(inputs_.end(), own, own + inputs.size());
    } else {
      for (size_t j = 0; j < inputs.size(); ++j) {
        double& merged = inputs_[numbers_[i] * inputs.size() + j];
        merged = MergeInput(inputs[j].merge, merged, own[j]);
      }
    }
    weight_pointers_.push_back(&local_[numbers_[i] * table_.pull_width() + table_.count_columns]);
    state_pointers_.push_back(states_.StateOf(step.keys()[i]));
    gradient_pointers_.push_back(&step.gradients[i * table_.weight_width()]);
    shows_.push_back(show_input_ && own[*show_input_] > 0 ? static_cast<float>(own[*show_input_])
                                                          : 1);
  }
  psctl_update update = {sizeof update,
                         1,
                         numbers_.size(),
                         &moment,
                         weight_pointers_.data(),
                         state_pointers_.data(),
                         gradient_pointers_.data(),
                         shows_.data()};
  PSCTL_TRY(table_.accessor->scalar_optimizer().UpdateAll(update));
  if (table_.dim == 0) return {};
  for (size_t i = 0; i < numbers_.size(); ++i) {
    ++weight_pointers_[i];
    state_pointers_[i] += states_.scalar_width();
    ++gradient_pointers_[i];
  }
  update.width = static_cast<uint32_t>(table_.dim);
  return table_.accessor->vector_optimizer().UpdateAll(update);
}

void GeoRows::Send(Channel& channel, const proto::Request& request, float share) {
  differences_.clear();
  for (size_t row = 0; row < features_.size(); ++row) {
    const size_t end = (row + 1) * table_.pull_width();
    for (size_t i = end - table_.weight_width(); i < end; ++i) {
      differences_.push_back(share * (local_[i] - pulled_[i]));
    }
  }
  const auto trained = numbering_.keys().first(features_.size());
  RouteKeys(channel.servers(), trained, &routing_);
  PushRows(channel, request, index_, {trained, features_, inputs_, differences_}, routing_);
  numbering_.Reset(room_);
  pulled_.clear();
  local_.clear();
  features_.clear();
  inputs_.clear();
  states_.EndRound(channel);
}

}  // namespace psctl
