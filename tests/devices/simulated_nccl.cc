// Messages are files, so that ranks may be threads or processes.
#include <nccl.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <utility>
#include <vector>

#include "tests/devices/simulator.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name):
// the names are NCCL's.

struct ncclComm {
  struct Transfer {
    int peer;
    char* data;
    size_t bytes;
    bool adds = false;
    ncclDataType_t type = ncclUint8;
  };

  std::string Path(int from, int to, uint64_t number) const {
    return id + "-" + std::to_string(from) + "-" + std::to_string(to) + "-" +
           std::to_string(number);
  }

  void Send(const Transfer& transfer) {
    const std::string path = Path(rank, transfer.peer, sent[transfer.peer]++);
    std::ofstream(path + ".tmp") << std::string_view(transfer.data, transfer.bytes);
    std::filesystem::rename(path + ".tmp", path);
  }

  template <typename T>
  static void Add(const std::string& bytes, char* to) {
    for (size_t i = 0; i < bytes.size() / sizeof(T); ++i) {
      reinterpret_cast<T*>(to)[i] += reinterpret_cast<const T*>(bytes.data())[i];
    }
  }

  bool Receive(const Transfer& transfer) {
    const std::string path = Path(transfer.peer, rank, received[transfer.peer]);
    const std::ifstream file(path);
    if (!file) return false;
    const std::string bytes = (std::ostringstream() << file.rdbuf()).str();
    std::filesystem::remove(path);
    ++received[transfer.peer];
    if (bytes.size() != transfer.bytes) {
      error = ncclInvalidUsage;
    } else if (transfer.adds) {
      (transfer.type == ncclFloat64 ? Add<double> : Add<float>)(bytes, transfer.data);
    } else {
      bytes.copy(transfer.data, bytes.size());
    }
    return true;
  }

  bool Progress() {
    for (const Transfer& transfer : std::exchange(sends, {})) Send(transfer);
    while (!receives.empty() && Receive(receives.front())) receives.erase(receives.begin());
    return receives.empty();
  }

  std::string id;
  int rank = 0;
  int size = 0;
  std::vector<uint64_t> sent;
  std::vector<uint64_t> received;
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  cudaStream_t stream = nullptr;
  int polls_left = 0;  // Until the group's work is in the stream.
  bool joined = false;
  ncclResult_t error = ncclSuccess;
};

namespace {

constexpr int kEveryone = -1;
constexpr int kNobody = -2;

thread_local bool in_group = false;
thread_local ncclComm_t grouped = nullptr;

// Sends to some ranks, and receives from some. What comes from several is summed.
ncclResult_t Transfer(const void* out, int to, void* in, int from, size_t count,
                      ncclDataType_t type, ncclComm_t comm, cudaStream_t stream) {
  using namespace psctl::test::simulator;
  Count(kNcclCalls);
  const size_t bytes = count * (type == ncclFloat64 ? 8 : type == ncclFloat32 ? 4 : 1);
  if (!in_group || !comm->joined || comm->polls_left > 0) return ncclInvalidUsage;
  if ((to != kNobody && !IsOnGpu(out, bytes)) || (from != kNobody && !IsOnGpu(in, bytes))) {
    return ncclInvalidArgument;
  }
  // An operation is either wholly in place, or its arrays do not overlap.
  const auto distance = std::abs(reinterpret_cast<intptr_t>(out) - reinterpret_cast<intptr_t>(in));
  if (to != kNobody && from != kNobody && distance > 0 && static_cast<size_t>(distance) < bytes) {
    return ncclInvalidArgument;
  }
  for (int peer = 0; peer < comm->size; ++peer) {
    if (to == kEveryone || to == peer) {
      comm->sends.push_back({peer, static_cast<char*>(const_cast<void*>(out)), bytes});
    }
    if (from == kEveryone || from == peer) {
      comm->receives.push_back(
          {peer, static_cast<char*>(in), bytes, from != peer && peer > 0, type});
    }
  }
  comm->stream = stream;
  grouped = comm;
  return ncclSuccess;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t /*result*/) {
  return "the simulator refuses this call";
}
const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetVersion(int* version) {
  const char* chosen = std::getenv("PSCTL_SIMULATOR_NCCL_VERSION");
  *version = chosen != nullptr ? std::stoi(chosen) : NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  const std::string name = "psctl-nccl-" + std::to_string(std::random_device()());
  (std::filesystem::temp_directory_path() / name)
      .string()
      .copy(id->internal, sizeof id->internal - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  // Without that variable, NCCL chooses NVLS wherever it can, and sums may not repeat.
  if (config->blocking != 0 || std::getenv("NCCL_NVLS_ENABLE") == nullptr) return ncclInvalidUsage;
  ncclComm_t comm = *made = new ncclComm;
  comm->id = id.internal;
  comm->rank = rank;
  comm->size = size;
  comm->sent = comm->received = std::vector<uint64_t>(size);
  for (int peer = 0; peer < size; ++peer) comm->sends.push_back({peer, nullptr, 0});
  comm->receives = comm->sends;
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  if (!comm->joined) comm->joined = comm->Progress();
  if (comm->polls_left > 0 && --comm->polls_left == 0 &&
      psctl::test::simulator::Enqueue(comm->stream, [comm] { return comm->Progress(); }) != 0) {
    comm->error = ncclUnhandledCudaError;
  }
  *state = comm->joined && comm->polls_left == 0 ? comm->error : ncclInProgress;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm->stream != nullptr) psctl::test::simulator::DropQueuedWork(comm->stream);
  // After a failure, nobody will read what it has sent last.
  const bool unanswered = comm->sends.empty() && !comm->receives.empty();
  for (int peer = 0; peer < comm->size && unanswered; ++peer) {
    std::filesystem::remove(comm->Path(comm->rank, peer, comm->sent[peer] - 1));
  }
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  return std::exchange(in_group, true) ? ncclInvalidUsage : ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  in_group = false;
  if (grouped == nullptr) return ncclSuccess;
  std::exchange(grouped, nullptr)->polls_left = 3;
  return ncclInProgress;
}

ncclResult_t ncclAllReduce(const void* out, void* in, size_t count, ncclDataType_t type,
                           ncclRedOp_t /*sum*/, ncclComm_t comm, cudaStream_t stream) {
  return Transfer(out, kEveryone, in, kEveryone, count, type, comm, stream);
}

ncclResult_t ncclReduce(const void* out, void* in, size_t count, ncclDataType_t type,
                        ncclRedOp_t /*sum*/, int root, ncclComm_t comm, cudaStream_t stream) {
  return Transfer(out, root, in, root == comm->rank ? kEveryone : kNobody, count, type, comm,
                  stream);
}

ncclResult_t ncclBroadcast(const void* out, void* in, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return Transfer(out, root == comm->rank ? kEveryone : kNobody, in, root, count, type, comm,
                  stream);
}

ncclResult_t ncclSend(const void* out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return Transfer(out, peer, nullptr, kNobody, count, type, comm, stream);
}

ncclResult_t ncclRecv(void* in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return Transfer(nullptr, kNobody, in, peer, count, type, comm, stream);
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
