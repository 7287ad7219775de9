#include "engine/input/read_ahead.h"

namespace psctl {
namespace {

constexpr size_t kPieceRows = 1024;
constexpr size_t kPieceBytes = 1 << 20;

}  // namespace

size_t ReadAhead::Piece::bytes() const {
  constexpr size_t kOverhead = 4096;  // So that bad rows and empty files count towards the limit.
  return kOverhead + rows.bytes() + places.size() * sizeof(Place);
}

ReadAhead::ReadAhead(const Job& job, NextPart next_part)
    : job_(job), next_part_(std::move(next_part)), thread_([this] { Run(); }) {}

ReadAhead::~ReadAhead() {
  {
    const MutexLock lock(mutex_);
    quitting_ = true;
  }
  changed_.SignalAll();
  thread_.join();
}

void ReadAhead::Run() {
  std::unique_ptr<RowReader> reader;
  for (bool more = true, between_parts = true; more;) {
    Piece piece(job_);
    if (between_parts) {
      auto opened = next_part_(std::exchange(reader, nullptr));
      if (opened.ok() && *opened == nullptr) return;
      piece.failure = opened.status();
      if (opened.ok()) reader = std::move(*opened);
    }
    if (reader != nullptr) Fill(*reader, &piece);
    between_parts = piece.ends_part;
    const bool readable =
        piece.failure.ok() || (reader != nullptr && piece.failure.code() == Status::Code::kBadRow);
    more = Offer(std::move(piece)) && readable;
  }
}

void ReadAhead::Fill(RowReader& reader, Piece* piece) const {
  while (piece->rows.count < kPieceRows && piece->rows.bytes() < kPieceBytes && !quitting_) {
    auto more = reader.Next(&piece->rows);
    piece->places.push_back(
        {reader.mark(), reader.stored_bytes_read(), reader.part() + 1 == reader.CountParts()});
    piece->failure = more.status();
    piece->ends_part = more.ok() && !*more;
    if (!more.ok() || !*more) return;
  }
}

bool ReadAhead::Offer(Piece piece) {
  MutexLock lock(mutex_);
  while (!quitting_ && queued_bytes_ >= kMaxBytes) changed_.Wait(lock);
  queued_bytes_ += piece.bytes();
  queue_.push_back(std::move(piece));
  changed_.SignalAll();
  return !quitting_;
}

Status ReadAhead::TakePiece(const std::function<bool()>& cancelled) {
  MutexLock lock(mutex_);
  while (queue_.empty()) {
    if (cancelled()) return Stopped("stopped");
    changed_.WaitFor(lock, std::chrono::milliseconds(50));
  }
  queued_bytes_ -= queue_.front().bytes();
  piece_.emplace(std::move(queue_.front()));
  queue_.pop_front();
  taken_ = 0;
  changed_.SignalAll();
  return {};
}

Result<bool> ReadAhead::Next(Rows* rows, const std::function<bool()>& cancelled) {
  for (;;) {
    if (!piece_) PSCTL_TRY(TakePiece(cancelled));
    if (taken_ < piece_->rows.count) {
      place_ = piece_->places[taken_];
      rows->AddWholeRow(piece_->rows, taken_++);
      return true;
    }
    const Piece piece = std::move(*piece_);
    piece_.reset();
    if (!piece.places.empty()) place_ = piece.places.back();
    PSCTL_TRY(piece.failure);
    if (piece.ends_part) return false;
  }
}

}  // namespace psctl
