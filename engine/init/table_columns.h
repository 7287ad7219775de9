#pragma once

#include <string>
#include <vector>

#include "engine/formats/file_list.h"
#include "engine/formats/row_reader.h"

namespace psctl {

// The columns found in files that no job describes yet.
struct TableColumns {
  // Reads the beginnings of files spread over the input. `labels` are used to recognize the header.
  // Each is a column name or, for a file without a header, a position counted from 1.
  static Result<TableColumns> Of(const ReaderEnv& env, const DataSpec& data,
                                 const std::vector<DataFile>& files,
                                 const std::vector<std::string>& labels);

  // REQUIRES: `name` is in `names`.
  size_t PositionOf(const std::string& name) const;

  bool is_json = false;                               // If so, a file need not have every column.
  DataSpec::Format format = DataSpec::Format::kAuto;  // kAuto unless it is a token format.
  std::vector<std::string> names;                     // The columns that a job can use.
  std::vector<std::string> labels;                    // The label columns, spelt as in `names`.
  std::vector<std::string> partitions;                // The names that come from partition folders.
  std::vector<std::pair<std::string, std::string>> unusable;  // Other columns, and why.

  // For a file without a header, what data.columns must say.
  std::vector<std::string> made_up_names;
};

}  // namespace psctl
