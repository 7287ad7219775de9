#include <cublas_v2.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "engine/device/modules/launch.h"
#include "tests/devices/simulator.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name):
// the names are CUDA's.

struct CUstream_st {
  bool AdvanceTo(uint64_t position) {
    for (; done < position && !queue.empty(); ++done, queue.pop_front()) {
      if (!queue.front()()) return false;
    }
    return true;
  }
  uint64_t end() const { return done + queue.size(); }

  int gpu;
  uint64_t done = 0;
  std::deque<std::function<bool()>> queue = {};
};

struct CUevent_st {
  cudaStream_t stream = nullptr;
  uint64_t position = 0;
};

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace psctl::test::simulator {
namespace {

constexpr int kGpus = 4;
constexpr int kPinned = -1;
constexpr int kPageable = -2;

struct Block {
  size_t bytes;
  int place;  // A GPU, or kPinned.
};

thread_local int current_gpu = 0;
std::mutex blocks_mutex;
std::map<uintptr_t, Block> blocks;

struct Totals {
  ~Totals() {
    const char* path = std::getenv("PSCTL_SIMULATOR_COUNTS");
    if (path == nullptr) return;
    std::ofstream file(path, std::ios::app);
    for (const std::atomic<size_t>& total : of) file << total << ' ';
    file << '\n';
  }

  std::array<std::atomic<size_t>, kCounters> of = {};
} totals;

int PlaceOf(uintptr_t address, size_t bytes) {
  const std::lock_guard lock(blocks_mutex);
  auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return kPageable;
  const auto& [begin, block] = *--after;
  return address + bytes <= begin + block.bytes ? block.place : kPageable;
}

int PlaceOf(const void* memory, size_t bytes) {
  return PlaceOf(reinterpret_cast<uintptr_t>(memory), bytes);
}

cudaError_t Allocate(void** memory, size_t bytes, int place) {
  if (bytes > size_t{1} << 34) return cudaErrorMemoryAllocation;
  *memory = std::memset(operator new(bytes), 0xff, bytes);
  const std::lock_guard lock(blocks_mutex);
  blocks[reinterpret_cast<uintptr_t>(*memory)] = {bytes, place};
  return cudaSuccess;
}

cudaError_t Release(void* memory) {
  const std::lock_guard lock(blocks_mutex);
  const auto block = blocks.extract(reinterpret_cast<uintptr_t>(memory));
  if (block.empty()) return memory == nullptr ? cudaSuccess : cudaErrorInvalidValue;
  explicit_bzero(memory, block.mapped().bytes);
  operator delete(memory);
  return cudaSuccess;
}

// Any word of a kernel's arguments that is the address of something counts as a pointer.
template <typename Body>
bool PointsOffTheGpu([[maybe_unused]] Body body) {
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&body);
  for (const uintptr_t word : std::bit_cast<std::array<uintptr_t, sizeof body / 8>>(body)) {
#if defined(__SANITIZE_ADDRESS__)
    if (word >> 45 == 0) continue;  // Its shadow memory fills those addresses.
#endif
    unsigned char resident = 0;
    const bool mapped = mincore(std::bit_cast<void*>(word & ~uintptr_t{4095}), 1, &resident) == 0;
    if (mapped && PlaceOf(word, 0) != current_gpu) return true;
  }
#endif
  return false;
}

float Round(float value, cublasComputeType_t type) {
  if (type == CUBLAS_COMPUTE_32F) return value;
  const int dropped = type == CUBLAS_COMPUTE_32F_FAST_TF32 ? 13 : 16;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + (1U << (dropped - 1))) >>
                              dropped << dropped);
}

// Column-major, as in BLAS.
struct Matrix {
  bool IsValid(int64_t rows, int64_t columns) const {
    if (transposed) std::swap(rows, columns);
    return stride >= rows && IsOnGpu(data, ((columns - 1) * stride + rows) * sizeof(float));
  }
  float At(int64_t row, int64_t column) const {
    return static_cast<const float*>(
        data)[transposed ? row * stride + column : column * stride + row];
  }

  const void* data;
  int64_t stride;
  bool transposed;
};

}  // namespace

cudaError_t Enqueue(cudaStream_t stream, std::function<bool()> work) {
  if (stream == nullptr || stream->gpu != current_gpu) return cudaErrorInvalidResourceHandle;
  stream->queue.push_back(std::move(work));
  return cudaSuccess;
}

