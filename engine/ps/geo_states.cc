#include "engine/ps/geo_states.h"

#include <algorithm>

#include "engine/base/hash.h"
#include "engine/ps/row_traffic.h"

namespace psctl {
namespace {

float* StateInRow(Row* row) { return static_cast<float*>(row->head()) + 1; }

}  // namespace

GeoStates::GeoStates(const TableSpec& table, size_t index)
    : table_(table),
      index_(index),
      scalar_width_(table.accessor->scalar_optimizer().StateWidth(1)),
      width_(scalar_width_ + table.accessor->vector_optimizer().StateWidth(table.dim)),
      on_servers_(width_ > 0 && StateFields::Of(*table.accessor).has_value()),
      states_(0, RoundUp(sizeof(float) * (1 + width_), 8)) {}

void GeoStates::PullMissing(Channel& channel, std::span<const uint64_t> keys) {
  if (!on_servers_) return;
  for (const uint64_t key : keys) {
    if (states_.Find(key, Mix(key)) == nullptr) keys_.push_back(key);
  }
  values_.resize(keys_.size() * width_);
  RouteKeys(channel.servers(), keys_, &routing_);
  PullRowStates(channel, index_, keys_, routing_, values_);
}

void GeoStates::Fill() {
  for (size_t i = 0; i < keys_.size(); ++i) {
    Row* row = states_.FindOrAdd(keys_[i], Mix(keys_[i]), *arena_).first;
    std::copy_n(&values_[i * width_], width_, StateInRow(row));
  }
  keys_.clear();
}

float* GeoStates::StateOf(uint64_t key) {
  const auto [row, is_new] = states_.FindOrAdd(key, Mix(key), *arena_);
  if (is_new) {
    states_.ZeroHead(row);
    table_.accessor->scalar_optimizer().Init(1, StateInRow(row));
    table_.accessor->vector_optimizer().Init(table_.dim, StateInRow(row) + scalar_width_);
  }
  std::memcpy(row->head(), &round_, sizeof round_);
  return StateInRow(row);
}

void GeoStates::EndRound(Channel& channel) {
  ++round_;
  if (states_.size() <= kMaxStates) return;
  if (on_servers_) return PutBack(channel);
  ForgetOlderHalf();
}

void GeoStates::PutBack(Channel& channel) {
  if (!on_servers_ || states_.size() == 0) return;
  values_.clear();
  for (uint32_t handle = 0; handle < states_.size(); ++handle) {
    Row* row = states_.At(handle);
    keys_.push_back(row->key);
    values_.insert(values_.end(), StateInRow(row), StateInRow(row) + width_);
  }
  RouteKeys(channel.servers(), keys_, &routing_);
  PushRowStates(channel, index_, keys_, routing_, values_);
  keys_.clear();
  // Drop all states, so that the next phase run starts as it would after a resume.
  states_.Filter(std::vector<uint8_t>(states_.size(), 0));
}

void GeoStates::ForgetOlderHalf() {
  const auto age = [this](uint32_t handle) {
    return round_ - Load<uint32_t>(states_.At(handle)->head());
  };
  std::vector<uint32_t> ages(states_.size());
  for (uint32_t handle = 0; handle < ages.size(); ++handle) ages[handle] = age(handle);
  const auto middle = ages.begin() + static_cast<ptrdiff_t>(kMaxStates / 2);
  std::nth_element(ages.begin(), middle, ages.end());
  std::vector<uint8_t> keep(ages.size());
  for (uint32_t handle = 0; handle < keep.size(); ++handle) {
    keep[handle] = age(handle) < *middle ? 1 : 0;
  }
  states_.Filter(keep);
}

}  // namespace psctl
