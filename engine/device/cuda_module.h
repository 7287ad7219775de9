// What psctl asks of lib/psctl/modules/cuda.so. Both are built together, so this may change freely.
#pragma once

#include "engine/collective/collective.h"
#include "engine/device/device.h"

namespace psctl {

// Each function is thread-safe.
struct CudaModule {
  struct NcclOptions {
    std::string id;
    size_t gpu;
    size_t rank;
    size_t size;
    double deadline_seconds;  // For each operation.
    Collective::Check check;
  };

  // REQUIRES: no other thread uses the environment, in which this sets a default for NCCL.
  static Result<const CudaModule*> Load(const std::string& path);

  // Returns the name of each GPU that this process sees. Fails if there is none.
  Result<std::vector<std::string>> (*list_gpus)();

  Result<std::unique_ptr<Device>> (*new_device)(size_t gpu);

  // One rank creates the NCCL id, and every rank passes it to join_nccl. The result takes
  // arrays in the GPU's memory, and the caller must first wait for any work that uses them.
  Result<std::string> (*new_nccl_id)();
  Result<std::unique_ptr<Collective>> (*join_nccl)(NcclOptions options);
};

}  // namespace psctl

extern "C" __attribute__((visibility("default"))) const psctl::CudaModule* PsctlCudaModule();
