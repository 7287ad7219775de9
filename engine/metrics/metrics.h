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

// What is empty is undefined: AUC with one class, anything with no examples.
struct Scores {
  uint64_t examples = 0;
  std::optional<double> auc;
  std::optional<double> logloss;
  std::optional<double> mae;
  std::optional<double> rmse;
  std::optional<double> actual_ctr;
  std::optional<double> predicted_ctr;
  std::optional<double> copc;
  std::optional<double> bucket_error;
};

// Sums over examples, from which scores are computed. Each worker keeps its own; merge them first
// and compute once, because an average of AUCs is no AUC.
class Metrics {
 public:
  // Returns the example's log loss, without its weight. REQUIRES: `logit` is finite.
  double Add(float logit, bool positive, double weight = 1);

  // A hint that this will soon be added, which would otherwise wait for memory.
  void Expect(float logit) const;

  void Merge(const Metrics& other);

  // The same across processes: the second merges what the first wrote, from the front of `*in`.
  void PackInto(std::string* out) const;
  Status MergePacked(std::string_view* in);

  Scores Compute() const;

 private:
  // The buckets are uniform in the logit, so that tiny probabilities stay apart. Pages of them are
  // allocated when first hit.
  static constexpr double kLogitLimit = 32;
  static constexpr size_t kPages = 1024;
  static constexpr size_t kPageBuckets = 1024;
  static constexpr double kBucketWidth = 2 * kLogitLimit / (kPages * kPageBuckets);

  struct Bucket {
    double negatives = 0;
    double positives = 0;
  };
  using Page = std::array<Bucket, kPageBuckets>;

  // All but the first are weighted.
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

  // Calls visit(logit, bucket) for those that are not empty, lowest first.
  template <typename Visit>
  void ForEachBucket(Visit visit) const;

  std::optional<double> Auc() const;
  std::optional<double> BucketError() const;

  std::vector<std::unique_ptr<Page>> pages_{kPages};
  Sums sums_;
};

}  // namespace psctl