void DropQueuedWork(cudaStream_t stream) { stream->queue.clear(); }

bool IsOnGpu(const void* memory, size_t bytes) { return PlaceOf(memory, bytes) == current_gpu; }

void Count(Counter counter, size_t amount) { totals.of.at(counter) += amount; }

}  // namespace psctl::test::simulator

using namespace psctl::test::simulator;

// The threads run backwards, since no kernel may count on their order. One stands for each team;
// team_test.cc tests the teams themselves.
cudaError_t psctl::cuda::Launch(const kernel::Any& body, kernel::Grid grid, unsigned block_count,
                                unsigned threads, cudaStream_t stream) {
  if (block_count == 0 || threads > 1024 || threads % kernel::kWarpThreads != 0) {
    return cudaErrorInvalidConfiguration;
  }
  Count(kLaunches);
  const size_t count = size_t{block_count} * threads;
  const auto launch = [=]<typename Body>(Body each) {
    if (PointsOffTheGpu(each)) return cudaErrorIllegalAddress;
    return Enqueue(stream, [=] {
      for (size_t end = count; end > 0; end -= kernel::kCellThreads<Body>) {
        kernel::RunShare(each, grid, end - 1, count, kernel::OneThread());
      }
      return true;
    });
  };
  return std::visit(launch, body);
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "the simulator refuses this call";
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kGpus;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*gpu*/) {
  std::string_view("a simulated GPU").copy(properties->name, sizeof properties->name);
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  if (gpu >= kGpus) return cudaErrorInvalidDevice;
  current_gpu = gpu;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) { return Allocate(memory, bytes, current_gpu); }
cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return Allocate(memory, bytes, kPinned);
}
cudaError_t cudaFree(void* memory) { return Release(memory); }
cudaError_t cudaFreeHost(void* memory) { return Release(memory); }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st{current_gpu};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const bool had_work = !stream->queue.empty();
  if (!stream->AdvanceTo(stream->end())) return cudaErrorNotReady;
  if (had_work) Count(kWaits);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  while (cudaStreamQuery(stream) != cudaSuccess) std::this_thread::yield();
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  *event = {stream, stream->end()};
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return Enqueue(stream, [at = *event] { return at.stream->AdvanceTo(at.position); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const std::pair places(PlaceOf(from, bytes), PlaceOf(to, bytes));
  // From or to pageable memory, a copy would work but not overlap.
  const bool up = kind == cudaMemcpyHostToDevice && places == std::pair(kPinned, current_gpu);
  const bool down = kind == cudaMemcpyDeviceToHost && places == std::pair(current_gpu, kPinned);
  if (!up && !down) return cudaErrorInvalidValue;
  Count(kCopies);
  Count(up ? kBytesUp : kBytesDown, bytes);
  return Enqueue(stream, [=] { return std::memcpy(to, from, bytes) == to; });
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an argument is invalid"; }

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t a_op,
                               cublasOperation_t b_op, int64_t m, int64_t n, int64_t k,
                               const void* alpha, const void* a_data, cudaDataType /*a_type*/,
                               int64_t lda, const void* b_data, cudaDataType /*b_type*/,
                               int64_t ldb, const void* beta, void* c, cudaDataType /*c_type*/,
                               int64_t ldc, cublasComputeType_t type,
                               cublasGemmAlgo_t /*algorithm*/) {
  const Matrix a = {a_data, lda, a_op == CUBLAS_OP_T};
  const Matrix b = {b_data, ldb, b_op == CUBLAS_OP_T};
  if (!a.IsValid(m, k) || !b.IsValid(k, n) || !Matrix{c, ldc, false}.IsValid(m, n) ||
      *static_cast<const float*>(alpha) != 1 || *static_cast<const float*>(beta) != 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  Count(kProducts);
  const cudaError_t error = Enqueue(handle->stream, [=] {
    std::vector<float> rounded(m * k);
    for (int64_t i = 0; i < m * k; ++i) rounded[i] = Round(a.At(i % m, i / m), type);
    for (int64_t column = 0; column < n; ++column) {
      float* sums = static_cast<float*>(c) + column * ldc;
      std::fill_n(sums, m, 0.0F);
      for (int64_t i = 0; i < k; ++i) {
        const float factor = Round(b.At(i, column), type);
        for (int64_t row = 0; row < m; ++row) sums[row] += rounded[i * m + row] * factor;
      }
    }
    return true;
  });
  return error == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
