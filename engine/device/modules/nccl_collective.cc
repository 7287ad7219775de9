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

// The communicator is non-blocking, so that every wait can time out at the deadline. Data is staged
// in this object's own GPU buffers, so a caller's arrays may be in host or GPU memory.
class NcclCollective final : public Collective {
 public:
  explicit NcclCollective(CudaModule::NcclOptions options) : options_(std::move(options)) {}

  ~NcclCollective() override {
    static_cast<void>(Enter());
    // Unlike an orderly shutdown, an abort waits for no other rank. It also ends a stuck operation.
    if (communicator_ != nullptr) ncclCommAbort(communicator_);
    cudaFree(out_.memory);
    cudaFree(in_.memory);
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
  struct Buffer {
    Status Reserve(size_t bytes) {
      if (bytes <= capacity) return {};
      cudaFree(std::exchange(memory, nullptr));
      capacity = bytes + bytes / 4;
      return CheckCuda("allocate for NCCL", cudaMalloc(&memory, capacity));
    }
    char* At(size_t offset) const { return static_cast<char*>(memory) + offset; }

    void* memory = nullptr;
    size_t capacity = 0;
  };

  Status Enter() const {
    return CheckCuda("use this GPU", cudaSetDevice(static_cast<int>(options_.gpu)));
  }

  Status Perform(const Operation& operation) {
    const size_t out_bytes = Total(operation.out_sizes);
    const size_t in_bytes = Total(operation.in_sizes);
    PSCTL_TRY(Enter());
    PSCTL_TRY(out_.Reserve(out_bytes));
    PSCTL_TRY(in_.Reserve(in_bytes));
    PSCTL_TRY(Copy(operation.out, out_bytes, out_.memory));
    PSCTL_TRY(CheckNccl(ncclGroupStart()));
    const Status queued = Queue(operation);
    const Status ended = CheckNccl(ncclGroupEnd());
    PSCTL_TRY(queued);
    PSCTL_TRY(ended);
    // Wait first: a copy to pageable memory would block on the operation, with no deadline.
    PSCTL_TRY(Await());
    PSCTL_TRY(Copy(in_.memory, in_bytes, operation.in));
    return CheckCuda("copy for NCCL", cudaStreamSynchronize(stream_));
  }

  Status Copy(const void* from, size_t bytes, void* to) {
    if (bytes == 0) return {};
    return CheckCuda("copy for NCCL", cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_));
  }

  // NCCL's own all-gather and reduce-scatter need parts of equal size. A group with one broadcast
  // or reduction for each rank does the same for parts of any size.
  Status Queue(const Operation& operation) {
    const auto& [kind, out, out_sizes, in, in_sizes] = operation;
    if (kind == Kind::kSumFloats || kind == Kind::kSumDoubles) {
      const bool wide = kind == Kind::kSumDoubles;
      return CheckNccl(ncclAllReduce(out_.memory, in_.memory, out_sizes[0] / (wide ? 8 : 4),
                                     wide ? ncclFloat64 : ncclFloat32, ncclSum, communicator_,
                                     stream_));
    }
    size_t sent = 0;
    size_t received = 0;
    for (int peer = 0; peer < static_cast<int>(size()); ++peer) {
      const size_t to_peer = kind == Kind::kAllGather ? 0 : out_sizes[peer];
      const size_t from_peer = kind == Kind::kReduceScatter ? 0 : in_sizes[peer];
      if (to_peer > 0) {
        PSCTL_TRY(CheckNccl(
            kind == Kind::kAllToAll
                ? ncclSend(out_.At(sent), to_peer, ncclUint8, peer, communicator_, stream_)
                : ncclReduce(out_.At(sent), in_.memory, to_peer / sizeof(float), ncclFloat32,
                             ncclSum, peer, communicator_, stream_)));
      }
      if (from_peer > 0) {
        PSCTL_TRY(CheckNccl(
            kind == Kind::kAllToAll
                ? ncclRecv(in_.At(received), from_peer, ncclUint8, peer, communicator_, stream_)
                : ncclBroadcast(out_.memory, in_.At(received), from_peer, ncclUint8, peer,
                                communicator_, stream_)));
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
  Buffer out_;
  Buffer in_;
};

}  // namespace

Result<std::string> NewNcclId() {
  ncclUniqueId id;
  PSCTL_TRY(CheckNccl(ncclGetUniqueId(&id)));
  return std::string(id.internal, sizeof id.internal);
}

Result<std::unique_ptr<Collective>> JoinNccl(CudaModule::NcclOptions options) {
  auto collective = std::make_unique<NcclCollective>(std::move(options));
  PSCTL_TRY(collective->Join());
  return std::unique_ptr<Collective>(std::move(collective));
}

}  // namespace psctl::cuda
