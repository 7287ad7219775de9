#pragma once

#include <chrono>
#include <thread>

namespace psctl {

// Implementations are thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;

  // Seconds since an arbitrary start. Never goes back.
  virtual double Now() const = 0;

  // Seconds since 1970, for timestamps that are shown to users.
  virtual double UnixTime() const = 0;

  virtual void Sleep(double seconds) const = 0;
};

class SystemClock final : public Clock {
 public:
  double Now() const override { return Seconds(std::chrono::steady_clock::now()); }
  double UnixTime() const override { return Seconds(std::chrono::system_clock::now()); }
  void Sleep(double seconds) const override {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  }

 private:
  template <typename TimePoint>
  static double Seconds(TimePoint time) {
    return std::chrono::duration<double>(time.time_since_epoch()).count();
  }
};

}  // namespace psctl
