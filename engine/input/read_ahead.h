#pragma once

#include <deque>
#include <functional>
#include <thread>

#include "engine/base/mutex.h"
#include "engine/formats/block_reader.h"
#include "engine/input/pass_source.h"

namespace psctl {

// Parses a series of files, or parts of files, on background threads before their rows are needed.
// This lets several threads parse one file, and all trainers parse at once although their files
// take turns in a pass.
class ReadAhead {
 public:
  // Returns a reader positioned at the next part to read, or null after the last part. Its argument
  // is the previous part's reader, if any, for reuse. It is called on a background thread.
  using NextPart = std::function<Result<std::unique_ptr<RowReader>>(std::unique_ptr<RowReader>)>;

  struct Options {
    size_t threads;
    size_t max_bytes;  // Parsing waits while this much has not been taken.

    // Next writes what the readers have logged to `held_log` to `logger`, when it reaches that row.
    HeldLog* held_log;
    Logger* logger;
  };

  // `job` and the loggers must outlive this object. The destructor waits for any read in progress.
  ReadAhead(const Job& job, NextPart next_part, Options options);
  ~ReadAhead();

  // Like RowReader::Next, but may add several rows: at most room.rows, of which only the last may
  // reach room.bytes. It returns false at the end of each part, and the next call continues with
  // the following part. While waiting, it fails with kStopped once `cancelled` returns true.
  // REQUIRES: a part remains to be read.
  Result<bool> Next(Rows* rows, PassLimit room, const std::function<bool()>& cancelled);
  RowMark mark() const { return position_.mark; }
  uint64_t stored_bytes_read() const { return position_.stored_bytes; }
  // Whether the current part is the last of its file.
  bool in_last_part() const { return in_last_part_; }

 private:
  struct Piece {
    size_t bytes() const;

    RowBlock block;
    bool in_last_part;
  };

  void Run();
  // Queues the block, and leaves a used one in its place. Fails if no more are needed.
  Status Offer(RowBlock& block, bool in_last_part);
  Status TakePiece(const std::function<bool()>& cancelled);

  const Job& job_;
  const NextPart next_part_;
  const Options options_;
  std::optional<Piece> piece_;
  size_t rows_taken_ = 0;  // Of piece_.
  size_t events_taken_ = 0;
  RowBlock::Position position_;
  bool in_last_part_ = true;

  Mutex mutex_;
  CondVar changed_;
  std::deque<Piece> queue_ PSCTL_GUARDED_BY(mutex_);
  size_t queued_bytes_ PSCTL_GUARDED_BY(mutex_) = 0;
  std::vector<RowBlock> used_blocks_ PSCTL_GUARDED_BY(mutex_);  // Kept for their memory.
  bool quitting_ PSCTL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace psctl
