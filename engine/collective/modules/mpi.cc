// The only code that sees MPI, so that psctl starts without it.
#include <mpi.h>

#include <numeric>
#include <vector>

#include "engine/collective/mpi_module.h"

namespace psctl {
namespace {

int Start(int* rank, int* size) {
  int provided = 0;
  if (const int code = MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided)) {
    return code;
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  return MPI_Comm_size(MPI_COMM_WORLD, size);
}

std::vector<int> Offsets(const int* sizes, int count) {
  std::vector<int> offsets(count);
  std::exclusive_scan(sizes, sizes + count, offsets.begin(), 0);
  return offsets;
}

int AllToAll(const char* out, const int* out_bytes, char* in, const int* in_bytes, int ranks) {
  return MPI_Alltoallv(out, out_bytes, Offsets(out_bytes, ranks).data(), MPI_BYTE, in, in_bytes,
                       Offsets(in_bytes, ranks).data(), MPI_BYTE, MPI_COMM_WORLD);
}

}  // namespace
}  // namespace psctl

const psctl::MpiModule* PsctlMpiModule() {
  static const psctl::MpiModule kModule = {psctl::Start, psctl::AllToAll, MPI_Finalize};
  return &kModule;
}
