#pragma once

#include <string>
#include <vector>

#include "engine/features/row_builder.h"
#include "engine/formats/line_reader.h"

namespace psctl {

// The columns to look for in one file.
struct WantedColumns {
  // A file may lack the job's optional columns, and the partition columns that the folder names in
  // its `path` supply. `builder` must outlive this object.
  WantedColumns(const RowBuilder& builder, std::string_view path);

  const std::vector<std::string>& names;
  std::set<std::string> optional;
  std::vector<std::string> defaults;  // For each column: the value to use if the file lacks it.
};

// How the rows of one CSV or TSV file are laid out.
struct ColumnLayout {
  // The position of an optional column that the file lacks.
  static constexpr size_t kAbsent = SIZE_MAX;

  std::string delimiter = ",";
  size_t cell_count = 0;
  std::vector<size_t> positions;  // The cell index of each wanted column.
  bool has_header = false;
  bool lacks_labels = false;  // Inferred only from the number of cells.
};

// Infers a file's layout from the job and from the file's first lines. Leaves `lines` on the header
// if there is one, and otherwise on the first row.
//
// A header may have its names in any order and letter case, and may follow title lines. A file
// without a header has the columns of data.columns. It may omit either the targets, if they are not
// wanted, or the optional columns.
//
// REQUIRES: `lines` is on the first line that is not blank.
Result<ColumnLayout> FindColumns(const Job& job, const WantedColumns& wanted, LineReader& lines);

// Parses `line` as a header. Returns nullopt unless it names all the required columns.
std::optional<ColumnLayout> AsHeader(std::string_view line, const WantedColumns& wanted,
                                     const DataSpec& data);

// Returns the position of each wanted column in `names`, or ColumnLayout::kAbsent for a missing
// optional column. Error messages do not include the file name.
Result<std::vector<size_t>> MatchColumns(const std::vector<std::string>& names,
                                         const WantedColumns& wanted);

// Returns the delimiters that a file may use, the most likely first.
std::vector<std::string> Delimiters(const DataSpec& data);

// Strips the table name from a Hive header, where every name is "table.column". Other headers are
// returned unchanged.
std::vector<std::string> WithoutTableNames(const std::vector<std::string>& names);

// Returns the current line. If a quoted cell continues on later lines and closes within 64 KiB, as
// a wrapped name in a spreadsheet's header does, those lines are appended, joined by LF. Does not
// advance the reader.
Result<std::string> PeekWholeRecord(const DataSpec& data, LineReader& lines);

}  // namespace psctl
