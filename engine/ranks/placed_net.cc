#include "engine/ranks/placed_net.h"

#include <algorithm>

#include "engine/model/net_graph.h"

namespace psctl {

PlacedNet::PlacedNet(const Job& job, size_t phase, const NetShape& whole, DenseTable& table,
                     Collective& ranks)
    : table_(table), ranks_(ranks), norm_stats_sizes_(ranks.size()) {
  const NetShape own = TrainingGraph(job, phase, {ranks.rank(), ranks.size()}).shape;
  split_ = own.HasSplitLayers();
  unsplit_ = own.UnsplitRanges();
  if (!split_) return;
  norm_stats_sizes_[Partition::kNormStatsOwner] = whole.norm_stats_size * sizeof(double);
  for (Side* side : {&weights_.share, &weights_.blocks, &gradients_.share, &gradients_.blocks}) {
    side->sizes.resize(ranks.size());
  }
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    AddRoutes(whole, TrainingGraph(job, phase, {rank, ranks.size()}).shape, rank);
  }
}

// A share keeps its weights in the order of the whole net, so their owners come in rank order.
void PlacedNet::AddRoutes(const NetShape& whole, const NetShape& share, size_t rank) {
  Partition keeper = {0, ranks_.size()};
  const auto add = [&](Route& route, size_t in_share, size_t in_whole, size_t count) {
    if (rank == ranks_.rank()) {
      route.share.ranges.push_back({in_share, count});
      route.share.sizes[keeper.index] += count * sizeof(float);
    }
    if (keeper.index == ranks_.rank()) {
      route.blocks.ranges.push_back({in_whole - table_.begin(), count});
      route.blocks.sizes[rank] += count * sizeof(float);
    }
  };
  for (size_t i = 0; i < share.tensors.size(); ++i) {
    const Tensor& tensor = share.tensors[i];
    const size_t run = tensor.split == Tensor::Split::kColumns ? tensor.held : tensor.size();
    for (size_t done = 0, count = 0; done < tensor.size(); done += count) {
      const size_t place = whole.tensors[i].offset + tensor.PositionInWhole(done);
      while (place >= keeper.WeightsEnd(whole.weight_count)) ++keeper.index;
      count = std::min(run - done % run, keeper.WeightsEnd(whole.weight_count) - place);
      add(weights_, tensor.offset + done, place, count);
      // The all-reduce has already given every rank the sums of the other tensors.
      if (tensor.split != Tensor::Split::kNone || keeper.index == rank) {
        add(gradients_, tensor.offset + done, place, count);
      }
    }
  }
}

Status PlacedNet::Move(const float* from, const Side& out, float* to, const Side& in) {
  out_.clear();
  for (const auto [first, count] : out.ranges) {
    out_.insert(out_.end(), from + first, from + first + count);
  }
  in_.resize(Total(in.sizes) / sizeof(float));
  PSCTL_TRY(ranks_.AllToAll(out_.data(), out.sizes, in_.data(), in.sizes));
  const float* next = in_.data();
  for (const auto [first, count] : in.ranges) {
    std::copy_n(std::exchange(next, next + count), count, to + first);
  }
  return {};
}

Status PlacedNet::Fetch(DenseValues* values) {
  const std::span<const float> held = table_.weights();
  if (!split_) {
    values->weights.assign(held.begin(), held.end());
    values->norm_stats.assign(table_.norm_stats().begin(), table_.norm_stats().end());
    return {};
  }
  PSCTL_TRY(Move(held.data(), weights_.blocks, values->weights.data(), weights_.share));
  if (values->norm_stats.empty()) return {};
  return ranks_.AllGather(table_.norm_stats().data(), values->norm_stats.data(), norm_stats_sizes_);
}

Status PlacedNet::Update(DenseValues* sums, size_t examples, const psctl_step& step) {
  totals_ = sums->norm_stats;
  totals_.push_back(static_cast<double>(examples));
  PSCTL_TRY(ranks_.AllReduce(std::span(totals_)));
  const auto all_examples = static_cast<size_t>(totals_.back());
  if (all_examples == 0) return {};
  table_.UpdateNormStats(0, std::span(totals_).first(table_.norm_stats().size()));

  for (const auto [first, count] : unsplit_) {
    PSCTL_TRY(ranks_.AllReduce(std::span(sums->weights).subspan(first, count)));
  }
  if (!split_) return table_.Update(0, sums->weights, all_examples, step);
  block_sums_.resize(table_.weights().size());
  PSCTL_TRY(Move(sums->weights.data(), gradients_.share, block_sums_.data(), gradients_.blocks));
  return table_.Update(table_.begin(), block_sums_, all_examples, step);
}

// A moment has a number for each weight, so it takes the weights' route.
Status PlacedNet::ReadState(OptimizerState* state) {
  if (!split_) {
    state->ReadFrom(table_);
    return {};
  }
  OptimizerState held(table_.weights().size(), state->moments.size(), state->counters.size());
  held.ReadFrom(table_);
  for (size_t i = 0; i < held.moments.size(); ++i) {
    PSCTL_TRY(
        Move(held.moments[i].data(), weights_.blocks, state->moments[i].data(), weights_.share));
  }
  // The last rank always holds the net's last block.
  std::vector<size_t> sizes(ranks_.size() - 1);
  sizes.push_back(held.counters.size() * sizeof(float));
  return ranks_.AllGather(held.counters.data(), state->counters.data(), sizes);
}

Status PlacedNet::Write(const DenseValues& values, const OptimizerState& state) {
  std::copy_n(values.norm_stats.begin(), table_.norm_stats().size(), table_.norm_stats().begin());
  if (!split_) {
    std::ranges::copy(values.weights, table_.weights().begin());
    state.WriteTo(&table_);
    return {};
  }
  const auto& [share, blocks] = gradients_;
  PSCTL_TRY(Move(values.weights.data(), share, table_.weights().data(), blocks));
  OptimizerState held(table_.weights().size(), state.moments.size(), 0);
  held.counters = state.counters;
  for (size_t i = 0; i < held.moments.size(); ++i) {
    PSCTL_TRY(Move(state.moments[i].data(), share, held.moments[i].data(), blocks));
  }
  held.WriteTo(&table_);
  return {};
}

}  // namespace psctl
