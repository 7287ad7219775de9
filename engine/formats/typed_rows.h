#pragma once

#include "engine/formats/column_features.h"
#include "engine/formats/column_finder.h"
#include "engine/formats/row_fields.h"
#include "engine/formats/typed_column.h"

namespace psctl {

// Builds rows from batches of typed columns. Not thread-safe.
class TypedRows {
 public:
  // `path` and `builder` are as for WantedColumns.
  TypedRows(const RowBuilder& builder, std::string_view path)
      : wanted_(builder, path), fields_(builder), features_(fields_) {}

  // Finds the job's columns among `all`, or fails with kBadData. Call it once, before Add.
  Status FindColumns(const std::vector<TypedColumn>& all);

  // The columns that a batch must have, in order, as positions in `all`.
  const std::vector<size_t>& read_columns() const { return read_columns_; }

  // Moves to the next batch, which has `count` rows. It must stay as it is until the next call.
  void SetBatch(std::span<const ColumnValues> batch, size_t count);

  // Appends one row of the batch to `rows`. Fails as RowFields does.
  Status Add(size_t row, Rows* rows);

 private:
  const WantedColumns wanted_;
  RowFields fields_;
  std::vector<size_t> read_columns_;
  std::vector<size_t> sources_;  // For each wanted column: its index in read_columns_, or kAbsent.

  ColumnFeatures features_;
  std::vector<ColumnValues> defaults_;        // For each wanted column, used if it is absent.
  std::vector<const ColumnValues*> columns_;  // The batch's values of each wanted column.
};

}  // namespace psctl
