#include <nccl.h>

#include <cstring>

#include "engine/collective/backoff.h"
#include "engine/device/modules/cuda.h"

namespace psctl::cuda {
namespace {

using Kind = Collective::Operation::Kind;

Status CheckNccl(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return {};
  const std::string_view detail = ncclGetLastError(nullptr);
  return Failed("NCCL failed: {}{}{}", ncclGetErrorString(result), detail.empty() ? "" : ": ",
                detail.substr(0, detail.find('\n')));
}

// Versions 2.23 to 2.25 keep a pointer into the thread that last used a communicator, and a worker
// has a new thread for each phase run.
Status CheckNcclVersion() {
  int version = 0;
  PSCTL_TRY(CheckNccl(ncclGetVersion(&version)));
  if (version >= NCCL_VERSION(2, 26, 0)) return {};
  return Failed("ranks on GPUs need NCCL 2.26 or later, and this machine has {}.{}",
                version / 10000, version / 100 % 100);
}

// The communicator is non-blocking, so that every wait can time out at the deadline.
class NcclCollective final : public Collective {
 public:
  explicit NcclCollective(CudaModule::NcclOptions options) : options_(std::move(options)) {}

  ~NcclCollective() override {
    static_cast<void>(Enter());
    // Unlike an orderly shutdown, an abort waits for no other rank. It also ends a stuck operation.
    if (communicator_ != nullptr) ncclCommAbort(communicator_);
    if (stream_ != nullptr) cudaStreamDestroy(stream_);
  }

  size_t rank() const override { return options_.rank; }
  size_t size() const override { return options_.size; }

  Status Join() {
    ncclUniqueId id;
    if (options_.id.size() != sizeof id) return Failed("rank 0 has another version of NCCL");
    std::memcpy(&id, options_.id.data(), sizeof id);
    PSCTL_TRY(Enter());
    PSCTL_TRY(
        CheckCuda("make a stream", cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking)));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    PSCTL_TRY(CheckNccl(ncclCommInitRankConfig(&communicator_, static_cast<int>(size()), id,
                                               static_cast<int>(rank()), &config)));
    return Await();
  }

  Status Run(const Operation& operation) override {
    if (!failure_.ok()) return failure_;
    failure_ = Perform(operation);
    // Abort now: the caller's cleanup may free GPU memory, which would block on a stuck operation.
    if (!failure_.ok()) ncclCommAbort(std::exchange(communicator_, nullptr));
    return failure_;
  }

 private:
  Status Enter() const {
    return CheckCuda("use this GPU", cudaSetDevice(static_cast<int>(options_.gpu)));
  }

  Status Perform(const Operation& operation) {
    PSCTL_TRY(Enter());
    PSCTL_TRY(CheckNccl(ncclGroupStart()));
    const Status queued = Queue(operation);
    const Status ended = CheckNccl(ncclGroupEnd());
    PSCTL_TRY(queued);
    PSCTL_TRY(ended);
    return Await();
  }

  // NCCL's own all-gather and reduce-scatter need parts of equal size. A group with one broadcast
  // or reduction for each rank does the same for parts of any size.
  Status Queue(const Operation& operation) {
    const auto& [kind, out, out_sizes, in, in_sizes] = operation;
    if (kind == Kind::kSumFloats || kind == Kind::kSumDoubles) {
      const bool wide = kind == Kind::kSumDoubles;
      return CheckNccl(ncclAllReduce(out, in, out_sizes[0] / (wide ? 8 : 4),
                                     wide ? ncclFloat64 : ncclFloat32, ncclSum, communicator_,
                                     stream_));
    }
    const char* sent = static_cast<const char*>(out);
    char* received = static_cast<char*>(in);
    for (int peer = 0; peer < static_cast<int>(size()); ++peer) {
      const size_t to_peer = kind == Kind::kAllGather ? 0 : out_sizes[peer];
      const size_t from_peer = kind == Kind::kReduceScatter ? 0 : in_sizes[peer];
      if (to_peer > 0) {
        PSCTL_TRY(CheckNccl(kind == Kind::kAllToAll
                                ? ncclSend(sent, to_peer, ncclUint8, peer, communicator_, stream_)
                                : ncclReduce(sent, in, to_peer / sizeof(float), ncclFloat32,
                                             ncclSum, peer, communicator_, stream_)));
      }
      if (from_peer > 0) {
        PSCTL_TRY(
            CheckNccl(kind == Kind::kAllToAll
                          ? ncclRecv(received, from_peer, ncclUint8, peer, communicator_, stream_)
                          : ncclBroadcast(out, received, from_peer, ncclUint8, peer, communicator_,
                                          stream_)));
      }
      sent += to_peer;
      received += from_peer;
    }
    return {};
  }

  // Polls until the queued work is done, a check fails or the deadline passes. The stream is
  // queried only once the communicator is ready, because until then the work may not have been
  // queued.
  Status Await() {
    for (const Backoff backoff;; backoff.Pause()) {
      ncclResult_t state = ncclSuccess;
      PSCTL_TRY(CheckNccl(ncclCommGetAsyncError(communicator_, &state)));
      PSCTL_TRY(CheckNccl(state));
      const cudaError_t done = state == ncclSuccess ? cudaStreamQuery(stream_) : cudaErrorNotReady;
      if (done != cudaErrorNotReady) return CheckCuda("finish NCCL's work", done);
      if (options_.check) PSCTL_TRY(options_.check());
      if (backoff.waited() > options_.deadline_seconds) {
        return Failed("NCCL has waited {} seconds for the other ranks", options_.deadline_seconds);
      }
    }
  }

  const CudaModule::NcclOptions options_;
  Status failure_;
  cudaStream_t stream_ = nullptr;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

Result<std::string> NewNcclId() {
  PSCTL_TRY(CheckNcclVersion());
  ncclUniqueId id;
  PSCTL_TRY(CheckNccl(ncclGetUniqueId(&id)));
  return std::string(id.internal, sizeof id.internal);
}

Result<std::unique_ptr<Collective>> JoinNccl(CudaModule::NcclOptions options) {
  PSCTL_TRY(CheckNcclVersion());
  auto collective = std::make_unique<NcclCollective>(std::move(options));
  PSCTL_TRY(collective->Join());
  return std::unique_ptr<Collective>(std::move(collective));
}

}  // namespace psctl::cuda
