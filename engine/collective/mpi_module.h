// What psctl asks of lib/psctl/modules/mpi.so. Both are built together, so this may change freely.
#pragma once

#include "engine/collective/collective.h"

namespace psctl {

// Each function returns MPI's error code, which is 0 for success. One thread may call at a time.
// Only `start` and `finish` wait; what the others are given must last until their request is done.
struct MpiModule {
  using Handle = void*;  // A communicator or a request.

  // Parts of an array. They count values for a sum, and bytes otherwise.
  struct Parts {
    char* data;
    const int* counts;
    const int* offsets;
  };

  int (*start)(int* rank, int* size);
  int (*duplicate)(Handle* communicator, Handle* request);
  int (*begin)(Collective::Operation::Kind kind, Parts out, Parts in, Handle communicator,
               Handle* request);
  int (*send)(const char* bytes, int count, int to, Handle* request);

  // Takes a message of at most `*count` bytes, if one has come; otherwise `*from` is -1.
  int (*receive)(char* bytes, int* count, int* from);

  int (*test)(Handle* request, int* done);
  int (*finish)();
};

}  // namespace psctl

extern "C" __attribute__((visibility("default"))) const psctl::MpiModule* PsctlMpiModule();
