// Early stopping's record, which lives in the manifest so that it survives a resume.
#pragma once

#include "engine/checkpoint/manifest.pb.h"
#include "engine/data/file_list.h"
#include "engine/job/job.h"
#include "engine/train/report.h"

namespace psctl {

// The record to go on with, which is empty if the job asks for none. Fails if `saved` has one of
// another metric or other files, since their scores cannot be compared.
Result<proto::EarlyStopping> ResumeRecord(const Job& job, const std::vector<DataFile>& eval,
                                          const proto::EarlyStopping& saved);

// Enters an evaluation of the first head. Returns whether it is the best so far.
Result<bool> Judge(const EarlyStopping& rule, const Report& report, proto::EarlyStopping* record);

bool IsOutOfPatience(const Job& job, const proto::Manifest& manifest);

}  // namespace psctl
