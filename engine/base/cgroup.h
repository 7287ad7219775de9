// The limits that Linux's control groups put on this process, as in a container or a Slurm job.
#pragma once

#include <cstdint>

#include "engine/base/file_system.h"

namespace psctl {

// Each is UINT64_MAX if nothing limits it.
struct CgroupLimits {
  uint64_t memory_bytes = UINT64_MAX;
  uint64_t cores = UINT64_MAX;  // The quota of CPU time, rounded up to whole cores.
};

// Returns the lowest limits of this process's groups and their ancestors, in cgroup v1 and v2.
// Sandboxes often hide the cgroup files, so an unreadable file counts as no limit.
//
// libuv has similar functions, but they ignore ancestors and, in version 1.44, the CPU quota.
CgroupLimits ReadCgroupLimits(FileSystem& files);

}  // namespace psctl
