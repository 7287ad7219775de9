// The interface of lib/psctl/modules/mpi.so. The module and psctl are built together, so the
// interface may change freely.
#pragma once

#include "engine/collective/collective.h"

namespace psctl {

// Each function returns MPI's error code, which is 0 for success. Only one thread may call at a
// time. Only `start` and `finish` block; the arguments of the other functions must stay valid until
// their request completes.
struct MpiModule {
  using Handle = void*;  // A communicator or a request.

  // An array divided into parts. Counts and offsets are in bytes.
  struct Parts {
    char* data;
    const int* counts;
    const int* offsets;
  };

  int (*start)(int* rank, int* size);
  int (*duplicate)(Handle* communicator, Handle* request);
  // Begins an all-gather or an all-to-all.
  int (*begin)(Collective::Operation::Kind kind, Parts out, Parts in, Handle communicator,
               Handle* request);
  int (*send)(const char* bytes, int count, int to, Handle* request);

  // Receives a message of at most `*count` bytes. If no message has arrived, sets `*from` to -1.
  int (*receive)(char* bytes, int* count, int* from);

  int (*test)(Handle* request, int* done);
  int (*finish)();
};

}  // namespace psctl

extern "C" __attribute__((visibility("default"))) const psctl::MpiModule* PsctlMpiModule();
