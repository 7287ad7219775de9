#pragma once

#include "engine/init/job_draft.h"
#include "engine/init/table_columns.h"

namespace psctl {

// Whether, for some two id columns of the draft, the other rows with the same pair of ids predict a
// row's label much better than each of the two ids does alone. Many epochs pay only then.
bool IdsInteract(const TableColumns& table, const TableSample& sample, const CellValues& values,
                 SampledLabels labels, const JobDraft& draft);

}  // namespace psctl
