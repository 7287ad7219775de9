#include "engine/base/module.h"

#include <dlfcn.h>

namespace psctl {

Result<void*> LoadModule(const std::string& path, const char* entry) {
  // RTLD_GLOBAL is needed because Open MPI's plugins look up Open MPI's symbols globally.
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* address = handle != nullptr ? dlsym(handle, entry) : nullptr;
  if (address == nullptr) return Failed("{}", dlerror());
  return address;
}

}  // namespace psctl
