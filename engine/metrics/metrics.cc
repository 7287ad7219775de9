#include "engine/metrics/metrics.h"

#include <algorithm>
#include <cmath>

#include "engine/base/packing.h"

namespace psctl {

double Sigmoid(double logit) { return 1 / (1 + std::exp(-logit)); }

Metrics::Page& Metrics::PageAt(size_t page) {
  if (pages_[page] == nullptr) pages_[page] = std::make_unique<Page>();
  return *pages_[page];
}

size_t Metrics::BucketOf(float logit) {
  return static_cast<size_t>(
      std::clamp((logit + kLogitLimit) / kBucketWidth, 0.0, kPages * kPageBuckets - 1.0));
}

void Metrics::Expect(float logit) const {
  const size_t index = BucketOf(logit);
  const Page* page = pages_[index / kPageBuckets].get();
  if (page != nullptr) __builtin_prefetch(&(*page)[index % kPageBuckets]);
}

double Metrics::Add(float logit, double label, double weight) {
  const size_t index = BucketOf(logit);
  Bucket& bucket = PageAt(index / kPageBuckets)[index % kPageBuckets];
  bucket.positives += weight * label;
  bucket.negatives += weight * (1 - label);

  // This form of the sigmoid and the loss cannot overflow, and keeps tiny values accurate.
  const double odds = std::exp(-std::abs(double{logit}));
  const double predicted = (logit < 0 ? odds : 1) / (1 + odds);
  const double loss = (logit < 0 ? -label : 1 - label) * logit + std::log1p(odds);
  const double error = std::abs(label - predicted);
  sums_.Add({1, weight, weight * label, weight * predicted, weight * loss, weight * error,
             weight * error * error});
  return loss;
}

void Metrics::Merge(const Metrics& other) {
  for (size_t page = 0; page < kPages; ++page) {
    if (other.pages_[page] == nullptr) continue;
    Page& mine = PageAt(page);
    const Page& theirs = *other.pages_[page];
    for (size_t i = 0; i < kPageBuckets; ++i) {
      mine[i].negatives += theirs[i].negatives;
      mine[i].positives += theirs[i].positives;
    }
  }
  sums_.Add(other.sums_);
}

void Metrics::Sums::Add(const Sums& other) {
  examples += other.examples;
  weight += other.weight;
  positives += other.positives;
  predicted += other.predicted;
  loss += other.loss;
  absolute_error += other.absolute_error;
  squared_error += other.squared_error;
}

void Metrics::PackInto(std::string* out) const {
  std::vector<uint32_t> indexes;
  std::vector<Bucket> buckets;
  for (size_t page = 0; page < kPages; ++page) {
    for (size_t i = 0; pages_[page] != nullptr && i < kPageBuckets; ++i) {
      const Bucket& bucket = (*pages_[page])[i];
      if (bucket.negatives + bucket.positives == 0) continue;
      indexes.push_back(static_cast<uint32_t>(page * kPageBuckets + i));
      buckets.push_back(bucket);
    }
  }
  Pack(out, indexes, buckets, sums_);
}

Status Metrics::MergePacked(std::string_view* in) {
  std::vector<uint32_t> indexes;
  std::vector<Bucket> buckets;
  Sums sums;
  PSCTL_TRY(Unpack(in, &indexes, &buckets, &sums));
  for (size_t i = 0; i < std::min(indexes.size(), buckets.size()); ++i) {
    Bucket& bucket = PageAt(indexes[i] / kPageBuckets % kPages)[indexes[i] % kPageBuckets];
    bucket.negatives += buckets[i].negatives;
    bucket.positives += buckets[i].positives;
  }
  sums_.Add(sums);
  return {};
}

template <typename Visit>
void Metrics::ForEachBucket(Visit visit) const {
  for (size_t page = 0; page < kPages; ++page) {
    if (pages_[page] == nullptr) continue;
    for (size_t i = 0; i < kPageBuckets; ++i) {
      const Bucket& bucket = (*pages_[page])[i];
      if (bucket.negatives + bucket.positives == 0) continue;
      const double middle = static_cast<double>(page * kPageBuckets + i) + 0.5;
      visit(middle * kBucketWidth - kLogitLimit, bucket);
    }
  }
}

std::optional<double> Metrics::Auc() const {
  double negatives = 0;
  double ordered_pairs = 0;
  ForEachBucket([&](double /*logit*/, const Bucket& bucket) {
    ordered_pairs += bucket.positives * (negatives + bucket.negatives / 2);
    negatives += bucket.negatives;
  });
  if (negatives == 0 || sums_.positives == 0) return std::nullopt;
  return ordered_pairs / (negatives * sums_.positives);
}

// Groups neighbouring predictions until a group's click rate has a relative standard error below
// 5%, and averages the relative gap between the groups' actual and predicted rates. A group whose
// predictions span 0.01 before it reaches that precision is dropped.
std::optional<double> Metrics::BucketError() const {
  constexpr double kMaxSpan = 0.01;
  constexpr double kMaxRelativeError = 0.05;
  struct Group {
    double shows = 0;
    double predicted = 0;
    double clicks = 0;
  };
  Group group;
  double start = 0;
  double error = 0;
  double weight = 0;
  ForEachBucket([&](double logit, const Bucket& bucket) {
    const double probability = Sigmoid(logit);
    if (probability - start > kMaxSpan) {
      start += std::floor((probability - start) / kMaxSpan) * kMaxSpan;
      group = {};
    }
    const double shows = bucket.negatives + bucket.positives;
    group.shows += shows;
    group.predicted += probability * shows;
    group.clicks += bucket.positives;
    const double rate = group.predicted / group.shows;
    if (std::sqrt((1 - rate) / group.predicted) < kMaxRelativeError) {
      error += std::abs(group.clicks / group.predicted - 1) * group.shows;
      weight += group.shows;
      start = probability;
      group = {};
    }
  });
  if (weight == 0) return std::nullopt;
  return error / weight;
}

Scores Metrics::Compute() const {
  Scores scores;
  scores.examples = sums_.examples;
  if (sums_.weight == 0) return scores;
  scores.auc = Auc();
  scores.logloss = sums_.loss / sums_.weight;
  scores.mae = sums_.absolute_error / sums_.weight;
  scores.rmse = std::sqrt(sums_.squared_error / sums_.weight);
  const double rate = sums_.positives / sums_.weight;
  scores.actual_mean = rate;
  if (rate > 0 && rate < 1) {
    const double entropy = -rate * std::log(rate) - (1 - rate) * std::log1p(-rate);
    scores.ne = sums_.loss / sums_.weight / entropy;
  }
  scores.predicted_mean = sums_.predicted / sums_.weight;
  if (sums_.predicted > 0) scores.copc = sums_.positives / sums_.predicted;
  scores.bucket_error = BucketError();
  return scores;
}

}  // namespace psctl
