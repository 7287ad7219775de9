#pragma once

#include "engine/init/job_draft.h"

namespace psctl {

// Chooses a label's task, and fills in the rest of `label`, which has its column and perhaps its
// positive value or its task. Returns whether each row is positive, as evidence about the other
// columns. For a label that is a number, those are the rows with the higher values. A row without a
// label is not.
Result<std::vector<uint8_t>> GuessLabel(const SampledColumn& column, const CellValues& values,
                                        JobDraft::Label* label);

}  // namespace psctl
