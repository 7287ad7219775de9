#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "engine/collective/mpi_world.h"
#include "engine/ps/deadline.h"

namespace psctl {

// Tells a rank that another has failed or fallen silent, so that none waits for ever. On a thread
// of its own, rank 0 trades heartbeats with every other, and passes on what it learns. Thread-safe.
class Watch {
 public:
  // `world` must outlive this.
  Watch(MpiWorld& world, Deadline deadline);

  // Fails once any rank has failed or is lost.
  Status Check() const;

  // Fails only once one is lost. A rank that has failed still does what rank 0 asks.
  Status CheckAlive() const;

  // Says how this rank has ended, and waits until all have, or one is lost. Returns Check().
  Status End(const Status& outcome);

 private:
  enum class Kind : char { kBeat, kEnded, kFailed, kLost, kClosed };

  struct Peer {
    size_t rank;
    double silent_seconds = 0;
    bool ended = false;
  };

  void Run(const std::stop_token& stop);

  // These need the mutex.
  Status Advance(double seconds);
  void Hear(const MpiWorld::Note& note);
  void Learn(Kind kind, const Status& failure);
  void Tell(Kind kind, const Status& status = {});

  MpiWorld& world_;
  const Deadline deadline_;
  std::atomic<bool> troubled_ = false;  // Whether Check fails.

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Peer> peers_;  // Rank 0, or for that rank all others.
  double beat_seconds_ = 0;
  Status failure_;
  Status loss_;
  bool ended_ = false;
  bool closed_ = false;

  std::jthread thread_;
};

}  // namespace psctl
