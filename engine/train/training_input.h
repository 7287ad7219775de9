#pragma once

#include "engine/checkpoint/manifest.pb.h"
#include "engine/cluster/environment.h"
#include "engine/input/online_reader.h"
#include "engine/input/pass_reader.h"
#include "engine/train/plan.h"

namespace psctl {

// A job's training rows, from a list of files or from an online job's folders. It also reads and
// writes the manifest's record of the position in them.
class TrainingInput {
 public:
  // The references must outlive it.
  TrainingInput(const Environment& environment, const Job& job, const Plan& plan,
                TimeSplitWatcher::Check check, Purpose purpose = Purpose::kTraining);

  PassSource& source();

  // Moves to the manifest's position. REQUIRES: source() has not been read from.
  Status Resume(const proto::Manifest& manifest);
  // The fraction of the input before that position. REQUIRES: source() has not been read from.
  double progress() const { return files_ ? files_->progress() : 0; }

  PassLimit Limit(uint64_t examples_before) const;

  // Advances the day count of `manifest` past `pass`, and an online job's position. Returns whether
  // the pass ends a day. REQUIRES: manifest->passes() already includes the pass.
  bool Advance(const Pass& pass, proto::Manifest* manifest) const;

  // Advances the position in the files past `pass`. It can list very many files, so it is changed
  // in place. REQUIRES: the position is the one that the previous call left, if there was one.
  void AdvanceInFiles(const Pass& pass, proto::Manifest* manifest);

 private:
  const Job& job_;
  const Plan& plan_;
  const uint64_t memory_bytes_;
  bool has_advanced_ = false;
  std::optional<PassReader> files_;      // Set unless the job is online.
  std::optional<OnlineReader> folders_;  // Set if the job is online.
};

}  // namespace psctl
