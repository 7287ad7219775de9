#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/data/rows.h"

namespace psctl {

// Whether rows are read with their labels.
enum class Purpose { kTraining, kScoring };

// Turns the text of cells into features, the same way wherever the cells came from. Immutable.
class RowBuilder {
 public:
  static constexpr size_t kMaxKeysPerRow = 65'536;

  // Larger numbers have no square as floats.
  static constexpr double kMaxMagnitude = 1e19;

  // `job` must outlive the builder.
  RowBuilder(const Job& job, Purpose purpose);

  Purpose purpose() const { return purpose_; }

  // The columns that a row needs. A column may be here more than once.
  const std::vector<std::string>& columns() const { return columns_; }

  // Adds a row, in which columns()[i] is cells[positions[i]]. A failure names the column, and
  // leaves `rows` fit only for Clear.
  Status Add(std::span<const std::string_view> cells, std::span<const size_t> positions,
             Rows* rows) const;

  // The key of one id of a slot.
  Result<uint64_t> Key(size_t slot, std::string_view id) const;

 private:
  bool IsMissing(std::string_view cell) const;
  std::string_view WithoutZeroFraction(std::string_view id) const;
  Status ParseNumber(std::string_view cell, double* number) const;
  Status AddTarget(const Target& target, std::string_view cell, Rows* rows) const;
  Status AddDense(const DenseFeature& feature, std::string_view cell, Rows* rows) const;
  Status AddKeys(size_t slot, std::string_view cell, Rows* rows) const;

  const Job& job_;
  const Purpose purpose_;
  std::vector<std::string> columns_;
  std::vector<uint64_t> seeds_;  // For each slot: the hash of its id space.
  std::vector<float> small_logs_;
  size_t longest_missing_ = 0;
};

}  // namespace psctl
