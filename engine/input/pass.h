#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/features/rows.h"
#include "engine/formats/row_reader.h"

namespace psctl {

// A split of an online job that is not trained on, although the user did not ask to skip it.
struct LostTimeSplit {
  enum class Cause {
    kMissing,
    kLate,  // It was given up as missing, and arrived afterwards.
    kUnreadable,
    kMisnamed,
  };

  int64_t minute;
  Cause cause;
  std::string reason = {};
};

// A point in a job's input.
struct DataPosition {
  uint64_t epoch = 0;  // From 0.
  size_t file = 0;
  RowMark mark;
  uint64_t bad_rows = 0;  // Skipped so far in this epoch.

  // An online job uses only the fields below, which describe the pass that ends here.
  Period period = {};
  bool left_out = false;  // Whether the user asked to skip the pass.
  // The splits lost since the previous pass. Set only on trainer 0.
  std::vector<LostTimeSplit> lost = {};
};

// The rows that go through every phase before the next rows do. With several trainers, a Pass holds
// one trainer's share of them. Const methods may run concurrently.
class Pass {
 public:
  // A batch's keys are numbered in 32 bits, with room to spare.
  static constexpr size_t kMaxKeysPerBatch = size_t{1} << 28;

  // `job` must outlive the pass.
  explicit Pass(const Job& job) : job_(job) {}

  size_t size() const { return size_; }

  // Each trainer's size(), and their sum.
  std::span<const size_t> shares() const {
    return shares_.empty() ? std::span(&size_, 1) : std::span(shares_);
  }
  size_t total() const { return total_; }

  // Replaces `batch` with `count` rows from position `first` on, or fewer at the end of the pass.
  Status Gather(size_t first, size_t count, Rows* batch) const;

  // Where a row is stored. At looks a row up by its position in training order, and ByNumber by its
  // storage order.
  struct Place {
    const Rows& rows;
    size_t row;
    size_t number;  // The index in storage order, which for a lone trainer is input order.
  };
  Place At(size_t position) const { return ByNumber(order_.empty() ? position : order_[position]); }
  Place ByNumber(size_t number) const {
    return {chunks_[number / kChunkRows], number % kChunkRows, number};
  }

  // A row's position in the input, from the start of the whole pass.
  size_t InputPosition(size_t number) const {
    return positions_.empty() ? number : positions_[number];
  }

  // A hash of the parsed rows, in storage order.
  uint64_t Fingerprint() const;

  // The memory used by the parsed rows.
  size_t bytes() const;

  // How many bad rows were skipped while this pass was read.
  uint64_t skipped() const { return skipped_; }

  // Defines a permutation that depends only on the seed, the pass number and the number of rows.
  struct Shuffling {
    std::vector<uint32_t> Order(size_t rows) const;

    uint64_t seed;
    uint64_t pass_number;
  };
  void Shuffle(Shuffling shuffling) { order_ = shuffling.Order(size_); }

  // Returns an empty pass that covers the same range of the input.
  Pass WithoutRows() const;

  // Where reading continues after this pass.
  const DataPosition& end() const { return end_; }

  // The estimated fraction of the input, over all epochs, that precedes the end of this pass.
  double progress() const { return progress_; }

 private:
  friend class RowShuffler;
  friend class OnlineReader;
  friend class PassReader;

  // Consecutive rows of the input that one trainer read.
  struct RowRange {
    size_t reader;
    size_t rows;
  };

  // Rows are stored in chunks, so that a growing pass is never copied.
  static constexpr size_t kChunkRows = 4096;

  void Clear();

  // Returns the chunk to append the next row to. Call Count after appending it.
  Rows* Tail();
  void Count();

  const Job& job_;
  std::vector<Rows> chunks_;  // Unused chunks are kept to reuse their memory.
  size_t size_ = 0;
  size_t total_ = 0;
  uint64_t skipped_ = 0;
  size_t full_chunk_bytes_ = 0;
  std::vector<uint32_t> order_;   // Empty if the rows are in input order.
  std::vector<RowRange> ranges_;  // Used until the pass is shuffled among trainers.
  std::vector<size_t> shares_;    // Empty for a lone trainer.
  // Each row's input position. Empty for a lone trainer.
  std::vector<uint32_t> positions_;
  DataPosition end_;
  double progress_ = 0;
};

}  // namespace psctl
