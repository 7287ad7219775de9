#pragma once

#include "engine/export/exporter.h"
#include "engine/input/pass.h"
#include "engine/saved_model/model_source.h"

namespace psctl {

// Measures what an export's pruning and smaller vectors cost in quality. It keeps only the rows
// that its examples use, as the tables stream by.
class CostMeter {
 public:
  // Reads the first examples of the files. `source` must outlive the meter.
  static Result<std::unique_ptr<CostMeter>> Open(const ReaderEnv& env, const ModelSource& source,
                                                 const std::vector<std::string>& patterns);

  // Pass every shard to both functions: to KeepExact as a pull returns it, and to KeepReduced as
  // the export stores it.
  void KeepExact(size_t table, const ShardRows& rows);
  void KeepReduced(size_t table, const RowCodec& codec, const ShardRows& rows);

  // Scores the examples with both sets of rows, and fills in `rows_scored` and `heads`.
  Status Measure(Reduction* reduction) const;

 private:
  struct Table {
    KeyNumbering keys;
    std::vector<float> exact;    // [keys][pull_width], before pruning and encoding.
    std::vector<float> reduced;  // [keys][pull_width], after pruning and encoding.
  };

  explicit CostMeter(const ModelSource& source) : source_(source), examples_(source.job) {}

  // Returns each head's AUC, or RMSE if it is numeric, with the given set of rows.
  Result<std::vector<std::optional<double>>> Score(std::vector<float> Table::*rows) const;

  const ModelSource& source_;
  Pass examples_;
  std::vector<Table> tables_;
};

}  // namespace psctl
