#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/job/job.h"
#include "engine/plugin/state_fields.h"
#include "engine/ps/channel.h"
#include "engine/table/shard.h"

namespace psctl {

// A geo worker's optimizer states for the rows of one table. The worker pulls a row's state when it
// first trains the row, and pushes all states back when the phase run ends. The servers blend the
// states of different workers. Not thread-safe.
//
// If the accessor has no fields for optimizer states, they start fresh and are never sent.
class GeoStates {
 public:
  // Above this many states, all are pushed back early. If the servers cannot store them, the least
  // recently used half is dropped instead.
  static constexpr size_t kMaxStates = size_t{1} << 21;

  // `table` must outlive this.
  GeoStates(const TableSpec& table, size_t index);

  // Queues a pull of the states of those `keys` that are not cached. The keys must be distinct.
  // Call Fill once the channel has drained.
  void PullMissing(Channel& channel, std::span<const uint64_t> keys);
  void Fill();

  // Returns the scalar's optimizer state, followed by the vector's. The pointer is valid until
  // EndRound or PutBack.
  float* StateOf(uint64_t key);
  size_t scalar_width() const { return scalar_width_; }

  // Ends a round of train.push_every batches, and enforces kMaxStates.
  // REQUIRES: the rows' differences have been queued, because that push creates the rows.
  void EndRound(Channel& channel);
  // Queues a push of all states, and drops them. The requirement of EndRound applies.
  void PutBack(Channel& channel);

 private:
  void ForgetOlderHalf();

  const TableSpec& table_;
  const size_t index_;
  const size_t scalar_width_;
  const size_t width_;
  const bool on_servers_;

  // Each row's head holds the round in which the row was last used, and then its state.
  std::unique_ptr<Arena> arena_ = std::make_unique<Arena>();
  Shard states_;
  uint32_t round_ = 0;

  // Buffers for the states that are being pulled or pushed.
  std::vector<uint64_t> keys_;
  std::vector<uint32_t> routing_;
  std::vector<float> values_;
};

}  // namespace psctl
