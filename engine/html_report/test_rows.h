#pragma once

#include "engine/checkpoint/checkpoint.h"
#include "engine/report/row_sample.h"

namespace psctl {

// The rows on which a report measures a run, and the checkpoint that scores them.
struct TestRows {
  std::string checkpoint;
  RowSample::Source source;
  std::string description;      // What the rows are, such as "the files of data.eval".
  bool are_trained_on = false;  // Whether the model may have trained on some of them.
  bool are_the_jobs = true;     // Whether to read them with the job's format and command.
};

// Chooses the first of these that applies: the files `given`; data.eval; the rows that
// data.validation held out; for an online run, the splits after one of its last checkpoints; and
// the training rows. `best` is the checkpoint that the run stands for, and `job` is its job.
Result<TestRows> ChooseTestRows(const ReaderEnv& env, const std::string& run,
                                const Checkpoint& best, const Job& job,
                                const std::vector<DataFile>& given);

// The Python package stores frames inside the run. This corrects their paths if the run has moved.
Status FindMovedFrames(FileSystem& files, const std::string& run, DataSpec* data);

}  // namespace psctl
