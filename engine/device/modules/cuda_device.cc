#include <cublas_v2.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "engine/device/modules/cuda.h"
#include "engine/device/modules/launch.h"

namespace psctl::cuda {
namespace {

constexpr unsigned kBlockThreads = 256;
static_assert(kBlockThreads % kernel::kWarpThreads == 0);
constexpr size_t kMaxBlocks = 1 << 16;

cublasComputeType_t ComputeType(Precision precision) {
  if (precision == Precision::kTf32) return CUBLAS_COMPUTE_32F_FAST_TF32;
  if (precision == Precision::kBf16) return CUBLAS_COMPUTE_32F_FAST_16BF;
  return CUBLAS_COMPUTE_32F;
}

// Uploads, computation and downloads each have their own stream, so that they overlap. Copies are
// staged in pinned buffers, because copies of pageable memory would not overlap.
class CudaDevice final : public Device {
 public:
  explicit CudaDevice(size_t gpu) : gpu_(static_cast<int>(gpu)) {
    for (cudaStream_t* stream : {&uploads_, &work_, &downloads_}) {
      Do("make a stream", cudaStreamCreateWithFlags, stream, cudaStreamNonBlocking);
    }
    Do("make an event", cudaEventCreateWithFlags, &event_, cudaEventDisableTiming);
    if (status_.ok()) CheckBlas(cublasCreate(&blas_));
    if (status_.ok()) CheckBlas(cublasSetStream(blas_, work_));
  }

  ~CudaDevice() override {
    Drain();
    for (const Pinned& buffer : pinned_) cudaFreeHost(buffer.memory);
    if (blas_ != nullptr) cublasDestroy(blas_);
    if (event_ != nullptr) cudaEventDestroy(event_);
    for (cudaStream_t stream : {uploads_, work_, downloads_}) {
      if (stream != nullptr) cudaStreamDestroy(stream);
    }
  }

  void* Allocate(size_t bytes) override {
    void* memory = nullptr;
    Do(fmt::format("allocate {} bytes", bytes).c_str(), cudaMalloc, &memory, bytes);
    return memory;
  }

  void Free(void* memory) override {
    if (memory == nullptr) return;
    Drain();
    cudaFree(memory);
  }

  void Upload(const void* from, size_t bytes, void* to) override {
    void* staged = Stage(bytes, nullptr);
    if (staged == nullptr) return;
    std::memcpy(staged, from, bytes);
    Do("upload", cudaMemcpyAsync, to, staged, bytes, cudaMemcpyHostToDevice, uploads_);
    Order(uploads_, work_);
  }

  void Download(const void* from, size_t bytes, void* to) override {
    void* staged = Stage(bytes, to);
    if (staged == nullptr) return;
    Order(work_, downloads_);
    Do("download", cudaMemcpyAsync, staged, from, bytes, cudaMemcpyDeviceToHost, downloads_);
  }

  void Launch(kernel::Grid grid, const kernel::Any& body) override {
    const size_t cell_threads =
        std::visit([]<typename Body>(const Body&) { return kernel::kCellThreads<Body>; }, body);
    const size_t threads = grid.rows * grid.columns * cell_threads;
    const size_t blocks = (threads + kBlockThreads - 1) / kBlockThreads;
    if (blocks == 0) return;
    Do("launch a kernel", cuda::Launch, body, grid,
       static_cast<unsigned>(std::min(blocks, kMaxBlocks)), kBlockThreads, work_);
  }

  // cuBLAS is column-major, so it sees each matrix transposed, and works out c' = b' * a'.
  void Multiply(const Product& product) override {
    const auto& [m, n, k, a, b, c, recurs, precision] = product;
    if (k == 0) Launch({1, m * n}, kernel::Zero{c});
    if (m * n * k == 0 || !Enter()) return;
    const auto dim = [](size_t size) { return static_cast<int64_t>(size); };
    const float one = 1;
    const float zero = 0;
    CheckBlas(cublasGemmEx_64(blas_, b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                              a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, dim(n), dim(m), dim(k),
                              &one, b.data, CUDA_R_32F, dim(product.b_width()), a.data, CUDA_R_32F,
                              dim(product.a_width()), &zero, c, CUDA_R_32F, dim(n),
                              ComputeType(precision), CUBLAS_GEMM_DEFAULT));
  }

