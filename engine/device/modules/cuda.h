// What the parts of the CUDA module share. They are the only code that sees CUDA.
#pragma once

#include <cuda_runtime_api.h>

#include "engine/device/cuda_module.h"

namespace psctl::cuda {

// `what` completes "CUDA cannot".
inline Status CheckCuda(const char* what, cudaError_t error) {
  return error == cudaSuccess ? Status()
                              : Failed("CUDA cannot {}: {}", what, cudaGetErrorString(error));
}

Result<std::unique_ptr<Device>> NewDevice(size_t gpu);

Result<std::string> NewNcclId();
Result<std::unique_ptr<Collective>> JoinNccl(CudaModule::NcclOptions options);

}  // namespace psctl::cuda
