#pragma once

#include <memory>

#include "engine/job/job.h"
#include "engine/ps/channel.h"

namespace psctl {

// A channel that has joined the servers as one worker. It keeps that worker from getting too far
// ahead of the others.
class WorkerChannel {
 public:
  static Result<WorkerChannel> Open(const Cluster& cluster, const Job& job, size_t worker);

  Channel& operator*() { return *channel_; }
  Channel* operator->() { return channel_.get(); }

  // In async and geo mode, queues the step's weight_decay for every server, if the phase has any.
  // `share` multiplies the learning rates.
  void QueueDecay(size_t phase, const Step& step, double share = 1);

  // Records that a push has been queued.
  void NotePush() { pushed_ = true; }

  // Like Channel::Drain. After a push, it also waits as long as train.max_staleness requires.
  Status DrainInPace();

  // Drains. Other workers then do not wait for this one until the next phase run.
  Status EndPhaseRun();

  void QueuePrefetch(size_t table, std::span<const uint64_t> keys);

 private:
  WorkerChannel() = default;
  void TellLimiter(proto::Request::Op op);

  std::vector<uint32_t> routing_;
  std::unique_ptr<Channel> channel_;
  std::vector<bool> sends_decay_;  // By phase.
  bool paced_ = false;
  bool pushed_ = false;
};

// Returns a request with the fields that every push of `step` shares.
proto::Request PushRequest(size_t phase, const Step& step);

}  // namespace psctl
