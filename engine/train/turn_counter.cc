#include "engine/train/turn_counter.h"

#include <algorithm>

namespace psctl {

size_t TurnCounter::end() const {
  const MutexLock lock(mutex_);
  return end_;
}

std::optional<size_t> TurnCounter::Next(size_t taken) {
  MutexLock lock(mutex_);
  while (paused_ && failure_.ok()) changed_.Wait(lock);
  const size_t turn = in_step_ ? first_ + taken : begun_;
  if (!failure_.ok() || turn >= end_) return std::nullopt;
  begun_ = std::max(begun_, turn + 1);
  return turn;
}

void TurnCounter::Leave() {
  const MutexLock lock(mutex_);
  --working_;
  changed_.SignalAll();
}

void TurnCounter::Fail(const Status& status) {
  const MutexLock lock(mutex_);
  if (failure_.ok()) failure_ = status;
  changed_.SignalAll();
}

Status TurnCounter::failure() const {
  const MutexLock lock(mutex_);
  return failure_;
}

bool TurnCounter::AwaitWorkers(std::chrono::duration<double> patience) {
  MutexLock lock(mutex_);
  const CondVar::Deadline deadline = CondVar::After(patience);
  while (working_ > 0 && changed_.WaitUntil(lock, deadline)) continue;
  return working_ == 0;
}

size_t TurnCounter::Pause() {
  const MutexLock lock(mutex_);
  paused_ = true;
  return begun_;
}

void TurnCounter::EndAt(size_t end) {
  const MutexLock lock(mutex_);
  end_ = std::min(end_, end);
  paused_ = false;
  changed_.SignalAll();
}

}  // namespace psctl
