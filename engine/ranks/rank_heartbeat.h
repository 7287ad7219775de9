#pragma once

#include <atomic>
#include <optional>
#include <thread>
#include <vector>

#include "engine/base/mutex.h"
#include "engine/collective/mpi_world.h"
#include "engine/membership/deadline.h"
#include "engine/ranks/heartbeat.pb.h"

namespace psctl {

// Detects that another rank has failed or stopped answering, so that no collective waits for ever.
// On a background thread, rank 0 exchanges heartbeats with every other rank, and forwards any
// failure to all of them. Thread-safe.
class RankHeartbeat {
 public:
  // `world` must outlive this.
  RankHeartbeat(MpiWorld& world, Deadline deadline);

  // Fails once any rank has failed or is lost.
  Status Check() const;

  // Fails only once a rank is lost. A rank that has merely failed still executes rank 0's commands.
  Status CheckAlive() const;

  // Reports this rank's outcome, and waits until all ranks have ended or one is lost. Returns
  // Check().
  Status End(const Status& outcome);

  // Tells rank 0 that this rank wants to stop.
  void AnnounceStop();
  // On rank 0: a rank that has announced that.
  std::optional<size_t> StoppingRank() const;

 private:
  using Note = proto::RankNote;

  struct Peer {
    size_t rank;
    double silent_seconds = 0;
    bool ended = false;
  };

  void Run(const std::stop_token& stop);

  Status Advance(double seconds) PSCTL_REQUIRES(mutex_);
  void HandleNote(size_t from, const Note& note) PSCTL_REQUIRES(mutex_);
  void RecordFailure(Note::Kind kind, const Status& failure) PSCTL_REQUIRES(mutex_);
  void Tell(Note::Kind kind, const Status& status = {}) PSCTL_REQUIRES(mutex_);

  MpiWorld& world_;
  const Deadline deadline_;
  std::atomic<bool> has_failed_ = false;  // Whether Check fails.

  mutable Mutex mutex_;
  CondVar changed_;
  // On rank 0, all other ranks. Elsewhere, only rank 0.
  std::vector<Peer> peers_ PSCTL_GUARDED_BY(mutex_);
  double beat_seconds_ PSCTL_GUARDED_BY(mutex_) = 0;
  Status failure_ PSCTL_GUARDED_BY(mutex_);
  Status loss_ PSCTL_GUARDED_BY(mutex_);
  std::optional<size_t> stopping_ PSCTL_GUARDED_BY(mutex_);
  bool ended_ PSCTL_GUARDED_BY(mutex_) = false;
  bool closed_ PSCTL_GUARDED_BY(mutex_) = false;

  std::jthread thread_;
};

}  // namespace psctl
