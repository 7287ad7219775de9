#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <thread>

#include "engine/base/logger.h"
#include "engine/base/mutex.h"
#include "engine/formats/reader_status.h"
#include "engine/http/metrics_page.h"

namespace psctl {

// Tracks whether a trainer is making progress, and if not, why. A watchdog thread logs a warning
// when the trainer stalls, since the trainer's own threads may be hung. Thread-safe.
class TrainerStatus {
 public:
  enum class Activity {
    kStarting,
    kRecovering,  // Waiting for a lost process to return.
    kLoading,
    kReading,  // Waiting for the next pass. reader() has the details.
    kTraining,
    kEvaluating,
    kSaving,  // Also covers publishing, and ending a day.
  };

  // How far the run has got. Times are seconds since 1970.
  struct Position {
    uint64_t passes = 0;
    uint64_t examples = 0;
    std::optional<double> data_time;  // The end of an online job's last pass.
  };

  // The state that only the chief knows.
  struct Record {
    double checkpoint_time = 0;
    uint64_t checkpoint_passes = 0;
    uint64_t version = 0;
    uint64_t version_passes = 0;
    std::string gate_fault;  // Empty while the gate is open.
  };

  // `logger` must outlive this.
  TrainerStatus(Logger& logger, double stall_seconds);

  ReaderStatus& reader() { return reader_; }

  // Beginning an activity counts as progress. `detail` is a description for people to read.
  void Begin(Activity activity, std::string detail = {});
  void NoteProgress() { progress_.fetch_add(1, std::memory_order_relaxed); }

  void Set(const Position& position);
  void Set(const Record& record);
  void SetCopiedVersion(uint64_t number) { copied_version_ = static_cast<int64_t>(number); }
  void CountRejectedPass() { ++rejected_passes_; }
  void CountLostTimeSplit() { ++lost_time_splits_; }

  struct Health {
    bool stalled = false;
    std::string description;  // One line.
  };
  Health health() const;

  void AddMetrics(MetricsPage* page) const;

 private:
  using Steady = std::chrono::steady_clock;

  struct State {
    std::string_view name;  // As in psctl_trainer_state.
    std::string description;
    double idle_seconds = 0;
    bool stalled = false;
    bool is_logged = false;  // The code that found the stall has already logged it.
  };

  State Describe() const PSCTL_REQUIRES(mutex_);

  void Watch(const std::stop_token& stop);

  Logger& logger_;
  const double stall_seconds_;
  ReaderStatus reader_;
  std::atomic<uint64_t> progress_ = 0;
  std::atomic<uint64_t> rejected_passes_ = 0;
  std::atomic<uint64_t> lost_time_splits_ = 0;
  std::atomic<int64_t> copied_version_ = -1;  // Negative without publish.to.

  mutable Mutex mutex_;
  Activity activity_ PSCTL_GUARDED_BY(mutex_) = Activity::kStarting;
  std::string detail_ PSCTL_GUARDED_BY(mutex_);
  Steady::time_point last_progress_ PSCTL_GUARDED_BY(mutex_) = Steady::now();
  Position position_ PSCTL_GUARDED_BY(mutex_);
  std::optional<Record> record_ PSCTL_GUARDED_BY(mutex_);

  std::jthread watchdog_;
};

}  // namespace psctl
