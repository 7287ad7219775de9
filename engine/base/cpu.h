// Helpers that depend on the processor or the machine.
#pragma once

#include <cstdint>
#include <span>

// Compiles a function once for each vector width; the loader picks the widest that the processor
// has. It is disabled under ThreadSanitizer, which cannot start such a program, and under Clang,
// whose version 14 does not know the x86-64-vN names.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define PSCTL_VECTORIZED \
  __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define PSCTL_VECTORIZED
#endif

namespace psctl {

// Makes the calling thread treat subnormal floats as zero. The optimizer moments of weights that
// get no gradient decay into the subnormal range, where arithmetic is many times slower.
void FlushSubnormalsToZero();

// Prefetches the cache lines that hold the first and last byte of a range. GCC treats a function
// that only prefetches as having no effect, and removes calls to it unless it is inlined first. So
// a wrapper that only calls Prefetch must be always_inline too.
[[gnu::always_inline]] inline void Prefetch(const void* memory, size_t bytes) {
  __builtin_prefetch(memory);
  __builtin_prefetch(static_cast<const char*>(memory) + bytes - 1);
}

bool AllFinite(std::span<const float> values);
bool AllFinite(std::span<const double> values);

// Computes to[i] += from[i]. REQUIRES: `to` is long enough, and the arrays do not overlap.
void AddTo(std::span<const float> from, float* to);

// The memory that this process may use: the machine's, or its container's limit if that is lower.
uint64_t UsableMemoryBytes();

// The number of cores that this process may run on, or its container's CPU quota if that is lower.
size_t CountUsableCores();

}  // namespace psctl
