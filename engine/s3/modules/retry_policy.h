#pragma once

#include <arrow/filesystem/s3fs.h>

#include <atomic>

#include "engine/base/clock.h"
#include "engine/s3/s3_module.h"

namespace psctl {

// Tells the AWS SDK which requests to repeat, and when. The SDK's own policies give up within
// seconds, which is less than a store takes to restart, and they cannot be cancelled. Thread-safe.
class RetryPolicy final : public arrow::fs::S3RetryStrategy {
 public:
  // `max_attempts` is a further limit on each request.
  RetryPolicy(S3Client::Options options, int64_t max_attempts)
      : options_(std::move(options)), max_attempts_(max_attempts) {}

  bool ShouldRetry(const AWSErrorDetail& error, int64_t retries) override;
  int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail& error, int64_t retries) override;

 private:
  const S3Client::Options options_;
  const int64_t max_attempts_;
  const SystemClock clock_ = {};
  std::atomic<double> next_warning_time_ = 0;
};

}  // namespace psctl
