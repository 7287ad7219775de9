// Sums and exchanges of arrays among ranks. Collective mode is written over this alone, and Open
// MPI and NCCL stand behind it.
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
  using Sizes = std::span<const size_t>;  // In bytes, for parts that lie one after another.

  // A wait asks it again and again, and ends with its failure.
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

  // Arrays may lie in host memory, and for NCCL also on its GPU.
  virtual Status Run(const Operation& operation) = 0;

  // Replaces each value with its sum over the ranks.
  Status AllReduce(std::span<float> values);
  Status AllReduce(std::span<double> values);

  // `parts` has one for each rank, which gets the sum of all ranks' parts for it.
  Status ReduceScatter(const float* parts, Sizes sizes, float* own) {
    return Run({Operation::Kind::kReduceScatter, parts, sizes, own, sizes.subspan(rank(), 1)});
  }

  Status AllGather(const void* own, void* all, Sizes sizes) {
    return Run({Operation::Kind::kAllGather, own, sizes.subspan(rank(), 1), all, sizes});
  }

  Status AllToAll(const void* out, Sizes out_sizes, void* in, Sizes in_sizes) {
    return Run({Operation::Kind::kAllToAll, out, out_sizes, in, in_sizes});
  }

  // These two tell the ranks how much is to come. Each gets a count from every rank.
  Status GatherCounts(size_t own, std::vector<size_t>* all);
  Status ExchangeCounts(std::span<const size_t> to_each, std::vector<size_t>* from_each);

 private:
  Sizes OneCountEach();

  std::vector<size_t> count_sizes_;
};

inline size_t Total(std::span<const size_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), size_t{0});
}

// For host memory.
class CollectiveOfOne final : public Collective {
 public:
  size_t rank() const override { return 0; }
  size_t size() const override { return 1; }
  Status Run(const Operation& operation) override;
};

}  // namespace psctl
