// The records of early stopping and of train.plateau. They live in the manifest, so that they
// survive a resume.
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
Result<bool> RecordEvaluation(const Job& job, const Report& report, proto::EarlyStopping* record);

// For a job without early stopping: records the evaluation at the end of an epoch. Returns whether
// it is the best so far.
bool RecordEpoch(const Job& job, const Plan& plan, const Report& report,
                 proto::EarlyStopping* best);

// Whether the record has a better evaluation of the same rows than `report`.
bool HadBetterEpoch(const Job& job, const Plan& plan, const Report& report,
                    const proto::EarlyStopping& best);

bool IsOutOfPatience(const Job& job, const proto::Manifest& manifest);

// Records an evaluation for train.plateau. Returns whether the learning rates fall now. If the
// metric or the files have changed, the search for the best starts again, at the current rates.
Result<bool> RecordPlateau(const Job& job, const Plan& plan, const Report& report,
                           proto::Plateau* record);

// The multiplier of the learning rates that plateaus have led to.
double PlateauScale(const Job& job, const proto::Manifest& manifest);

// Returns the value of train.stop_metric in a report of the first head.
std::optional<double> StopValue(const Job& job, const Report& report);

}  // namespace psctl
