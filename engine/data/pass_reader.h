#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "engine/data/file_list.h"
#include "engine/data/pass.h"
#include "engine/data/row_builder.h"
#include "engine/data/row_reader.h"

namespace psctl {

struct PassLimit {
  size_t rows;
  size_t bytes = SIZE_MAX;  // Of parsed rows. A pass may run a little past it.
};

// The size of a job's next training pass, once `rows_so_far` have been trained.
PassLimit TrainingPassLimit(const Job& job, uint64_t rows_so_far);

// Cuts a list of files into passes. A pass may span files, but not epochs. For one thread at a
// time.
class PassReader {
 public:
  // What `world` refers to, and `job`, must outlive the reader.
  PassReader(ReaderWorld world, const Job& job, std::vector<DataFile> inputs, uint64_t epochs = 1);

  // Makes a Read on another thread return kStopped soon, as the world's `cancelled` does.
  void Abandon() { abandoned_ = true; }

  // Goes on from where an earlier reader's pass ended. REQUIRES: Read has not been called.
  Status Resume(const DataPosition& position);

  // As Pass::progress, for what has been read so far.
  double progress() const {
    return Progress(reader_ != nullptr ? reader_->stored_bytes_read() : 0);
  }

  // Replaces `pass` with the next rows; it is empty once there are none. Skips bad rows as far as
  // data.max_bad_rows allows in an epoch. After a failure, neither the reader nor the pass may be
  // used.
  Status Read(PassLimit limit, Pass* pass);

 private:
  Status Open();

  // Adds rows of the open file. Returns whether the pass is full.
  Result<bool> Fill(PassLimit limit, Pass* pass);
  Status SkipBadRow(const Status& fault, Pass* pass);
  double Progress(uint64_t bytes_of_file) const;

  std::atomic<bool> abandoned_ = false;
  ReaderWorld world_;
  const Job& job_;
  const RowBuilder builder_;
  const std::vector<DataFile> inputs_;
  const uint64_t epochs_;
  uint64_t epoch_ = 0;
  size_t file_ = 0;
  uint64_t bad_rows_ = 0;              // In this epoch.
  std::unique_ptr<RowReader> reader_;  // Of file_, once opened.
};

}  // namespace psctl
