#pragma once

#include <memory>
#include <string>

#include "engine/base/file_system.h"
#include "engine/metrics/metrics.h"

namespace psctl {

// The scores of one head of one phase, on a training pass or on the evaluation files.
struct Report {
  enum class Event { kTrain, kEval };

  Event event = Event::kTrain;
  std::string phase;
  std::string head;
  uint64_t pass = 0;   // From 1.
  uint64_t epoch = 0;  // From 1.
  Scores scores;
  double seconds = 0;
};

// "auc 0.7512  logloss 0.4671  copc 1.003  examples 4949", for people.
std::string FormatScores(const Scores& scores);

// A run's metrics.jsonl: one report a line.
class MetricsLog {
 public:
  // What becomes of the evaluation after the last pass.
  enum class LastEvaluation { kKeep, kDrop };

  // Opens the log of a run that has `passes` behind it. It drops the lines that will be written
  // again: those of later passes, and a torn one.
  static Result<MetricsLog> Open(FileSystem& files, const std::string& path, uint64_t passes,
                                 LastEvaluation last);

  Status Add(const Report& report);

  // Call it before a checkpoint is published, so that the log is never behind one.
  Status Sync() { return file_->Sync(); }

 private:
  explicit MetricsLog(std::unique_ptr<OutputFile> file) : file_(std::move(file)) {}

  std::unique_ptr<OutputFile> file_;
};

}  // namespace psctl
