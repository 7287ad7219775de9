#pragma once

#include "engine/formats/row_fields.h"
#include "engine/formats/typed_column.h"

namespace psctl {

// A fast path from batches of typed columns to rows, for jobs in which each cell is one value. It
// works out the features column by column, and those of a dictionary's item only once. It gives
// just what RowFields would, and leaves every row that is bad or unusual to that.
class ColumnFeatures {
 public:
  // `fields` must outlive this, and must not be in the middle of a row during a call.
  explicit ColumnFeatures(RowFields& fields);

  // Moves to the next batch, which has `count` rows, and the values of each of the builder's
  // columns. They must stay as they are until the next call.
  void SetBatch(std::span<const ColumnValues* const> columns, size_t count);

  // Appends a row of the batch to `rows`, or returns false and leaves them unchanged.
  bool Add(size_t row, Rows* rows);

 private:
  // What one item is to one use of its column.
  struct Value {
    uint64_t bits = 0;     // A key, a target as a double, or a dense feature as a float.
    uint32_t has_key = 0;  // 0 or 1.
    uint32_t unusual = 0;  // 0 or 1.
  };

  // One use of a column. Which pointers are set says what for.
  struct Use {
    size_t column = 0;
    const Target* target = nullptr;
    const DenseFeature* dense = nullptr;
    const IdSource* source = nullptr;  // Together with `dense`, it is that feature's bins.
    uint64_t seed = 0;
    std::vector<uint64_t> bin_keys = {};

    std::vector<Value> values = {};  // For each item.
    const uint32_t* indexes = nullptr;
    bool is_current = false;  // Whether `values` are those of the last batch's items.
  };

  // The rows are gathered this many at a time, so that they stay in the first-level cache.
  static constexpr size_t kTileRows = 64;

  struct SlotUses {
    size_t count;
    uint64_t cross_seed;
  };

  bool Supports(const Job& job) const;
  void Convert(std::span<const Datum> items, Use* use);
  bool ReadCell(const Datum& item, size_t column, Token* token);
  bool ReadNumber(const Datum& item, size_t column, double* number);
  Value ConvertTarget(const Datum& item, const Use& use);
  Value ConvertNumber(const Datum& item, const Use& use);
  Value ConvertId(const Datum& item, const Use& use);
  template <typename Visit>
  void ForEachInTile(const Use& use, Visit visit);
  void FillTile(size_t first_row);
  bool AddTexts(size_t row, Rows* rows);

  RowFields& fields_;
  const Job& job_;
  const CellValues cells_;
  const bool is_supported_;
  bool numbers_may_be_missing_ = false;  // Whether data.missing has a number.

  std::vector<Use> uses_;  // The targets, the dense features, and then each slot's sources.
  size_t target_count_ = 0;
  std::vector<SlotUses> slots_;
  std::vector<size_t> text_columns_;

  size_t batch_rows_ = 0;  // 0 if the batch is not for this path.
  std::span<const ColumnValues* const> columns_;
  std::vector<uint32_t> in_order_;  // 0, 1, 2 and so on.

  size_t tile_begin_ = 0;  // The range of the batch's rows that the tile has.
  size_t tile_end_ = 0;
  std::array<uint32_t, kTileRows> unusual_ = {};
  std::vector<double> targets_;     // [kTileRows][targets]
  std::vector<float> dense_;        // [kTileRows][dense features]
  std::vector<uint64_t> keys_;      // [kTileRows][slots]
  std::vector<uint64_t> has_keys_;  // [slots / 64][kTileRows], with a bit for each slot.

  // The row that is being added.
  std::vector<uint64_t> row_keys_;
  std::vector<uint32_t> row_offsets_;
};

}  // namespace psctl
