#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/job/job.h"

namespace psctl {

// Parsed examples, row after row, with features in the job's order.
struct Rows {
  explicit Rows(const Job& job)
      : dense_width(job.DenseWidth()),
        slot_count(job.slots.size()),
        target_width(job.targets.size()),
        exact_width(NeedsExactTargets(job) ? target_width : 0),
        text_width(job.texts.size()),
        weighted(job.HasKeyWeights()) {}

  // Removes all rows, but keeps the allocated memory.
  void Clear();

  // Reserves slightly more than `other` holds. Growing to that size by doubling would touch twice
  // the memory.
  void ReserveLike(const Rows& other);

  // Discards the values of a partly added row, which `count` does not include yet.
  void DropUnfinishedRow();

  // Appends consecutive rows of `from` without their texts, which nets never need.
  // REQUIRES: `from` was built for the same job.
  void AddRows(const Rows& from, size_t first, size_t rows);
  void AddRow(const Rows& from, size_t row) { AddRows(from, row, 1); }

  // These prefetch what AddRow will read. The second reads some of what the first has fetched.
  void PrefetchRow(size_t row) const;
  void PrefetchKeys(size_t row) const;

  // Appends a row of `from` with its texts. REQUIRES: every row here was added by AddWholeRow.
  void AddWholeRow(const Rows& from, size_t row);
  // Appends only a row's targets and texts. REQUIRES: every row here was added by AddLabels.
  void AddLabels(const Rows& from, size_t row);

  // Serialize and deserialize the rows, to send them to another trainer of the job.
  void PackInto(std::string* out) const;
  Status UnpackFrom(std::string_view* in);

  // Where the keys of a slot begin in `keys`; they end where the next slot's begin.
  size_t KeysBegin(size_t row, size_t slot) const { return offsets[row * slot_count + slot]; }

  std::span<const uint64_t> Keys(size_t row, size_t slot) const {
    return {keys.data() + KeysBegin(row, slot), keys.data() + KeysBegin(row, slot + 1)};
  }

  float Target(size_t row, size_t target) const { return targets[row * target_width + target]; }

  // Like Target, but in double precision. Returns nullopt for a label that the row lacks.
  std::optional<double> FindTarget(size_t row, size_t target) const {
    const double value =
        exact_width > 0 ? exact_targets[row * exact_width + target] : Target(row, target);
    return std::isnan(value) ? std::nullopt : std::optional(value);
  }

  // An accessor's input, which is not rounded to a float. A missing label is 0.
  double ExactTarget(size_t row, size_t target) const {
    return FindTarget(row, target).value_or(0);
  }

  // REQUIRES: the row was read with its texts.
  std::string_view Text(size_t row, size_t column) const {
    const size_t i = row * text_width + column;
    return std::string_view(texts).substr(text_offsets[i], text_offsets[i + 1] - text_offsets[i]);
  }

  size_t bytes() const;

  size_t dense_width;
  size_t slot_count;
  size_t target_width;
  // target_width if a head or an accessor reads a target that is not a binary label; otherwise 0.
  size_t exact_width;
  size_t text_width;
  bool weighted;

  size_t count = 0;
  std::vector<float> dense;           // [count][dense_width], transformed.
  std::vector<float> targets;         // [count][target_width]; zeros in rows read for scoring.
  std::vector<double> exact_targets;  // [count][exact_width]
  std::vector<uint64_t> keys;
  std::vector<uint32_t> offsets = {0};  // [count * slot_count + 1]
  std::vector<float> key_weights;       // One for each key if `weighted`, otherwise none.
  std::string texts;
  std::vector<size_t> text_offsets = {0};

  // The dense features before transformation, with NaN for a missing value. For rows read with
  // Purpose::kProfiling, the shape is [count][dense_width]; otherwise this is the builder's scratch
  // space. It is neither copied by the Add methods nor packed.
  std::vector<double> numbers;

 private:
  static bool NeedsExactTargets(const Job& job) {
    for (const Head& head : job.heads) {
      if (head.task != Head::Task::kBinary) return true;
    }
    for (const TableSpec& table : job.tables) {
      for (const std::optional<size_t> target : table.input_targets) {
        if (target && job.targets[*target].kind != psctl::Target::Kind::kLabel) return true;
      }
    }
    return false;
  }

  void AddTargets(const Rows& from, size_t first, size_t rows);
  void AddTexts(const Rows& from, size_t row);
};

// Returns what a head's prediction is measured against, or nullopt if the row does not say. A head
// that is conditional on another (`given`) has the label 0 wherever that head is negative, even if
// its own cell is empty: logs often leave the purchase blank where there was no click.
inline std::optional<double> LabelOf(const Job& job, size_t head, const Rows& rows, size_t row) {
  const Head& spec = job.heads[head];
  if (spec.given) {
    const std::optional<double> condition = LabelOf(job, *spec.given, rows, row);
    if (condition != 1) return condition;
  }
  return rows.FindTarget(row, spec.target);
}

// Like LabelOf, but also nullopt where the head's `given` head is negative.
inline std::optional<double> ConditionalLabelOf(const Job& job, size_t head, const Rows& rows,
                                                size_t row) {
  const Head& spec = job.heads[head];
  if (spec.given && LabelOf(job, *spec.given, rows, row) != 1) return std::nullopt;
  return rows.FindTarget(row, spec.target);
}

// Returns the label that a head is trained on. A numeric head learns nothing from the rows where
// its `given` head is negative.
inline std::optional<double> TrainingLabelOf(const Job& job, size_t head, const Rows& rows,
                                             size_t row) {
  return job.heads[head].IsNumeric() ? ConditionalLabelOf(job, head, rows, row)
                                     : LabelOf(job, head, rows, row);
}

// Whether the head's own column has a value in the row.
inline bool HasLabelCell(const Job& job, size_t head, const Rows& rows, size_t row) {
  return !std::isnan(rows.Target(row, job.heads[head].target));
}

inline float ExampleWeight(const Job& job, const Rows& rows, size_t row) {
  return job.data.weight ? rows.Target(row, *job.data.weight) : 1;
}

}  // namespace psctl
