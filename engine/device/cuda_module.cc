#include "engine/device/cuda_module.h"

#include <unistd.h>

#include "engine/base/module.h"

namespace psctl {

Result<const CudaModule*> CudaModule::Load(const std::string& path) {
  if (access(path.c_str(), F_OK) != 0) {
    return Failed("the CUDA module, which is built only with the CUDA Toolkit, is missing: {}",
                  path);
  }
  auto entry = LoadModule(path, "PsctlCudaModule");
  PSCTL_TRY(entry.status().At("the CUDA module cannot be loaded"));
  return reinterpret_cast<decltype(&PsctlCudaModule)>(*entry)();
}

}  // namespace psctl
