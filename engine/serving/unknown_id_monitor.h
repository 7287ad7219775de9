#pragma once

#include <mutex>

#include "engine/base/logger.h"
#include "engine/http/metrics_page.h"
#include "engine/inference/model.h"

namespace psctl {

// Counts the unknown ids in the requests to one model. Thread-safe.
class UnknownIdMonitor {
 public:
  // `model` must outlive this.
  explicit UnknownIdMonitor(const Model& model)
      : model_(model), total_(model.job().slots.size()), recent_(total_), is_high_(total_.size()) {}

  void Add(const IdCounts& request);

  // Warns about each feature whose recent share of unknown ids has risen far above training's.
  void Log(Logger& logger);

  void AddTo(MetricsPage* page) const;

 private:
  const Model& model_;
  mutable std::mutex mutex_;  // Guards the rest.
  IdCounts total_;
  IdCounts recent_;  // Since each feature was last judged.
  std::vector<bool> is_high_;
};

}  // namespace psctl
