#pragma once

#include <chrono>

namespace psctl {

// Implementations are thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;

  // Seconds since an arbitrary start. Never goes back.
  virtual double Now() const = 0;
};

class SteadyClock final : public Clock {
 public:
  double Now() const override {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
  }
};

}  // namespace psctl
