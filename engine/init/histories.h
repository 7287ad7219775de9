#pragma once

#include "engine/init/job_draft.h"
#include "engine/init/table_columns.h"

namespace psctl {

// Finds the lists among the draft's columns that are histories, and adds them to its sequences. A
// list is a history if its items are the values of an id column, which is then its target, or if
// its name says so. Other lists join a history if they are as long as it is in every row. An id
// column that only names the history's owner is left out.
void FindHistories(const TableColumns& table, const TableSample& sample, const CellValues& values,
                   SampledLabels labels, JobDraft* draft);

}  // namespace psctl
