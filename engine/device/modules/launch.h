#pragma once

#include <cuda_runtime_api.h>

#include "engine/device/kernels.h"

namespace psctl::cuda {

// Queues RunShare for each of blocks * threads threads.
cudaError_t Launch(const kernel::Any& body, kernel::Grid grid, unsigned blocks, unsigned threads,
                   cudaStream_t stream);

}  // namespace psctl::cuda
