#pragma once

#include <cuda_runtime_api.h>

#include "engine/device/kernels.h"

namespace psctl::cuda {

// Queues RunShare for each of block_count * threads threads.
// REQUIRES: `threads` is a multiple of kWarpThreads.
cudaError_t Launch(const kernel::Any& body, kernel::Grid grid, unsigned block_count,
                   unsigned threads, cudaStream_t stream);

}  // namespace psctl::cuda
