#include "engine/device/modules/cuda.h"

#include <cstdlib>

namespace psctl::cuda {
namespace {

Result<std::vector<std::string>> ListGpus() {
  // Without this check, CUDA would report a missing driver as too old.
  if (int driver = 0; cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0) {
    return Failed("no GPU can be used: NVIDIA's driver is not installed");
  }
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error != cudaSuccess || count == 0) {
    return Failed("no GPU can be used: {}",
                  cudaGetErrorString(error != cudaSuccess ? error : cudaErrorNoDevice));
  }
  std::vector<std::string> names;
  for (int gpu = 0; gpu < count; ++gpu) {
    cudaDeviceProp properties = {};
    PSCTL_TRY(CheckCuda("describe a GPU", cudaGetDeviceProperties(&properties, gpu)));
    names.emplace_back(properties.name);
  }
  return names;
}

}  // namespace
}  // namespace psctl::cuda

const psctl::CudaModule* PsctlCudaModule() {
  using namespace psctl::cuda;
  // With some drivers, the sums that an NVSwitch computes differ from run to run, and a resumed run
  // must equal one that never stopped. A user's own value stays.
  setenv("NCCL_NVLS_ENABLE", "0", 0);
  static const psctl::CudaModule kModule = {ListGpus, NewDevice, NewNcclId, JoinNccl};
  return &kModule;
}