  Status Wait() override {
    Drain();
    for (const Pinned& buffer : std::span(pinned_).first(std::exchange(staged_, 0))) {
      if (status_.ok() && buffer.destination != nullptr) {
        std::memcpy(buffer.destination, buffer.memory, buffer.bytes);
      }
    }
    return status_.At(fmt::format("GPU {}", gpu_));
  }

 private:
  struct Pinned {
    void* memory = nullptr;
    size_t capacity = 0;
    size_t bytes = 0;
    void* destination = nullptr;  // Where Wait copies a download to. Null for an upload.
  };

  // Selects this GPU, and returns false after any failure. CUDA's current device is per thread, and
  // a worker has a new thread for each phase run.
  bool Enter() {
    if (status_.ok()) status_ = CheckCuda("use this GPU", cudaSetDevice(gpu_));
    return status_.ok();
  }

  template <typename... Parameters, typename... Arguments>
  void Do(const char* what, cudaError_t (*function)(Parameters...), const Arguments&... arguments) {
    if (Enter()) status_ = CheckCuda(what, function(arguments...));
  }

  void CheckBlas(cublasStatus_t result) {
    if (result == CUBLAS_STATUS_SUCCESS) return;
    status_ = Failed("cuBLAS failed: {}", cublasGetStatusString(result));
  }

  // Makes work that is queued later on `second` wait for all work now queued on `first`.
  void Order(cudaStream_t first, cudaStream_t second) {
    Do("record an event", cudaEventRecord, event_, first);
    Do("wait for an event", cudaStreamWaitEvent, second, event_, 0U);
  }

  // Waits for all streams. It does so even after a failure, because memory may be about to be
  // freed.
  void Drain() {
    cudaSetDevice(gpu_);
    for (cudaStream_t stream : {uploads_, work_, downloads_}) {
      if (stream == nullptr) continue;
      const Status drained = CheckCuda("finish its work", cudaStreamSynchronize(stream));
      if (status_.ok()) status_ = drained;
    }
  }

  // Reserves a pinned buffer until the next Wait. Returns null if `bytes` is 0, or after a failure.
  void* Stage(size_t bytes, void* destination) {
    if (bytes == 0 || !Enter()) return nullptr;
    // Take the smallest free buffer that fits, so that a step with the same copies as the previous
    // step allocates nothing.
    auto best = pinned_.end();
    for (auto each = pinned_.begin() + staged_; each != pinned_.end(); ++each) {
      if (each->capacity < bytes) continue;
      if (best == pinned_.end() || each->capacity < best->capacity) best = each;
    }
    if (best == pinned_.end()) {
      Pinned buffer = {nullptr, std::bit_ceil(bytes)};
      Do("pin memory", cudaHostAlloc, &buffer.memory, buffer.capacity, cudaHostAllocDefault);
      if (!status_.ok()) return nullptr;
      best = pinned_.insert(best, buffer);
    }
    best->bytes = bytes;
    best->destination = destination;
    std::swap(*best, pinned_[staged_]);
    return pinned_[staged_++].memory;
  }

  const int gpu_;
  Status status_;
  cudaStream_t uploads_ = nullptr;
  cudaStream_t work_ = nullptr;
  cudaStream_t downloads_ = nullptr;
  cudaEvent_t event_ = nullptr;
  cublasHandle_t blas_ = nullptr;
  std::vector<Pinned> pinned_;
  size_t staged_ = 0;  // How many buffers at the front of pinned_ are in use.
};

}  // namespace

Result<std::unique_ptr<Device>> NewDevice(size_t gpu) {
  std::unique_ptr<Device> device = std::make_unique<CudaDevice>(gpu);
  PSCTL_TRY(device->Wait());
  return device;
}

}  // namespace psctl::cuda
