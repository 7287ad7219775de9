#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "engine/cluster/environment.h"

namespace psctl {

// Makes a stop of any process of a job reach the chief first, so that it can save. Another trainer
// that is told to stop only says so, and trains on until the chief has ended the generation.
class StopRelay {
 public:
  // All three are called from another thread.
  struct Peers {
    std::function<void()> announce;  // Tells the chief that this process wants to stop.
    std::function<bool()> any_wants_to_stop;
    std::function<bool()> is_generation_over;
  };

  // `environment` must outlive this.
  StopRelay(const Environment& environment, bool is_chief, Peers peers)
      : environment_{environment.files,
                     environment.clock,
                     environment.transport,
                     environment.logger,
                     stop_,
                     environment.memory_bytes,
                     environment.status,
                     environment.modules},
        thread_([this, &own = environment.stop, is_chief,
                 peers = std::move(peers)](const std::stop_token& token) {
          do {
            if (own && !is_chief) peers.announce();
            stop_ = is_chief ? own || peers.any_wants_to_stop() : own && peers.is_generation_over();
          } while (!stop_ && SleepUnlessStopped(token, std::chrono::milliseconds(20)));
        }) {}

  // The same environment, except that its `stop` says when this trainer is to stop.
  const Environment& environment() const { return environment_; }

 private:
  std::atomic<bool> stop_ = false;
  const Environment environment_;
  std::jthread thread_;
};

}  // namespace psctl
