// The settings of [train], [metrics] and [dump].
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/precision.h"

namespace psctl {

// The learning rate schedule: a multiplier for every learning rate, over a phase's steps.
struct Schedule {
  enum class Decay { kNone, kLinear, kCosine, kExponential };

  uint64_t warmup_steps = 0;
  Decay decay = Decay::kNone;
  uint64_t decay_steps = 0;
  double decay_to = 1;
  double cooldown = 0;  // The share of each pass's steps, at its end, over which the rates fall.
};

// Multiplies every learning rate by `factor` after `patience` evaluations without a new best.
struct Plateau {
  uint64_t patience = 0;
  double factor = 1;
};

// The metric of the first head by which evaluations are compared.
enum class StopMetric { kAuc, kLogloss, kNe, kRmse, kMae, kLoss, kNdcg, kHitRate };
inline constexpr std::array kStopMetricNames = {"auc", "logloss", "ne",   "rmse",
                                                "mae", "loss",    "ndcg", "hit_rate"};

inline bool RanksWithinUsers(StopMetric metric) {
  return metric == StopMetric::kNdcg || metric == StopMetric::kHitRate;
}

struct TrainSpec {
  static constexpr int64_t kMaxPassRows = 1'000'000'000;

  enum class Mode { kAsync, kSync, kGeo, kCollective };
  enum class Device { kCpu, kCuda };

  // Whether all workers take each step together.
  bool InStep() const { return mode == Mode::kSync || mode == Mode::kCollective; }

  Mode mode = Mode::kAsync;
  Device device = Device::kCpu;
  Precision precision = Precision::kFp32;
  std::string device_place;     // Where train.device was set, for error messages.
  std::string precision_place;  // Where train.precision was set, for error messages.
  size_t workers = 1;           // In each trainer.
  size_t parsing_threads = 1;   // In each trainer.
  uint64_t max_staleness = 0;   // Only for async and geo mode.
  size_t push_every = 1;        // Only for async and geo mode.
  size_t batch_size = 0;
  double rate_scale = 1;  // Multiplies every learning rate.
  uint64_t epochs = 1;
  bool allow_label_leak = false;
  bool check_labels = true;
  bool calibrate = true;
  bool shuffle = true;
  std::optional<size_t> shuffle_by;  // A position in Job::texts.
  std::optional<uint64_t> pass_rows;
  std::optional<uint64_t> max_passes;
  std::optional<uint64_t> passes_per_day;
  std::optional<uint64_t> eval_every_passes;
  Schedule schedule;
  std::optional<uint64_t> patience;  // For early stopping.
  std::optional<Plateau> plateau;
  StopMetric stop_metric = StopMetric::kAuc;
  std::optional<std::string> init_from;  // An absolute path.
  std::string init_from_place;           // Where train.init_from was set, for error messages.
};

// Columns are positions in Job::texts.
struct MetricsSpec {
  static constexpr int64_t kDefaultTopK = 10;

  std::optional<size_t> user;
  size_t top_k = kDefaultTopK;  // How many of a user's rows count for NDCG and the hit rate.
  std::vector<size_t> slices;
  bool tensorboard = true;
  double stall_seconds = 0;
};

struct DumpSpec {
  bool train = false;
  bool eval = false;
  std::vector<size_t> fields;  // Positions in Job::texts.
  uint64_t one_in = 1;
};

}  // namespace psctl
