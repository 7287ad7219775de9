#pragma once

// Marks a function that is compiled for both the host and a GPU.
#ifdef __CUDACC__
#define PSCTL_PORTABLE __host__ __device__
#else
#define PSCTL_PORTABLE
#endif
