#include "engine/input/read_ahead.h"

#include <algorithm>

#include "engine/base/bytes.h"

namespace psctl {
namespace {

// Appends the rows [begin, end) with all that was read of them.
void AppendRows(const Rows& from, size_t begin, size_t end, Rows* to) {
  if (from.numbers.size() == from.dense.size() && to->numbers.size() == to->dense.size()) {
    const size_t width = from.dense_width;
    AppendAll(std::span(from.numbers).subspan(begin * width, (end - begin) * width), &to->numbers);
  }
  if (from.text_offsets.size() == 1) return to->AddRows(from, begin, end - begin);
  for (size_t row = begin; row < end; ++row) to->AddWholeRow(from, row);
}

}  // namespace

size_t ReadAhead::Piece::bytes() const {
  constexpr size_t kOverhead = 4096;  // So that bad rows and empty files count towards the limit.
  return kOverhead * (1 + block.events.size()) + block.rows.bytes() +
         block.positions.size() * sizeof(RowBlock::Position);
}

ReadAhead::ReadAhead(const Job& job, NextPart next_part, Options options)
    : job_(job), next_part_(std::move(next_part)), options_(options), thread_([this] { Run(); }) {}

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
  for (bool readable = true; readable;) {
    auto opened = next_part_(std::exchange(reader, nullptr));
    if (!opened.ok()) {
      RowBlock block(job_);
      block.events.push_back({0, opened.status()});
      static_cast<void>(Offer(block, true));
      return;
    }
    reader = std::move(*opened);
    if (reader == nullptr) return;
    const bool in_last_part = reader->part() + 1 == reader->CountParts();
    const auto offer = [&](BlockReader::Task /*task*/, RowBlock& block) {
      const Status last = block.events.empty() ? Status() : block.events.back().failure;
      PSCTL_TRY(Offer(block, in_last_part));
      const bool may_be_skipped =
          last.code() == Status::Code::kBadRow && job_.data.max_bad_rows > 0;
      return may_be_skipped ? Status() : last;
    };
    BlockReader blocks(*reader, job_, {options_.threads, true, options_.held_log});
    readable = blocks.Read(nullptr, offer).ok();
  }
}

Status ReadAhead::Offer(RowBlock& block, bool in_last_part) {
  MutexLock lock(mutex_);
  while (!quitting_ && queued_bytes_ >= options_.max_bytes) changed_.Wait(lock);
  if (quitting_) return Stopped("stopped");
  if (used_blocks_.empty()) used_blocks_.emplace_back(job_);
  queue_.push_back({std::exchange(block, std::move(used_blocks_.back())), in_last_part});
  used_blocks_.pop_back();
  queued_bytes_ += queue_.back().bytes();
  changed_.SignalAll();
  return {};
}

Status ReadAhead::TakePiece(const std::function<bool()>& cancelled) {
  MutexLock lock(mutex_);
  while (queue_.empty()) {
    if (cancelled()) return Stopped("stopped");
    changed_.WaitFor(lock, std::chrono::milliseconds(50));
  }
  if (piece_ && used_blocks_.size() < 4 * options_.threads) {
    used_blocks_.push_back(std::move(piece_->block));
  }
  queued_bytes_ -= queue_.front().bytes();
  piece_.emplace(std::move(queue_.front()));
  queue_.pop_front();
  rows_taken_ = events_taken_ = 0;
  in_last_part_ = piece_->in_last_part;
  changed_.SignalAll();
  return {};
}

Result<bool> ReadAhead::Next(Rows* rows, PassLimit room, const std::function<bool()>& cancelled) {
  if (!piece_) PSCTL_TRY(TakePiece(cancelled));
  for (;;) {
    RowBlock& block = piece_->block;
    const bool has_event = events_taken_ < block.events.size();
    const size_t ready = has_event ? block.events[events_taken_].rows_before : block.rows.count;
    if (rows_taken_ < ready) {
      const size_t most = block.rows.bytes() < room.bytes ? room.rows : 1;
      const size_t end = rows_taken_ + std::min(ready - rows_taken_, most);
      AppendRows(block.rows, std::exchange(rows_taken_, end), end, rows);
      position_ = block.positions[end - 1];
      return true;
    }
    if (has_event) {
      const RowBlock::Event& event = block.events[events_taken_++];
      PSCTL_TRY(event.failure);
      event.line.WriteTo(*options_.logger);
    } else if (std::exchange(block.is_last, false)) {
      position_ = block.end;
      return false;
    } else {
      PSCTL_TRY(TakePiece(cancelled));
    }
  }
}

}  // namespace psctl
