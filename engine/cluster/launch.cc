#include "engine/cluster/launch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "engine/base/text.h"
#include "engine/rpc/transport.h"

namespace psctl {
namespace {

struct Launcher {
  const char* mark;  // Set only by this launcher, and only for the processes that it starts.
  const char* rank;
  const char* size;
  const char* local_size;  // The number of processes on this machine.
  const char* machines;    // The number of machines.
  const char* local_rank;
};

// One launcher may run inside another, so the innermost come first. SLURM_PROCID is not used as a
// mark, because a Slurm batch script has it too, although it is a single process.
constexpr std::array<Launcher, 5> kLaunchers = {{
    {"PSCTL_RANK", "PSCTL_RANK", "PSCTL_TRAINERS", nullptr, nullptr, nullptr},
    {"TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", nullptr, "LOCAL_RANK"},
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE", nullptr, "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", nullptr,
     "SLURM_STEP_NUM_NODES", "SLURM_LOCALID"},
    {"JOB_COMPLETION_INDEX", "JOB_COMPLETION_INDEX", "PSCTL_TRAINERS", nullptr, nullptr, nullptr},
}};
constexpr const Launcher* kMpi = &kLaunchers[2];
constexpr const Launcher* kSlurm = &kLaunchers[3];
constexpr const Launcher* kKubernetes = &kLaunchers[4];

Result<std::optional<size_t>> ReadNumber(const Variables& variables, const char* name,
                                         size_t least) {
  const std::optional<std::string> text = name != nullptr ? variables(name) : std::nullopt;
  if (!text) return std::optional<size_t>();
  const std::optional<uint64_t> number = ParseUnsigned(Trim(*text));
  if (number && *number >= least && *number <= ClusterSpec::kMaxProcesses) {
    return std::optional<size_t>(number);
  }
  return InvalidArgument("{}: expected a whole number from {} to {}, not {}", name, least,
                         ClusterSpec::kMaxProcesses, Quote(*text));
}

// A shell with job control gives each command a process group of its own, on the shell's terminal.
bool WasStartedByInteractiveShell() {
  const int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (terminal < 0) return false;
  close(terminal);
  return getpgrp() != getsid(0);
}

// The shell of `srun --pty bash` or salloc is task 0 of a job step. Its commands inherit the step's
// variables, although no other task runs them. SLURM_PTY_PORT alone does not identify this case,
// because real steps started from such a shell inherit it too. A command that has detached from the
// terminal is recognized by having no secret, without which there can be no cluster.
bool IsInSlurmShell(const Variables& variables, const ClusterSpec& cluster) {
  if (!variables("SLURM_PTY_PORT") || variables(kSlurm->rank) != "0") return false;
  const bool has_secret =
      variables("PSCTL_SECRET") || variables("PSCTL_SECRET_FILE") || cluster.secret_file;
  return !has_secret || WasStartedByInteractiveShell();
}

Status ChooseHost(const Variables& variables, const Launcher* launcher, size_t trainers,
                  Launch* launch) {
  if (const std::optional<std::string> host = variables("PSCTL_HOST")) {
    if (std::count(host->begin(), host->end(), ':') == 1 ||
        !Address::Parse(Address{*host, 1}.ToString()).ok()) {
      return InvalidArgument("PSCTL_HOST: expected a name or address without a port, not {}",
                             Quote(*host));
    }
    launch->host = launch->listen_host = *host;
    return {};
  }
  // Stay on loopback unless a launcher may have spread the processes over several machines.
  if (launcher == nullptr || launcher == kLaunchers.data()) return {};
  PSCTL_ASSIGN(const auto local, ReadNumber(variables, launcher->local_size, 1));
  PSCTL_ASSIGN(const auto machines, ReadNumber(variables, launcher->machines, 1));
  if (local == trainers || machines == size_t{1}) return {};
  std::array<char, 256> name = {};
  if (gethostname(name.data(), name.size() - 1) != 0) {
    return Failed("this machine has no name; set PSCTL_HOST");
  }
  launch->host = name.data();
  launch->listen_host = kAllInterfaces;  // Locally, the machine's name may resolve to loopback.
  return {};
}

}  // namespace

Status ReadServers(const Variables& variables, ClusterSpec* cluster) {
  const std::optional<std::string> list = variables("PSCTL_SERVERS");
  if (!list) return {};
  auto addresses = ParseAddressList(*list);
  PSCTL_TRY(addresses.status().At("PSCTL_SERVERS"));
  cluster->addresses = *addresses;
  return {};
}

Result<Launch> Launch::Read(const Variables& variables, std::optional<size_t> index,
                            bool collective, ClusterSpec* cluster) {
  PSCTL_TRY(ReadServers(variables, cluster));
  const Launcher* launcher = nullptr;
  for (const Launcher& each : kLaunchers) {
    if (launcher == nullptr && !index && variables(each.mark)) launcher = &each;
  }
  if (launcher == kSlurm && IsInSlurmShell(variables, *cluster)) launcher = nullptr;
  const char* size_name = launcher != nullptr ? launcher->size : "PSCTL_TRAINERS";
  PSCTL_ASSIGN(const auto size, ReadNumber(variables, size_name, 1));
  if (size && cluster->trainers > 1 && cluster->trainers != *size) {
    return InvalidArgument("cluster.trainers is {}, but {} is {}", cluster->trainers, size_name,
                           *size);
  }
  cluster->trainers = size.value_or(cluster->trainers);
  if (collective && launcher != kMpi) {
    if (cluster->trainers > 1) {
      return InvalidArgument("in collective mode, start the {0} trainers with mpirun -np {0}",
                             cluster->trainers);
    }
    if (variables(kMpi->size).value_or("1") != "1") {
      return InvalidArgument("{}: in collective mode, only mpirun says which rank this is",
                             launcher != nullptr ? launcher->mark : "--index");
    }
  }
  Launch launch;
  // A Kubernetes indexed Job may also be a sweep of independent runs.
  if (launcher == kKubernetes && cluster->trainers == 1) return launch;
  if (launcher != nullptr) {
    PSCTL_ASSIGN(index, ReadNumber(variables, launcher->rank, 0));
  }
  if (!index && cluster->trainers > 1) {
    return InvalidArgument("the job has {} trainers; say which this is with --index or PSCTL_RANK",
                           cluster->trainers);
  }
  launch.rank = index.value_or(0);
  if (launch.rank >= cluster->trainers) {
    return InvalidArgument(
        "there is no trainer {} among {}; they count from 0, and cluster.trainers or "
        "PSCTL_TRAINERS says how many there are",
        launch.rank, cluster->trainers);
  }
  PSCTL_ASSIGN(const auto local_rank,
               ReadNumber(variables, launcher != nullptr ? launcher->local_rank : nullptr, 0));
  launch.local_rank = local_rank.value_or(launch.rank);
  if (cluster->CountServers() > ClusterSpec::kMaxProcesses) {
    return InvalidArgument(
        "{} trainers with cluster.servers = {} are more than the limit of {} servers",
        cluster->trainers, cluster->servers, ClusterSpec::kMaxProcesses);
  }
  if (cluster->trainers == 1 || !cluster->addresses.empty()) return launch;
  launch.is_mpi = launcher == kMpi;
  PSCTL_TRY(ChooseHost(variables, launcher, cluster->trainers, &launch));
  return launch;
}

}  // namespace psctl
