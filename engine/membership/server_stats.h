#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

namespace psctl {

// A server's counters for monitoring. Any thread may read them.
struct ServerStats {
  using Count = std::atomic<uint64_t>;

  explicit ServerStats(size_t tables) : rows(tables), evicted_rows(tables) {}

  Count requests = 0;
  Count failed_requests = 0;
  Count received_bytes = 0;  // Counts whole frames on the data lane.
  Count sent_bytes = 0;
  Count pulled_keys = 0;
  Count pushed_keys = 0;
  Count saves = 0;
  Count generations = 0;
  Count refused_peers = 0;
  Count members = 0;
  std::vector<Count> rows;  // Indexed by table.
  // Indexed by table.
  std::vector<Count> evicted_rows;
};

}  // namespace psctl
