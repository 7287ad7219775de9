// What psctl asks of lib/psctl/modules/mpi.so. Both are built together, so this may change freely.
#pragma once

#include <cstddef>

namespace psctl {

// Each function returns MPI's error code, which is 0 for success.
struct MpiModule {
  int (*start)(int* rank, int* size);

  // The blocks for the ranks lie one after another, in both buffers.
  int (*all_to_all)(const char* out, const int* out_bytes, char* in, const int* in_bytes,
                    int ranks);
  int (*finish)();
};

}  // namespace psctl

extern "C" __attribute__((visibility("default"))) const psctl::MpiModule* PsctlMpiModule();
