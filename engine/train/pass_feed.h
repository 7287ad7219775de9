#pragma once

#include <array>
#include <thread>

#include "engine/data/pass_reader.h"

namespace psctl {

// Reads the next pass on a thread of its own while the present one is in use. So two passes are in
// memory, however long the input is.
class PassFeed {
 public:
  // `reader` and `job` must outlive the feed.
  PassFeed(PassReader& reader, const Job& job) : reader_(reader), passes_{Pass(job), Pass(job)} {}

  ~PassFeed();

  // Starts to read a pass, which gets shuffled if `shuffle` is given. This overwrites the pass
  // before the one that Wait last returned. REQUIRES: Wait has been called since the last Start.
  struct Shuffle {
    uint64_t seed;
    uint64_t pass_number;
  };
  void Start(PassLimit limit, std::optional<Shuffle> shuffle = std::nullopt);

  // Returns the pass that was last started; it is empty at the end of the input.
  Result<const Pass*> Wait();

 private:
  PassReader& reader_;
  std::array<Pass, 2> passes_;
  size_t current_ = 0;
  Status status_;
  std::thread thread_;
};

}  // namespace psctl
