#include "engine/serving/traffic.h"

#include <algorithm>

namespace psctl {

void Traffic::CountRequest(std::string_view route, int status) {
  const MutexLock lock(mutex_);
  ++requests_[{route, status}];
}

void Traffic::CountScores(size_t rows, double seconds) {
  const MutexLock lock(mutex_);
  rows_ += rows;
  seconds_ += seconds;
  ++durations_[std::lower_bound(kBounds.begin(), kBounds.end(), seconds) - kBounds.begin()];
}

void Traffic::AddTo(MetricsPage* page) const {
  const MutexLock lock(mutex_);
  page->Begin("psctl_serving_requests_total", "Requests answered.");
  for (const auto& [kind, count] : requests_) {
    page->Add(count, fmt::format(R"(route="{}",code="{}")", kind.first, kind.second));
  }
  page->Begin("psctl_serving_rows_total", "Rows scored.");
  page->Add(rows_);
  page->Begin("psctl_serving_score_seconds",
              "From the end of a request until its scores are ready.", "histogram");
  uint64_t count = 0;
  for (size_t i = 0; i < durations_.size(); ++i) {
    count += durations_[i];
    page->Add(count, i < kBounds.size() ? fmt::format(R"(le="{}")", kBounds[i]) : R"(le="+Inf")",
              "_bucket");
  }
  page->Add(seconds_, {}, "_sum");
  page->Add(count, {}, "_count");
}

}  // namespace psctl
