// What depends on the processor and the machine.
#pragma once

#include <cstdint>
#include <span>

// Compiles a function once for each vector width; the loader picks the widest that the processor
// has. ThreadSanitizer cannot start such a program, and Clang 14 lacks the level names.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define PSCTL_VECTORIZED \
  __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define PSCTL_VECTORIZED
#endif

namespace psctl {

// Makes the calling thread treat subnormal floats as zero. The moments of idle weights decay into
// that range, where arithmetic is many times slower.
void FlushSubnormalsToZero();

bool AllFinite(std::span<const float> values);
bool AllFinite(std::span<const double> values);

// to[i] += from[i]. REQUIRES: `to` has room, and the arrays do not overlap.
void AddTo(std::span<const float> from, float* to);

uint64_t PhysicalMemoryBytes();

// Those that this process may run on.
size_t CountUsableCores();

}  // namespace psctl
