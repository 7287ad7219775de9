#pragma once

#include "engine/formats/column_finder.h"
#include "engine/formats/row_fields.h"
#include "engine/formats/typed_column.h"

namespace psctl {

// Builds rows from batches of typed columns. Not thread-safe.
class TypedRows {
 public:
  // `path` and `builder` are as for WantedColumns.
  TypedRows(const RowBuilder& builder, std::string_view path)
      : wanted_(builder, path), fields_(builder) {}

  // Finds the job's columns among `all`, or fails with kBadData. Call it once, before Add.
  Status FindColumns(const std::vector<TypedColumn>& all);

  // The columns that a batch must have, in order, as positions in `all`.
  const std::vector<size_t>& read_columns() const { return read_columns_; }

  // Appends one row of `batch` to `rows`. Fails as RowFields does.
  Status Add(std::span<const ColumnValues> batch, size_t row, Rows* rows);

 private:
  const WantedColumns wanted_;
  RowFields fields_;
  std::vector<size_t> read_columns_;
  std::vector<size_t> sources_;  // For each wanted column: its index in read_columns_, or kAbsent.
};

}  // namespace psctl
