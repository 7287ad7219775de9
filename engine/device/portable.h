#pragma once

// Marks a function that is compiled for both the host and a GPU. On the host it is always inlined,
// so that each copy of a loop around it is compiled for its own vector width.
#ifdef __CUDACC__
#define PSCTL_PORTABLE __host__ __device__ inline
#else
#define PSCTL_PORTABLE [[gnu::always_inline]] inline
#endif
