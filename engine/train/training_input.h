#pragma once

#include "engine/checkpoint/manifest.pb.h"
#include "engine/cluster/environment.h"
#include "engine/input/online_reader.h"
#include "engine/input/pass_reader.h"
#include "engine/train/plan.h"

namespace psctl {

// A job's training rows, from a list of files or from an online job's folders, and what a manifest
// says of how far they have been read.
class TrainingInput {
 public:
  // The references must outlive it.
  TrainingInput(const Environment& environment, const Job& job, const Plan& plan,
                TimeSplitWatcher::Check check, Purpose purpose = Purpose::kTraining);

  PassSource& source();

  // REQUIRES, for these two: the source has not been used.
  Status Resume(const proto::Manifest& manifest);
  double progress() const { return files_ ? files_->progress() : 0; }

  PassLimit Limit(uint64_t examples_before) const;

  // Moves the position and the days of `manifest` past a pass, which it counts already. Returns
  // whether that ends a day. REQUIRES: the position is the one that the last call left, if any.
  bool Advance(const Pass& pass, proto::Manifest* manifest);

 private:
  const Job& job_;
  const Plan& plan_;
  const uint64_t memory_bytes_;
  bool has_advanced_ = false;
  std::optional<PassReader> files_;  // One of these two.
  std::optional<OnlineReader> folders_;
};

}  // namespace psctl
