#include "engine/report/progress_bar.h"

#include <algorithm>

#include "engine/report/report.h"

namespace psctl {
namespace {

constexpr double kRedrawSeconds = 0.1;
constexpr size_t kBarCells = 16;

std::string FormatRate(double rows_per_second) {
  if (rows_per_second >= 1e6) return fmt::format("{:.2f}M", rows_per_second / 1e6);
  if (rows_per_second >= 1e3) return fmt::format("{:.1f}k", rows_per_second / 1e3);
  return fmt::format("{:.0f}", rows_per_second);
}

std::string FormatDuration(double seconds) {
  const auto whole = static_cast<uint64_t>(std::min(seconds, 1e9));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

ProgressBar::~ProgressBar() {
  if (logger_.interactive()) logger_.ShowStatus("");
}

void ProgressBar::Begin(size_t phase, uint64_t pass, size_t rows, double from, double to) {
  const MutexLock lock(mutex_);
  if (!start_fraction_) {
    start_fraction_ = from;
    start_time_ = clock_.Now();
    drawn_time_ = start_time_ - kRedrawSeconds;
  }
  phase_ = phase;
  pass_ = pass;
  rows_ = rows;
  rows_done_ = 0;
  pass_from_ = from;
  pass_to_ = std::max(from, to);
  metrics_ = TaskMetrics();
}

void ProgressBar::Add(const Rows& batch, std::span<const float> logits) {
  if (!logger_.interactive()) return;
  const MutexLock lock(mutex_);
  for (size_t row = 0; row < batch.count; ++row) {
    metrics_.AddRow(job_, 0, batch, row, &logits[row * job_.heads.size()]);
  }
  rows_done_ += batch.count;
  rows_trained_ += static_cast<double>(batch.count * job_.cluster.trainers) /
                   static_cast<double>(job_.phases.size());
  const double now = clock_.Now();
  if (now - drawn_time_ < kRedrawSeconds) return;
  drawn_time_ = now;
  logger_.ShowStatus(Draw(now));
}

std::string ProgressBar::Draw(double now) const {
  const double of_phase = static_cast<double>(rows_done_) / static_cast<double>(rows_);
  const double of_pass =
      (static_cast<double>(phase_) + of_phase) / static_cast<double>(job_.phases.size());
  const double fraction = std::min(pass_from_ + (pass_to_ - pass_from_) * of_pass, 1.0);
  const double seconds = std::max(now - start_time_, 1e-6);
  const double gained = fraction - *start_fraction_;
  const auto filled = static_cast<size_t>(fraction * kBarCells);
  const Scores scores = metrics_.Compute(job_.heads[0]);
  const std::string name = scores.numeric ? "rmse" : "auc";
  const std::optional<double> value = scores.numeric ? scores.rmse : scores.auc;
  return fmt::format(
      "[{}{}] {:3.0f}%  {} rows/s  ETA {}  {}  pass {} {}", std::string(filled, '#'),
      std::string(kBarCells - filled, '.'), 100 * fraction, FormatRate(rows_trained_ / seconds),
      gained > 0 ? FormatDuration(seconds * (1 - fraction) / gained) : "?",
      value ? FormatMetric(name, value) : name + " ?", pass_, job_.phases[phase_].name);
}

}  // namespace psctl
