// Early stopping's record, which lives in the manifest so that it survives a resume.
#pragma once

#include "engine/checkpoint/manifest.pb.h"
#include "engine/report/report.h"
#include "engine/train/plan.h"

namespace psctl {

// Returns the record to resume with, which is empty if the job has no early stopping. Fails if
// `saved` is for another metric or other files, since the scores would not be comparable.
Result<proto::EarlyStopping> ResumeRecord(const Job& job, const Plan& plan,
                                          const proto::EarlyStopping& saved);

// Records an evaluation of the first head. Returns whether it is the best so far.
Result<bool> RecordEvaluation(const EarlyStopping& rule, const Report& report,
                              proto::EarlyStopping* record);

// For a job without early stopping: records the evaluation at the end of an epoch. Returns whether
// it is the best so far.
bool RecordEpoch(const Job& job, const Plan& plan, const Report& report,
                 proto::EarlyStopping* best);

// Whether the record has a better evaluation of the same rows than `report`.
bool HadBetterEpoch(const Job& job, const Plan& plan, const Report& report,
                    const proto::EarlyStopping& best);

bool IsOutOfPatience(const Job& job, const proto::Manifest& manifest);

}  // namespace psctl
