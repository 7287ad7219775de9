#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/status.h"

namespace psctl {

double Sigmoid(double logit);

// A model's loss beside that of a constant prediction, on the same examples.
struct Baseline {
  double loss = 0;      // The constant's mean loss.
  double variance = 0;  // Of the difference between the two losses of an example.
};

// A score is nullopt where it is undefined: AUC with only one class, or any score with no examples.
struct Scores {
  bool numeric = false;  // Whether the predictions are numbers, and not probabilities.
  uint64_t examples = 0;
  std::optional<double> mae;
  std::optional<double> rmse;
  std::optional<double> actual_mean;
  std::optional<double> predicted_mean;
  std::optional<double> copc;

  // Only for probabilities.
  std::optional<double> auc;
  std::optional<double> logloss;
  std::optional<double> ne;  // The log loss, over that of predicting the mean label.
  std::optional<double> bucket_error;

  // Only for numbers.
  std::optional<double> loss;  // The mean of the task's own loss.
  std::optional<double> r2;
  std::optional<Baseline> baseline;
};

// Accumulates the sums from which probabilities are scored. Each worker keeps its own. Merge
// them first and compute once, because averaging AUCs does not give the overall AUC.
class Metrics {
 public:
  // Adds an example and returns its unweighted log loss. For the AUC, a label between 0 and 1 makes
  // that share of the example positive, and the rest negative. REQUIRES: `logit` is finite.
  double Add(float logit, double label, double weight = 1);

  // Prefetches the bucket for `logit`, so that a later Add does not stall on a cache miss.
  void Expect(float logit) const;

  void Merge(const Metrics& other);

  // Appends these sums to `*out`, for another process to merge.
  void PackInto(std::string* out) const;
  // Merges sums that PackInto wrote, consuming them from the front of `*in`.
  Status MergePacked(std::string_view* in);

  Scores Compute() const;

 private:
  // The histogram's buckets are uniform in the logit, so that tiny probabilities fall in different
  // buckets. Each page of buckets is allocated on first use.
  static constexpr double kLogitLimit = 32;
  static constexpr size_t kPages = 1024;
  static constexpr size_t kPageBuckets = 1024;
  static constexpr double kBucketWidth = 2 * kLogitLimit / (kPages * kPageBuckets);

  struct Bucket {
    double negatives = 0;
    double positives = 0;
  };
  using Page = std::array<Bucket, kPageBuckets>;

  // Every sum except `examples` is weighted.
  struct Sums {
    void Add(const Sums& other);

    uint64_t examples = 0;
    double weight = 0;
    double positives = 0;
    double predicted = 0;
    double loss = 0;
    double absolute_error = 0;
    double squared_error = 0;
  };

  static size_t BucketOf(float logit);
  Page& PageAt(size_t page);

  // Calls visit(logit, bucket) for each non-empty bucket, by ascending logit.
  template <typename Visit>
  void ForEachBucket(Visit visit) const;

  std::optional<double> Auc() const;
  std::optional<double> BucketError() const;

  std::vector<std::unique_ptr<Page>> pages_{kPages};
  Sums sums_;
};

}  // namespace psctl
