#include "engine/device/multiply.h"

#include <algorithm>
#include <array>
#include <dnnl.hpp>

#include "engine/base/aligned.h"
#include "engine/base/bytes.h"
#include "engine/base/cpu.h"
#include "engine/base/half.h"
#include "engine/base/status.h"

// From OpenMP, whose header only some compilers have.
extern "C" void omp_set_num_threads(int threads);  // NOLINT(readability-identifier-naming)

namespace psctl {
namespace {

// Below this many multiplications, the lookup in oneDNN's primitive cache cancels the gain.
constexpr size_t kLargeProduct = 1 << 24;

// If any dimension is smaller, values are reused too rarely to pay for converting them to bf16.
constexpr size_t kLeastBf16Side = 32;
constexpr size_t kPadding = 32;  // One cache line of bf16 values.

using Type = dnnl::memory::data_type;

dnnl_dim_t Dim(size_t size) { return static_cast<dnnl_dim_t>(size); }

dnnl::memory::desc Describe(size_t rows, size_t columns, bool transposed, Type type) {
  using Tag = dnnl::memory::format_tag;
  return {{Dim(rows), Dim(columns)}, type, transposed ? Tag::ba : Tag::ab};
}

// Converts to bf16, and pads the end with zeros, because bf16 products read their values in pairs.
PSCTL_VECTORIZED void RoundAll(const float* __restrict from, size_t count,
                               uint16_t* __restrict to) {
  for (size_t i = 0; i < count; ++i) to[i] = ToBfloat16(from[i]);
  std::fill_n(to + count, kPadding, 0);
}

// Multiplies with a oneDNN matmul primitive, which reads the operands in place, whereas sgemm
// copies them first. `factors` point to the data of a and b, in `type`.
void MultiplyWithOwnCode(const Product& product, bool adds, Type type,
                         std::array<const void*, 2> factors) {
  const auto& [m, n, k, a, b, c, recurs, precision] = product;
  thread_local const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  thread_local const dnnl::stream stream(engine);
  thread_local std::vector<char> scratch;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (adds) {
    dnnl::post_ops afterwards;
    afterwards.append_sum();
    attributes.set_post_ops(afterwards);
  }
  const dnnl::memory::desc left = Describe(m, k, a.transposed, type);
  const dnnl::memory::desc right = Describe(k, n, b.transposed, type);
  const dnnl::memory::desc result = Describe(m, n, false, Type::f32);
#if DNNL_VERSION_MAJOR >= 3
  const dnnl::matmul::primitive_desc plan(engine, left, right, result, attributes);
#else
  const dnnl::matmul::primitive_desc plan({left, right, result}, attributes, engine);
#endif
  AtLeast(plan.scratchpad_desc().get_size(), &scratch);
  dnnl::matmul(plan).execute(
      stream, {{DNNL_ARG_SRC, {plan.src_desc(), engine, const_cast<void*>(factors[0])}},
               {DNNL_ARG_WEIGHTS, {plan.weights_desc(), engine, const_cast<void*>(factors[1])}},
               {DNNL_ARG_DST, {plan.dst_desc(), engine, c}},
               {DNNL_ARG_SCRATCHPAD, {plan.scratchpad_desc(), engine, scratch.data()}}});
}

void MultiplyInBf16(const Product& product, bool adds) {
  thread_local std::vector<uint16_t, LineAllocator<uint16_t>> rounded;
  const size_t a_count = product.m * product.k;
  const size_t b_count = product.k * product.n;
  uint16_t* a = AtLeast(a_count + b_count + 3 * kPadding, &rounded);
  uint16_t* b = a + RoundUp(a_count, kPadding) + kPadding;
  RoundAll(product.a.data, a_count, a);
  RoundAll(product.b.data, b_count, b);
  MultiplyWithOwnCode(product, adds, Type::bf16, {a, b});
}

void MultiplyOnHost(const Product& product, bool adds) {
  const auto& [m, n, k, a, b, c, recurs, precision] = product;
  if (k == 0 && !adds) std::fill_n(c, m * n, 0.0F);
  if (m * n * k == 0) return;
  // Parallelism comes from the workers, so oneDNN gets one thread. This setting is per thread.
  omp_set_num_threads(1);
  if (precision == Precision::kBf16 && std::min({m, n, k}) >= kLeastBf16Side) {
    return MultiplyInBf16(product, adds);
  }
  if (recurs && m * n * k >= kLargeProduct) {
    return MultiplyWithOwnCode(product, adds, Type::f32, {a.data, b.data});
  }
  PSCTL_CHECK(dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', Dim(m), Dim(n), Dim(k),
                         1, a.data, Dim(product.a_width()), b.data, Dim(product.b_width()),
                         adds ? 1 : 0, c, Dim(n)) == dnnl_success);
}

}  // namespace

bool HostHasBf16() {
  constexpr int kWanted = dnnl_cpu_isa_avx512_core_bf16;
  return (dnnl_get_effective_cpu_isa() & kWanted) == kWanted;
}

void Multiply(const Product& product) { MultiplyOnHost(product, false); }
void MultiplyAndAdd(const Product& product) { MultiplyOnHost(product, true); }

}  // namespace psctl
