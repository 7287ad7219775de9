#pragma once

#include <vector>

#include "engine/job/job.h"
#include "engine/ps/channel.h"
#include "engine/ps/geo_states.h"
#include "engine/table/sparse_push.h"

namespace psctl {

// A geo worker's local copy of one table: the rows that the worker has used since it last sent its
// differences, and the optimizer states of the rows that it has trained in this phase run.
class GeoRows {
 public:
  // `table` must outlive this.
  GeoRows(const TableSpec& table, size_t index);

  GeoStates& states() { return states_; }

  // Queues a pull of the step's rows that are not cached yet, and returns their keys. Call Fill
  // once the channel has drained.
  std::span<const uint64_t> PullMissing(Channel& channel, const TableStep& step);
  void Fill(TableStep* step);

  // Applies the gradients of the step that was last filled. REQUIRES: states() has been filled too.
  Status Train(const TableStep& step, const psctl_step& moment);

  // Queues a push of the weight changes, scaled by `share`, and of the unscaled inputs. Then drops
  // the cached rows.
  void Send(Channel& channel, const proto::Request& request, float share);

 private:
  const TableSpec& table_;
  const size_t index_;
  std::optional<size_t> show_input_;

  KeyNumbering numbering_;
  size_t room_ = 0;                // The capacity of numbering_.
  std::vector<uint32_t> numbers_;  // The number of each of the step's keys in numbering_.
  std::vector<uint32_t> routing_;
  std::vector<float> pulled_;       // [keys][pull_width], as pulled from the servers.
  std::vector<float> local_;        // The same rows, with the local updates.
  std::vector<uint32_t> features_;  // By key, from its first trained batch.
  std::vector<double> inputs_;      // By key, merged over the trained batches.

  GeoStates states_;

  std::vector<float*> weight_pointers_, state_pointers_;
  std::vector<const float*> gradient_pointers_;
  std::vector<float> shows_;
  std::vector<float> differences_;
};

}  // namespace psctl
