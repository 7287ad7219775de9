// From Arrow's arrays to psctl's values. Parquet files and the tables of a Python program both come
// this way, so a value has the same key in each.
#pragma once

#include <span>

#include "engine/base/status.h"
#include "engine/formats/arrow_abi.h"
#include "engine/formats/typed_column.h"

namespace psctl {

// Whether a Datum can hold a value of this type.
bool IsUsableLeaf(const ArrowSchema& type);

// Whether each value of this type is a run of the values of its one child. That includes a map.
bool IsArrowList(const ArrowSchema& type);

bool IsArrowStruct(const ArrowSchema& type);

// Replaces `values` with those of one leaf of `array`, in `count` rows from `first`. The leaf may
// be nested in structs and in one list. `fields` says which field to take at each struct; where it
// ends, the first is taken. A null list counts as empty. The values' texts point into the array, so
// keep it alive. Fails with kBadData if the leaf cannot be used.
// REQUIRES: the array is valid, and has those rows and fields.
Status ReadArrowValues(const ArrowSchema& type, const ArrowArray& array,
                       std::span<const size_t> fields, int64_t first, int64_t count,
                       ColumnValues* values);

}  // namespace psctl
