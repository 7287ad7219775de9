#include "engine/collective/mpi_group.h"

#include <dlfcn.h>

#include <numeric>

namespace psctl {
namespace {

Status Check(const char* call, int code) {
  return code == 0 ? Status() : Failed("{} failed with error {}", call, code);
}

}  // namespace

Result<std::unique_ptr<MpiGroup>> MpiGroup::Start(const std::string& path) {
  // Open MPI's own plugins look for its symbols globally. It is never unloaded.
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = handle != nullptr ? dlsym(handle, "PsctlMpiModule") : nullptr;
  if (entry == nullptr) return Failed("this psctl cannot use MPI: {}", dlerror());
  std::unique_ptr<MpiGroup> group(
      new MpiGroup(*reinterpret_cast<decltype(&PsctlMpiModule)>(entry)()));
  PSCTL_TRY(Check("MPI_Init", group->module_.start(&group->rank_, &group->size_)));
  return group;
}

Result<Group::Messages> MpiGroup::Exchange(Messages to_each, const Cancelled& /*cancelled*/) {
  std::string out;
  std::vector<int> out_bytes;
  for (const std::string& message : to_each) {
    out += message;
    out_bytes.push_back(static_cast<int>(message.size()));
  }
  const std::vector<int> one_each(size_, sizeof(int));
  std::vector<int> in_bytes(size_);
  PSCTL_TRY(
      Check("MPI_Alltoallv",
            module_.all_to_all(reinterpret_cast<const char*>(out_bytes.data()), one_each.data(),
                               reinterpret_cast<char*>(in_bytes.data()), one_each.data(), size_)));
  const size_t total = std::accumulate(in_bytes.begin(), in_bytes.end(), size_t{0});
  if (out.size() > INT32_MAX || total > INT32_MAX) {
    return Failed("an exchange over MPI must be below 2 GiB");
  }
  std::string in(total, '\0');
  PSCTL_TRY(Check("MPI_Alltoallv", module_.all_to_all(out.data(), out_bytes.data(), in.data(),
                                                      in_bytes.data(), size_)));
  Messages received;
  size_t offset = 0;
  for (const int bytes : in_bytes) {
    received.push_back(in.substr(std::exchange(offset, offset + bytes), bytes));
  }
  return received;
}

Status MpiGroup::Finish() { return Check("MPI_Finalize", module_.finish()); }

}  // namespace psctl
