// The layer between a step's pulled rows and a net's input.
#pragma once

#include "engine/batch/step.h"
#include "engine/model/net_shape.h"

namespace psctl {

// Writes input[rows][input_width]: each slot's rows summed or averaged, zeros for an empty slot,
// and the dense features. If the phase sees counts, they are pooled too, without the ids' weights,
// and then put on a logarithmic scale (the "cvm" transform).
void Pool(const Job& job, const Phase& phase, const NetShape& shape, const Step& step,
          float* input);

// Fills the gradients of the tables that the phase trains, from that of the input, or with zeros if
// that is null. Counts get none.
void Unpool(const Job& job, const Phase& phase, const NetShape& shape, const float* input_gradient,
            Step* step);

}  // namespace psctl
