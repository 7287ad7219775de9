#pragma once

#include <cstdint>
#include <vector>

#include "engine/data/line_reader.h"
#include "engine/data/rows.h"

namespace psctl {

// A point in a job's input.
struct DataPosition {
  uint64_t epoch = 0;  // From 0.
  size_t file = 0;
  LineMark line;
  uint64_t bad_rows = 0;  // Skipped so far in this epoch.
};

// The rows that every phase runs through before the next are read. Const methods may run
// concurrently.
class Pass {
 public:
  // A batch's keys are numbered in 32 bits, with room to spare.
  static constexpr size_t kMaxKeysPerBatch = size_t{1} << 28;

  // `job` must outlive the pass.
  explicit Pass(const Job& job) : job_(job) {}

  size_t size() const { return size_; }

  // Replaces `batch` with `count` rows from `first` on, or with as many as there are.
  Status Gather(size_t first, size_t count, Rows* batch) const;

  // Where the row at a position of the pass's order lies.
  struct Place {
    const Rows& rows;
    size_t row;
    size_t number;  // In input order, from the start of the pass.
  };
  Place At(size_t position) const {
    return InInputOrder(order_.empty() ? position : order_[position]);
  }
  Place InInputOrder(size_t number) const {
    return {chunks_[number / kChunkRows], number % kChunkRows, number};
  }

  // Of the parsed rows.
  size_t bytes() const;

  // How many bad rows were skipped while this pass was read.
  uint64_t skipped() const { return skipped_; }

  // Gives the rows an order that depends only on the arguments and on size().
  void Shuffle(uint64_t seed, uint64_t pass_number);

  // Where the input goes on after this pass.
  const DataPosition& end() const { return end_; }

  // How much of all epochs' input lies before this pass's end, from 0 to 1. An estimate.
  double progress() const { return progress_; }

 private:
  friend class PassReader;

  // Rows lie in chunks, so that a growing pass is never copied.
  static constexpr size_t kChunkRows = 4096;

  void Clear();

  // Where the next row goes. Count it in size_ once it is there.
  Rows* Tail();

  const Job& job_;
  std::vector<Rows> chunks_;  // Those past the last row are kept for their memory.
  size_t size_ = 0;
  uint64_t skipped_ = 0;
  size_t full_chunk_bytes_ = 0;
  std::vector<uint32_t> order_;  // Empty if the rows are in input order.
  DataPosition end_;
  double progress_ = 0;
};

}  // namespace psctl
