#pragma once

#include "engine/base/logger.h"
#include "engine/base/mutex.h"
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
  mutable Mutex mutex_;
  IdCounts total_ PSCTL_GUARDED_BY(mutex_);
  IdCounts recent_ PSCTL_GUARDED_BY(mutex_);  // Since each feature was last assessed.
  std::vector<bool> is_high_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace psctl
