#pragma once

namespace psctl {

// The timeouts that follow from cluster.deadline_seconds, all in seconds.
struct Deadline {
  // The interval between heartbeats.
  double beat() const { return seconds < 30 ? seconds / 30 : 1; }

  // After this much silence from a peer, its link is closed. That is well before the job ends, so
  // that a new process has time to replace the peer.
  double link_timeout() const { return seconds / 3; }

  // After this much silence from a peer, the job ends.
  double seconds;
};

}  // namespace psctl
