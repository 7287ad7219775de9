#include "engine/base/mapped_reads.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <mutex>

namespace psctl {
namespace {

// These are global because a signal handler can reach nothing else.
thread_local std::atomic<sigjmp_buf*> bus_error_exit = nullptr;
struct sigaction former_bus_action = {};

void OnBusError(int number, siginfo_t* info, void* /*context*/) {
  sigjmp_buf* exit = bus_error_exit;
  const bool is_fault = info->si_code > 0;  // Otherwise a process has sent the signal.
  if (exit != nullptr && is_fault) siglongjmp(*exit, 1);
  // A fault happens again on return, and then reaches the former handler.
  sigaction(number, &former_bus_action, nullptr);
  if (!is_fault) raise(number);
}

void CatchBusErrors() {
  struct sigaction action = {};
  action.sa_sigaction = OnBusError;
  // The signal is not blocked in its handler, so that the jump need not restore the signal mask.
  // Saving the mask would cost each read a system call.
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGBUS, &action, &former_bus_action);
}

}  // namespace

bool TryMappedReads(void (*read)(const void* context), const void* context) {
  static std::once_flag caught;
  std::call_once(caught, CatchBusErrors);
  sigjmp_buf* const outer = bus_error_exit;
  sigjmp_buf exit;
  if (sigsetjmp(exit, 0) != 0) {
    bus_error_exit = outer;
    return false;
  }
  bus_error_exit = &exit;
  read(context);
  bus_error_exit = outer;
  return true;
}

uint64_t CountPagesFetched() {
  constexpr long kBlocksPerPage = 8;
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  // Faults leave out the pages that were asked for ahead, and some kernels count no blocks.
  return std::max(usage.ru_majflt, usage.ru_inblock / kBlocksPerPage);
}

}  // namespace psctl
