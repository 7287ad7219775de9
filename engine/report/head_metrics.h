#pragma once

#include <span>
#include <vector>

#include "engine/collective/group.h"
#include "engine/features/rows.h"
#include "engine/model/task_metrics.h"

namespace psctl {

struct HeadMetrics {
  TaskMetrics all;
  TaskMetrics conditional;  // For a head with `given`: only the rows where that head is positive.
};

// Adds each example to the metrics of each head whose label it has. Returns the mean log loss, in
// which a numeric head and a missing label count as 0.
double Measure(const Job& job, const Rows& batch, std::span<const float> outputs,
               std::span<const float> logits, std::vector<HeadMetrics>* metrics);

// Merges the other trainers' metrics into trainer 0's. Every trainer must call this.
Status GatherMetrics(Group& group, std::vector<HeadMetrics>* metrics);

}  // namespace psctl
