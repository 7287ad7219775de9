#pragma once

#include <thread>

#include "engine/base/mutex.h"
#include "engine/cluster/environment.h"
#include "engine/saved_model/destination.h"

namespace psctl {

// Copies a run's versions to publish.to on a thread of its own, so that neither a slow store nor an
// outage holds up training. It warns of a failure, and tries again until it is destroyed or the run
// is stopped. Thread-safe.
class VersionCopier {
 public:
  // Begins with the versions that the run has now. `environment` must outlive this.
  // REQUIRES: publish.to is set.
  VersionCopier(const Environment& environment, const PublishSpec& publish, const std::string& run);
  VersionCopier(const VersionCopier&) = delete;
  VersionCopier& operator=(const VersionCopier&) = delete;
  ~VersionCopier();

  // Says that the run has released another version.
  void Wake();

  // Makes one more attempt, and waits for its outcome.
  Status Finish();

  // The run must keep its versions from this number on: the later ones have not been copied, and
  // this one shows that the destination is the run's own.
  uint64_t newest_copied() const { return newest_copied_; }

  // As in Destination::Progress, for the run's newest version. False while that is not known.
  bool needs_base() const;

 private:
  void Run();
  Status CopyAndPrune(uint64_t request);
  void Report(const Status& outcome);

  const Environment& environment_;
  const size_t keep_;
  Destination destination_;
  std::atomic<uint64_t> newest_copied_ = 0;
  std::atomic<bool> ending_ = false;

  mutable Mutex mutex_;
  CondVar changed_;
  uint64_t requests_ PSCTL_GUARDED_BY(mutex_) = 1;
  uint64_t answered_ PSCTL_GUARDED_BY(mutex_) = 0;  // The requests before the last attempt began.
  Status outcome_ PSCTL_GUARDED_BY(mutex_);         // Of the last attempt.
  bool needs_base_ PSCTL_GUARDED_BY(mutex_) = false;

  // Only the thread uses these.
  bool failed_to_copy_ = false;
  bool failed_to_prune_ = false;

  std::thread thread_;
};

}  // namespace psctl
