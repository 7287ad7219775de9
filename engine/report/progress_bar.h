#pragma once

#include <span>
#include <string>

#include "engine/base/clock.h"
#include "engine/base/logger.h"
#include "engine/base/mutex.h"
#include "engine/features/rows.h"
#include "engine/model/task_metrics.h"

namespace psctl {

// The status line of a run: how far it is, its rate, the time left, and the AUC or RMSE of the pass
// so far. It does nothing unless the logger is interactive. Thread-safe.
class ProgressBar {
 public:
  // The references must outlive the bar.
  ProgressBar(Logger& logger, const Clock& clock, const Job& job)
      : logger_(logger), clock_(clock), job_(job) {}
  ~ProgressBar();

  // Starts a phase run over `rows` rows. `from` and `to` are the fractions of the run that are
  // complete before and after the whole pass.
  void Begin(size_t phase, uint64_t pass, size_t rows, double from, double to);

  void Add(const Rows& batch, std::span<const float> logits);

 private:
  std::string Draw(double now) const PSCTL_REQUIRES(mutex_);

  Logger& logger_;
  const Clock& clock_;
  const Job& job_;
  Mutex mutex_;

  // Of the run in this process.
  double start_time_ PSCTL_GUARDED_BY(mutex_) = 0;
  std::optional<double> start_fraction_ PSCTL_GUARDED_BY(mutex_);
  double drawn_time_ PSCTL_GUARDED_BY(mutex_) = 0;
  // A row counts once, however many phases see it.
  double rows_trained_ PSCTL_GUARDED_BY(mutex_) = 0;

  // Of the phase run.
  size_t phase_ PSCTL_GUARDED_BY(mutex_) = 0;
  uint64_t pass_ PSCTL_GUARDED_BY(mutex_) = 0;
  size_t rows_ PSCTL_GUARDED_BY(mutex_) = 0;
  size_t rows_done_ PSCTL_GUARDED_BY(mutex_) = 0;
  double pass_from_ PSCTL_GUARDED_BY(mutex_) = 0;
  double pass_to_ PSCTL_GUARDED_BY(mutex_) = 0;
  TaskMetrics metrics_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace psctl
