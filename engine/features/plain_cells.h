// Fast paths for the usual cells of a table: a small whole number, and an id that is hashed as it
// stands. Each takes a run of cells and stops at the first that needs the general rules, which it
// must always agree with.
#pragma once

#include <span>
#include <string_view>

#include "engine/features/cell_values.h"
#include "engine/features/rows.h"

namespace psctl {

// Some cells of a row. The i-th is cells[positions[columns[i]]].
struct CellRun {
  std::string_view operator[](size_t i) const { return cells[positions[columns[i]]]; }

  const std::string_view* cells;
  const size_t* positions;
  const size_t* columns;
  size_t size;
};

// The longest run that one call takes.
inline constexpr size_t kMaxCellRun = 64;

// Reads cells that are empty, or a number below CellValues::kSmallNumbers in digits alone. Returns
// how many it has read. An empty cell gives CellValues::kSmallNumbers. `numbers` has room for
// kMaxCellRun.
size_t ReadSmallNumbers(const CellValues& values, CellRun run, uint32_t* numbers);

// Adds a slot to the row under way for each cell that is empty or one id. `seeds` has the seed of
// each cell's hash. Returns how many slots it has added.
size_t AddPlainIds(const CellValues& values, CellRun run, const uint64_t* seeds, Rows* rows);

// Appends the key of each id in a list. Returns false, with some of them appended, if an id is
// empty, is not plain, or equals `unless`.
bool AddPlainList(const CellValues& values, std::string_view list, char separator, uint64_t seed,
                  std::string_view unless, std::vector<uint64_t>* keys);

}  // namespace psctl
