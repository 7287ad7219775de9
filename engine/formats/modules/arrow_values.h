// From Arrow's arrays to psctl's values.
#pragma once

#include <arrow/type_fwd.h>

#include "engine/formats/parquet_module.h"

namespace psctl {

// Whether a Datum can hold a value of this type.
bool IsUsableLeaf(const arrow::DataType& type);

// Converts `*array` into `values`. `*array` is replaced by the leaf array, which the values' texts
// point into, so keep it alive. The leaf may be nested in single-field structs and in one list.
// REQUIRES: the array is valid.
arrow::Status ReadValues(std::shared_ptr<arrow::Array>* array, ParquetFile::Values* values);

}  // namespace psctl
