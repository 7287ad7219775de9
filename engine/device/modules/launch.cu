// The only source file that nvcc compiles.
#include "engine/device/modules/launch.h"

namespace psctl::cuda {
namespace {

struct Shuffle {
  template <typename T>
  __device__ T operator()(T value, unsigned lane) const {
    constexpr unsigned kAllLanes = 0xffffffff;
    return __shfl_sync(kAllLanes, value, static_cast<int>(lane));
  }
};

// In a block of one dimension, each 32 consecutive threads are a warp.
template <typename Body>
__global__ void Run(Body body, kernel::Grid grid) {
  kernel::RunShare(body, grid, size_t{blockIdx.x} * blockDim.x + threadIdx.x,
                   size_t{gridDim.x} * blockDim.x,
                   kernel::Warp<Shuffle>{threadIdx.x % kernel::kWarpThreads, {}});
}

}  // namespace

cudaError_t Launch(const kernel::Any& body, kernel::Grid grid, unsigned block_count,
                   unsigned threads, cudaStream_t stream) {
  const auto launch = [&]<typename Body>(Body each) {
    void* arguments[] = {&each, &grid};
    return cudaLaunchKernel(Run<Body>, block_count, threads, arguments, 0, stream);
  };
  return std::visit(launch, body);
}

}  // namespace psctl::cuda
