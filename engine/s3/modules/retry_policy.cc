#include "engine/s3/modules/retry_policy.h"

#include <algorithm>
#include <random>

#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr double kRetrySeconds = 60;
constexpr double kQuietSeconds = 2;
constexpr int64_t kFirstDelayMilliseconds = 50;
constexpr int64_t kMaxDoublings = 5;

// The SDK knows Amazon's errors. The others are what MinIO answers while it starts or is busy.
bool IsPassing(const arrow::fs::S3RetryStrategy::AWSErrorDetail& error) {
  return error.should_retry || error.exception_name.starts_with("SlowDown") ||
         error.exception_name == "XMinioServerNotInitialized";
}

}  // namespace

bool RetryPolicy::ShouldRetry(const AWSErrorDetail& error, int64_t retries) {
  // The SDK does not say which request has failed, but it repeats each on the thread that made it.
  thread_local double first_failure_time = 0;
  const double now = clock_.Now();
  if (retries == 0) first_failure_time = now;
  const double waited = now - first_failure_time;
  if (!IsPassing(error) || options_.cancelled() || waited >= kRetrySeconds ||
      retries + 1 >= max_attempts_) {
    return false;
  }
  if (waited >= kQuietSeconds && now >= next_warning_time_) {
    next_warning_time_ = now + kRetrySeconds;
    options_.logger.Warning(
        fmt::format("requests to S3 fail, and are repeated for up to {} seconds: {}", kRetrySeconds,
                    Printable(error.message)));
  }
  return true;
}

// The delay is random, so that the processes of a cluster do not all come back at once.
int64_t RetryPolicy::CalculateDelayBeforeNextRetry(const AWSErrorDetail& /*error*/,
                                                   int64_t retries) {
  const int64_t longest = kFirstDelayMilliseconds << std::min(retries, kMaxDoublings);
  std::random_device random;
  return std::uniform_int_distribution<int64_t>(longest / 2, longest)(random);
}

}  // namespace psctl
