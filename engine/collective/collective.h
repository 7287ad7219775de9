// Collective operations on arrays. Collective mode uses only this interface, which Open MPI and
// NCCL implement.
#pragma once

#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "engine/base/status.h"

namespace psctl {

// All ranks must make the same calls in the same order, and each call returns once this rank has
// its result. For one thread at a time. After a failure, only the destructor may be called.
class Collective {
 public:
  using Sizes = std::span<const size_t>;  // The sizes in bytes of consecutive parts of an array.

  // Polled during every wait. If it returns a failure, the wait ends with that failure.
  using Check = std::function<Status()>;

  struct Operation {
    enum class Kind { kSumFloats, kSumDoubles, kReduceScatter, kAllGather, kAllToAll };

    Kind kind;
    const void* out;
    Sizes out_sizes;
    void* in;
    Sizes in_sizes;
  };

  virtual ~Collective() = default;

  virtual size_t rank() const = 0;
  virtual size_t size() const = 0;

  // Arrays are in host memory, unless whatever made this object says that they are a device's.
  virtual Status Run(const Operation& operation) = 0;

  // Replaces each value with its sum over the ranks.
  Status AllReduce(std::span<float> values);
  Status AllReduce(std::span<double> values);

  // `parts` has one part for each rank. Rank r receives, in `own`, the sum of part r over all
  // ranks.
  Status ReduceScatter(const float* parts, Sizes sizes, float* own) {
    return Run({Operation::Kind::kReduceScatter, parts, sizes, own, sizes.subspan(rank(), 1)});
  }

  Status AllGather(const void* own, void* all, Sizes sizes) {
    return Run({Operation::Kind::kAllGather, own, sizes.subspan(rank(), 1), all, sizes});
  }

  Status AllToAll(const void* out, Sizes out_sizes, void* in, Sizes in_sizes) {
    return Run({Operation::Kind::kAllToAll, out, out_sizes, in, in_sizes});
  }

  // Sends `own` to every rank, and fills `all` with each rank's count. Ranks use this to learn how
  // much data an AllGather will bring.
  Status GatherCounts(size_t own, std::vector<size_t>* all);
  // Sends to_each[r] to rank r, and fills `from_each` with the count from each rank. Ranks use this
  // to learn how much data an AllToAll will bring.
  Status ExchangeCounts(std::span<const size_t> to_each, std::vector<size_t>* from_each);

 private:
  Sizes OneCountEach();

  std::vector<size_t> count_sizes_;
};

inline size_t Total(std::span<const size_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), size_t{0});
}

// The Collective of a job with a single rank. It supports only host memory.
class CollectiveOfOne final : public Collective {
 public:
  size_t rank() const override { return 0; }
  size_t size() const override { return 1; }
  Status Run(const Operation& operation) override;
};

}  // namespace psctl
