// Columns whose values have types, as those of a Parquet file or of an Arrow table do.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "engine/features/datum.h"

namespace psctl {

// A field of a struct is named "struct.field", also if the structs are in a list. A map is a list
// of structs with the fields "key" and "value".
struct TypedColumn {
  std::string name;
  std::string type;  // For messages.
  bool readable = false;
};

// One column's part of a batch of rows.
struct ColumnValues {
  // REQUIRES: the column is not a list.
  const Datum& At(size_t row) const { return items[indexes.empty() ? row : indexes[row]]; }

  std::vector<Datum> items;

  // If these are not empty, `items` is a dictionary, and they say which item each row has.
  std::vector<uint32_t> indexes;
  bool repeats_items = false;  // Whether the dictionary is that of the batch before.

  std::vector<size_t> list_ends;  // For a list column: where each row's items end.
  std::deque<std::string> texts;  // Storage that some of the items point into.
};

}  // namespace psctl
