#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/inference/model.h"
#include "engine/input/pass_reader.h"

namespace psctl {

// A seeded random sample of labelled rows, which a model can score as they are, or with one
// column's values moved between the rows. The rows are in random order, so the first few are a
// sample too. Immutable.
class RowSample {
 public:
  static constexpr size_t kDefaultRows = 100'000;
  static constexpr size_t kMaxRows = 10'000'000;
  static constexpr size_t kMaxBytes = size_t{256} << 20;  // Of parsed rows.

  struct Source {
    std::vector<DataFile> files;
    RowFilter wanted = nullptr;  // If it is set, only these rows may be drawn.

    // Reading ends after this many wanted rows, or after as many as the sample takes if that is
    // more. They then come from the starts of files that the seed chooses.
    uint64_t rows_to_read = 1'000'000;
  };

  // Gives row i the value that row donors[i] has in columns()[column].
  struct Shuffle {
    size_t column;
    std::span<const uint32_t> donors;
  };

  // Draws up to `rows` rows, and fails if there are none. `job` is a model's, but may have other
  // `texts` and other settings for reading files.
  static Result<RowSample> Draw(const ReaderEnv& env, const Job& job, const Source& source,
                                size_t rows, uint64_t seed);

  size_t size() const { return rows_.count; }

  // The wanted rows that were read, and whether the files have no others.
  uint64_t rows_read() const { return rows_read_; }
  bool read_all() const { return read_all_; }

  // A hash of the rows' positions in the files.
  uint64_t Fingerprint() const { return fingerprint_; }

  // The targets, texts, dense values and `numbers`. Use Keys for the ids.
  const Rows& rows() const { return rows_; }
  std::span<const uint64_t> Keys(size_t row, size_t slot) const {
    return rows_.Keys(row, slots_[slot].stored);
  }

  // The columns that the features are made of. The lists of a sequence belong together, so they
  // count as one column, whose name has theirs joined by "+".
  const std::vector<std::string>& columns() const { return columns_; }
  size_t ColumnOfDense(size_t feature) const { return dense_[feature].column; }
  // Returns nullopt for a cross, which has several.
  std::optional<size_t> ColumnOfSlot(size_t slot) const;

  // Replaces `batch` with the rows from `first` up to `end`. With a shuffle, they are as if the
  // files had been changed so, including the bins, times and crosses that come from that column.
  void Gather(size_t first, size_t end, const std::optional<Shuffle>& shuffle, Rows* batch) const;

  // Scores the first `rows` rows. After each batch, calls `visit` with the batch's first row.
  Status Score(const Model& model, size_t rows, const std::optional<Shuffle>& shuffle,
               const std::function<void(size_t first, const Scorer& scorer)>& visit) const;

 private:
  struct DenseLayout {
    size_t column;
    size_t width;
  };

  // A cross's keys do not show what they were made of, so rows_ has a further slot for each
  // crossed column.
  struct SlotLayout {
    struct Part {
      size_t column;
      size_t stored;  // The slot in rows_ that has this column's keys.
    };

    size_t stored = 0;
    std::vector<Part> parts;
    uint64_t cross_seed = 0;
  };

  explicit RowSample(Rows rows) : rows_(std::move(rows)) {}

  void NameColumns(const Job& job, size_t crossed_slots);
  void AddCross(const SlotLayout& slot, size_t row, const Shuffle& shuffle, Rows* batch) const;

  Rows rows_;
  uint64_t rows_read_ = 0;
  bool read_all_ = true;
  uint64_t fingerprint_ = 0;
  std::vector<std::string> columns_;
  std::vector<DenseLayout> dense_;
  std::vector<SlotLayout> slots_;
};

}  // namespace psctl
