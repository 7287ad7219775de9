#include "engine/batch/net_store.h"

#include <algorithm>

namespace psctl {
namespace {

// Calls visit(own, stored, count) for each run of numbers that lies together in both layouts.
template <typename State, typename Visit>
void ForEachStateRun(State& state, DenseTable& table, Visit visit) {
  PSCTL_CHECK(table.weights().size() == state.weight_count);
  for (size_t first = 0; first < state.weight_count; first += kBlockWeights) {
    const size_t width = std::min(kBlockWeights, state.weight_count - first);
    const std::span<float> block = table.BlockState(table.begin() + first);
    PSCTL_CHECK(block.size() == state.moments.size() * width + state.counters.size());
    float* stored = block.data();
    for (auto& moment : state.moments) {
      visit(moment.data() + first, stored, width);
      stored += width;
    }
    visit(state.counters.data(), stored, state.counters.size());
  }
}

}  // namespace

void OptimizerState::ReadFrom(DenseTable& table) {
  ForEachStateRun(*this, table, [](float* own, const float* stored, size_t count) {
    std::copy_n(stored, count, own);
  });
}

void OptimizerState::WriteTo(DenseTable* table) const {
  ForEachStateRun(*this, *table, [](const float* own, float* stored, size_t count) {
    std::copy_n(own, count, stored);
  });
}

}  // namespace psctl
