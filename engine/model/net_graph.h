// From a job's nets, or a stored graph, to a Graph.
#pragma once

#include "engine/graph/graph.h"

namespace psctl {

// Expands a phase's blocks into the graph that scores rows, which checkpoints and models store.
// A fault, such as a mismatch of shapes or a net past the limit, names the place in the job file.
// REQUIRES: the job's tables have their count_columns.
Result<Graph> ScoringGraph(const Job& job, size_t phase);

// The same with dropout, and with a rank's slices of split layers. Its tensors are otherwise the
// same. REQUIRES: ScoringGraph accepts the net.
Graph TrainingGraph(const Job& job, size_t phase, Partition rank = {});

// The tensors of each phase's whole net.
Result<std::vector<NetShape>> NetShapes(const Job& job);

// Reads Graph::ToText, and checks every node. `name` is for messages. Checkpoints and models of the
// first release have no graph; for their empty text, this expands the phase's model type.
Result<Graph> StoredGraph(std::string_view text, const std::string& name, const Job& job,
                          size_t phase);

}  // namespace psctl
