#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "engine/base/key_numbering.h"
#include "engine/collective/group.h"
#include "engine/input/pass.h"

namespace psctl {

// Counts distinct 64-bit values in bounded memory. The count is exact up to `capacity`. Beyond that
// it is estimated from a sample, with a relative error near 1.2 / sqrt(capacity).
class DistinctCounter {
 public:
  explicit DistinctCounter(size_t capacity) : capacity_(capacity) {}

  void Add(uint64_t value);

  // Whether the value has been added. Returns nullopt if the value is outside the sample.
  std::optional<bool> Contains(uint64_t value) const;

  // Whether the samples show that the two have values, but none in common.
  bool IsApartFrom(const DistinctCounter& other) const;

  uint64_t one_in() const { return uint64_t{1} << level_; }  // One in this many values is sampled.
  uint64_t count() const { return uint64_t{sample_.size()} << level_; }
  bool exact() const { return level_ == 0; }

 private:
  size_t capacity_;
  size_t room_ = 0;  // The current capacity of sample_, which grows as needed.
  int level_ = 0;    // The sample is the hashes with this many low bits clear.
  KeyNumbering sample_;
};

// Returns the kBadData error for a head whose column has no value in any of `rows` rows.
Status EmptyLabelColumn(const Job& job, size_t head, uint64_t rows);

// Statistics about a set of rows, for each feature.
class DataProfile {
 public:
  struct Feature {
    std::string name;
    bool dense;
    // The rows that have a value. With Detail::kCoverage, a dense value that transforms to 0 counts
    // as missing.
    uint64_t rows = 0;
    uint64_t values = 0;  // Ids, counting repeats.
    DistinctCounter distinct;

    // The range of a dense feature before transformation, with Detail::kDistinct. If there are no
    // values, min > max.
    double min = HUGE_VAL;
    double max = -HUGE_VAL;
  };

  // One head's labels.
  struct Labels {
    void Merge(const Labels& other);
    double mean() const { return rows > 0 ? sum / static_cast<double>(rows) : 0; }

    uint64_t cells = 0;  // The rows in which the head's own column has a value.
    uint64_t rows = 0;   // The rows that the head is trained on.
    double sum = 0;
    double min = HUGE_VAL;
    double max = -HUGE_VAL;
  };

  // kDistinct also counts distinct values. That takes most of the time, and needs rows that were
  // read with Purpose::kProfiling.
  enum class Detail { kCoverage, kDistinct };

  // `job` must outlive the profile.
  DataProfile(const Job& job, Detail detail);

  // Adds the first `max_rows` rows of the pass.
  void Add(const Pass& pass, size_t max_rows = SIZE_MAX);

  // Returns the combined coverage of all trainers' rows. Every trainer must call this.
  Result<DataProfile> OfAll(Group& group) const;

  uint64_t rows() const { return rows_; }
  uint64_t skipped() const { return skipped_; }
  const Labels& labels(size_t head) const { return labels_[head]; }

  // The dense features, then the slots, except for slots that hold the bins of a dense feature.
  const std::vector<Feature>& features() const { return features_; }
  const DistinctCounter& keys(size_t table) const { return keys_[table]; }

  // Fails with kBadData if there are no rows, or if no feature has a value in any row.
  Status CheckNotEmpty() const;

  // Fails with kBadData if a head's column has no value in any row, unless train.check_labels is
  // off.
  Status CheckHasLabels() const;

  // Returns warnings about features that never have a value, and labels that never vary.
  std::vector<std::string> Warnings() const;

 private:
  void AddRow(const Rows& rows, size_t row);

  const Job& job_;
  const Detail detail_;
  uint64_t rows_ = 0;
  uint64_t skipped_ = 0;
  std::vector<Labels> labels_;
  std::vector<Feature> features_;
  std::vector<DistinctCounter> keys_;
};

}  // namespace psctl
