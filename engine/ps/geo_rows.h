#pragma once

#include <memory>
#include <vector>

#include "engine/job/job.h"
#include "engine/ps/channel.h"
#include "engine/table/shard.h"
#include "engine/table/sparse_push.h"

namespace psctl {

// A geo worker's copy of one table: the rows that it has met since it last sent its differences,
// and the optimizers' states of those that it has met lately.
class GeoRows {
 public:
  // Past this many states, the half that was used longest ago starts anew.
  static constexpr size_t kMaxStates = size_t{1} << 21;

  // `table` must outlive this.
  GeoRows(const TableSpec& table, size_t index);

  // Queues a pull of the step's rows that are not here. Once it has drained, call Fill.
  void PullMissing(Channel& channel, const TableStep& step);
  void Fill(TableStep* step);

  // Applies the gradients of the step that was last filled.
  Status Train(const TableStep& step, const psctl_step& moment);

  // Queues `share` of what training has changed, with the whole of the inputs, and forgets the
  // rows.
  void Send(Channel& channel, const proto::Request& request, float share);

 private:
  float* StateOf(uint64_t key);
  void ForgetOldStates();

  const TableSpec& table_;
  const size_t index_;
  const size_t scalar_state_;
  const size_t vector_state_;
  std::optional<size_t> show_input_;

  KeyNumbering numbering_;
  size_t room_ = 0;                // Of numbering_.
  std::vector<uint32_t> numbers_;  // Of the step's keys.
  std::vector<uint32_t> routing_;
  std::vector<float> pulled_;       // [keys][pull_width], as the servers had them,
  std::vector<float> local_;        // and as they are here.
  std::vector<uint32_t> features_;  // These two are merged over the batches that were trained.
  std::vector<double> inputs_;

  // A row's head is the round in which it was last used, and then its two states.
  std::unique_ptr<Arena> arena_ = std::make_unique<Arena>();
  Shard states_;
  uint32_t round_ = 0;

  std::vector<float*> weight_pointers_, state_pointers_;
  std::vector<const float*> gradient_pointers_;
  std::vector<float> shows_;
  std::vector<float> differences_;
};

}  // namespace psctl
