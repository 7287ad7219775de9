// Builds a Graph from a job's net, or from a stored graph.
#pragma once

#include "engine/graph/graph.h"

namespace psctl {

// Expands a phase's blocks into the graph that scores rows, which checkpoints and models store.
// A fault, such as a mismatch of shapes or a net past the limit, names the place in the job file.
// REQUIRES: the job's tables have their count_columns.
Result<Graph> ScoringGraph(const Job& job, size_t phase);

// Like ScoringGraph, but with dropout, and with only this rank's slices of split layers. The
// tensors are otherwise the same. REQUIRES: ScoringGraph accepts the net.
Graph TrainingGraph(const Job& job, size_t phase, Partition rank = {});

// The tensors of each phase's whole net.
Result<std::vector<NetShape>> NetShapes(const Job& job);

// Parses the output of Graph::ToText, and validates every node. `name` is for error messages. The
// first release stored no graph, so if `text` is empty, the phase's model type is expanded instead.
Result<Graph> StoredGraph(std::string_view text, const std::string& name, const Job& job,
                          size_t phase);

}  // namespace psctl
