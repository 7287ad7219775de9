#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/formats/file_list.h"
#include "engine/formats/row_reader.h"

namespace psctl {

// One column of a sample. Its texts point into the sample.
struct SampledColumn {
  static constexpr uint32_t kNoValue = UINT32_MAX;

  std::string name;
  std::vector<std::string_view> values;  // The distinct cells, as CSV would have them.
  std::vector<size_t> counts;            // The number of rows with each value.
  std::vector<uint32_t> codes;           // For each row: its index in `values`, or kNoValue.
  size_t filled = 0;                     // Rows with a value.
};

// A uniform sample, in input order, from the beginnings of files spread over the input.
class TableSample {
 public:
  static Result<TableSample> Read(const ReaderEnv& env, const DataSpec& data,
                                  const std::vector<DataFile>& files,
                                  const std::vector<std::string>& columns);

  size_t size() const { return rows_.count; }

  // Whether all of the input was read, even if the sample keeps only part of it.
  bool saw_all() const { return saw_all_; }
  double rows_in_input() const { return rows_in_input_; }  // An estimate unless saw_all().

  // Removes the rows in which `column` has no value, and returns how many there were.
  size_t DropRowsWithout(size_t column);

  // `values` may treat more texts as missing than the settings that the sample was read with.
  SampledColumn Column(size_t column, const CellValues& values) const;

 private:
  explicit TableSample(Job job) : job_(std::move(job)), rows_(job_) {}

  Status ReadFile(const ReaderEnv& env, const DataFile& file, uint64_t max_rows);
  void Keep(const std::function<bool(size_t row)>& keep);

  Job job_;  // A minimal job that reads every column as text.
  Rows rows_;
  uint64_t one_in_ = 1;
  uint64_t rows_seen_ = 0;
  uint64_t bad_rows_ = 0;
  double bytes_seen_ = 0;
  bool saw_all_ = true;
  double rows_in_input_ = 0;
};

}  // namespace psctl
