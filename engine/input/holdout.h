#pragma once

#include "engine/input/pass_reader.h"

namespace psctl {

// Decides which training rows data.validation holds out. The choice depends only on the rows'
// positions, not on the file format or on the number of trainers. Immutable.
class Holdout {
 public:
  // If the last rows are to be held out, this reads all files to count their rows.
  // REQUIRES: the job has data.validation.
  static Result<Holdout> Of(const ReaderEnv& env, const Job& job,
                            const std::vector<DataFile>& files);

  // The filter for the training rows, for a PassReader over all the files.
  RowFilter TrainingRows() const;

  // The index of the first file that may contain held-out rows.
  size_t first_file() const { return first_file_; }
  // The filter for the held-out rows, for a PassReader over the files from first_file() on.
  RowFilter HeldOutRows() const;

  // How many rows come before the held-out ones. REQUIRES: the last rows are held out.
  uint64_t rows_before() const { return rows_before_; }

 private:
  bool Holds(size_t file, uint64_t row) const;

  DataSpec::Validation spec_;
  uint64_t seed_ = 0;
  size_t first_file_ = 0;
  uint64_t first_row_ = 0;  // In first_file_, if the last rows are held out.
  uint64_t rows_before_ = 0;
};

}  // namespace psctl
