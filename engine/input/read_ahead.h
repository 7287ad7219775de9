#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <thread>

#include "engine/base/mutex.h"
#include "engine/formats/row_reader.h"

namespace psctl {

// Parses a series of files, or parts of files, on a background thread before their rows are needed.
// This lets all trainers parse at once, although their files take turns in a pass.
class ReadAhead {
 public:
  static constexpr size_t kMaxBytes = size_t{256} << 20;

  // Returns a reader positioned at the next part to read, or null after the last part. Its argument
  // is the previous part's reader, if any, for reuse. It is called on the background thread.
  using NextPart = std::function<Result<std::unique_ptr<RowReader>>(std::unique_ptr<RowReader>)>;

  // `job` must outlive this object. The destructor waits for any read in progress.
  ReadAhead(const Job& job, NextPart next_part);
  ~ReadAhead();

  // Like RowReader::Next. It returns false at the end of each part, and the next call continues
  // with the following part. While waiting, it fails with kStopped once `cancelled` returns true.
  // REQUIRES: a part remains to be read.
  Result<bool> Next(Rows* rows, const std::function<bool()>& cancelled);
  RowMark mark() const { return place_.mark; }
  uint64_t stored_bytes_read() const { return place_.stored_bytes; }
  // Whether the current part is the last of its file.
  bool in_last_part() const { return place_.in_last_part; }

 private:
  struct Place {
    RowMark mark;
    uint64_t stored_bytes = 0;
    bool in_last_part = true;
  };

  // A block of parsed rows, possibly followed by a failure or by the end of the part.
  struct Piece {
    explicit Piece(const Job& job) : rows(job) {}
    size_t bytes() const;

    Rows rows;
    std::vector<Place> places;  // The position after each row, and after any failure or end.
    Status failure;
    bool ends_part = false;
  };

  void Run();
  void Fill(RowReader& reader, Piece* piece) const;
  bool Offer(Piece piece);
  Status TakePiece(const std::function<bool()>& cancelled);

  const Job& job_;
  const NextPart next_part_;
  std::optional<Piece> piece_;
  size_t taken_ = 0;  // The rows of piece_ already returned.
  Place place_;

  Mutex mutex_;
  CondVar changed_;
  std::deque<Piece> queue_ PSCTL_GUARDED_BY(mutex_);
  size_t queued_bytes_ PSCTL_GUARDED_BY(mutex_) = 0;
  std::atomic<bool> quitting_ = false;
  std::thread thread_;
};

}  // namespace psctl
