#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/features/cell_values.h"
#include "engine/features/rows.h"
#include "engine/features/shared_part.h"

namespace psctl {

// Which of a row's columns are read, besides its features.
enum class Purpose {
  kTraining,        // Targets and text columns.
  kProfiling,       // As kTraining, and fills Rows::numbers. Dense features may be unfitted.
  kScoring,         // Neither targets nor text columns.
  kScoringWithIds,  // Text columns; in an exported model's job, just the row id.
};

// A column's values in a request, or in a format that has lists.
struct Field {
  std::vector<Token> tokens;
  // If true, there is one token, which is split at the feature's separator like a CSV cell.
  bool is_cell = false;
};

// Turns the text of a row into features, the same way wherever the text came from. Immutable.
class RowBuilder {
 public:
  static constexpr size_t kMaxKeysPerRow = 65'536;

  // `job` must outlive the builder. The job's dense features may still be fitted after
  // construction, until the first row is added.
  RowBuilder(const Job& job, Purpose purpose);

  const Job& job() const { return job_; }
  Purpose purpose() const { return purpose_; }

  bool reads_targets() const {
    return purpose_ == Purpose::kTraining || purpose_ == Purpose::kProfiling;
  }

  // The distinct columns that a row needs.
  const std::vector<std::string>& columns() const { return columns_; }

  // Whether columns()[i] is an input of the net.
  bool IsFeature(size_t i) const;

  // Each Add appends one row to `rows`. On failure it leaves `rows` unchanged and names the column;
  // the code is kBadRow, except as noted. With `shared`, the row is a candidate's, and must have no
  // values in the shared columns.
  //
  // In this overload, the value of columns()[i] is cells[positions[i]]. `decimal_marks` is either
  // empty, or records the decimal mark seen so far in each column, with 0 for none. A number with
  // the other mark then fails with kBadData.
  Status Add(std::span<const std::string_view> cells, std::span<const size_t> positions, Rows* rows,
             std::span<char> decimal_marks = {}, const SharedPart* shared = nullptr) const;

  // columns()[i] has the values tokens[i].
  Status Add(std::span<const std::vector<Token>> tokens, Rows* rows) const;

  // columns()[i] is fields[i].
  Status Add(std::span<const Field> fields, Rows* rows, const SharedPart* shared = nullptr) const;

  // Fills in `shared` from the fields of the columns that shared->columns marks. Fails as Add does.
  // REQUIRES: the purpose is kScoring.
  Status Share(std::span<const Field> fields, SharedPart* shared) const;

  // Returns the key of one value of a slot. For a cross, `value` is the columns' values joined by
  // "*".
  Result<uint64_t> Key(size_t slot, std::string_view value) const;

 private:
  template <typename Source>
  class Builder;

  std::vector<bool> FindSharedFeatures(const std::vector<bool>& columns) const;

  const Job& job_;
  const Purpose purpose_;
  const CellValues values_;
  std::vector<std::string> columns_;

  // Each use of a column, in the order that a row is built, as a position in columns_.
  std::vector<size_t> uses_;
  size_t first_feature_use_ = 0;

  // For each slot: the hash of each source's id space, followed by the hash of the cross's id
  // space.
  std::vector<std::vector<uint64_t>> seeds_;
  std::vector<uint64_t> gap_keys_;  // For each of those slots. Only sequences use them.

  // For each dense feature, the key of each of its bins.
  std::vector<std::vector<uint64_t>> bin_keys_;
  size_t first_bin_slot_ = 0;

  // For each slot: the number of consecutive slots, starting there, whose cell is one hashed,
  // unweighted id.
  std::vector<size_t> plain_runs_;
  std::vector<uint64_t> first_seeds_;  // For each slot of seeds_.

  // For each dense feature: the number of consecutive features, starting there, that have its
  // transform and a width of 1.
  std::vector<size_t> number_runs_;
};

}  // namespace psctl
