#pragma once

#include "engine/formats/row_reader.h"

namespace psctl {

struct InputSize {
  double rows = 0;
  double ids_per_row = 0;
};

// Estimates the size of a job's training files from their first rows and their lengths. For an
// online job, it is that of the earliest complete split, times online.splits_per_pass. The same
// files give the same result on any machine.
//
// The result is zeros if the files have fewer bytes than `least_rows`, or if their size is unknown.
// A fault of the data ends the sample, because training reports it better. An I/O error is
// returned, because the disk might recover and leave the job with the wrong size.
Result<InputSize> EstimateInputSize(ReaderEnv env, const Job& job, uint64_t least_rows);

}  // namespace psctl
