#pragma once

#include "engine/graph/graph.h"
#include "engine/graph/onnx_builder.h"
#include "onnx.pb.h"

namespace psctl {

// A table's matrix begins with two rows of zeros: row 0 for padding, and row 1 for unknown keys.
// Unlike padding, an unknown key counts in the divisor of mean pooling.
inline constexpr uint64_t kOnnxReservedRows = 2;

// The forward pass of a phase's net, up to the predictions, in opset 13. It lacks the
// initializers of the tables and of the net's tensors, which OnnxBuilder::NameOf names.
onnx::ModelProto BuildOnnxModel(const Job& job, size_t phase, const Graph& graph,
                                const DenseValues& values);

}  // namespace psctl
