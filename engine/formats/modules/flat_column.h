#pragma once

#include <arrow/result.h>
#include <arrow/type.h>
#include <parquet/file_reader.h>

#include "engine/formats/typed_column.h"

namespace psctl {

// Reads one row group's part of a column of plain numbers or texts, straight from its pages. That
// is several times as fast as making Arrow's arrays, and keeps the column's dictionary. Like the
// rest of the Parquet library, it reports some damage by exception.
class FlatColumn {
 public:
  // `type` is that of the column in Arrow. Returns null if the column is in a list, or has another
  // type.
  static std::unique_ptr<FlatColumn> Open(parquet::RowGroupReader& group, int column,
                                          const arrow::DataType& type);

  virtual ~FlatColumn() = default;

  // Replaces `values` with those of the next `rows` rows, or fewer at the end, and returns their
  // number. They are valid until the next call. REQUIRES: `values` is as the last call left it.
  virtual arrow::Result<int64_t> Read(int64_t rows, ColumnValues* values) = 0;
};

}  // namespace psctl
