// A stand-in for the CUDA runtime, cuBLAS and NCCL, so that the CUDA module's own code runs without
// a GPU. It has four GPUs. It does work as late as their rules allow, fills new memory with NaN,
// and refuses host memory where a GPU's is due. It shows nothing about the real libraries.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace psctl::test::simulator {

// The stream tries `work` until it returns true. Fails unless the stream is the current GPU's.
cudaError_t Enqueue(cudaStream_t stream, std::function<bool()> work);

void DropQueuedWork(cudaStream_t stream);

bool IsOnGpu(const void* memory, size_t bytes);

// What a process has asked of its GPUs. If PSCTL_SIMULATOR_COUNTS names a file, the process appends
// a line to it as it exits, with these totals in this order.
enum Counter {
  kBytesUp,
  kBytesDown,
  kLaunches,
  kProducts,
  kCopies,
  kWaits,  // For a stream that has work left.
  kNcclCalls,
  kCounters,
};

void Count(Counter counter, size_t amount = 1);

}  // namespace psctl::test::simulator
