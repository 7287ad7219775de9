#include "engine/device/multiply.h"

#include <algorithm>
#include <dnnl.hpp>

#include "engine/base/status.h"

// From OpenMP, whose header only some compilers have.
extern "C" void omp_set_num_threads(int threads);  // NOLINT(readability-identifier-naming)

namespace psctl {
namespace {

// Below this many multiplications, finding the code in oneDNN's cache costs what it saves.
constexpr size_t kLargeProduct = 1 << 24;

dnnl_dim_t Dim(size_t size) { return static_cast<dnnl_dim_t>(size); }

dnnl::memory::desc Describe(size_t rows, size_t columns, bool transposed) {
  using Tag = dnnl::memory::format_tag;
  return {{Dim(rows), Dim(columns)}, dnnl::memory::data_type::f32, transposed ? Tag::ba : Tag::ab};
}

// It reads the operands where they lie, which sgemm first copies.
void MultiplyWithOwnCode(const Product& product) {
  const auto& [m, n, k, a, b, c, recurs] = product;
  thread_local const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  thread_local const dnnl::stream stream(engine);
  thread_local std::vector<char> scratch;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const dnnl::matmul::primitive_desc plan(
      {Describe(m, k, a.transposed), Describe(k, n, b.transposed), Describe(m, n, false)},
      attributes, engine);
  scratch.resize(std::max(scratch.size(), plan.scratchpad_desc().get_size()));
  dnnl::matmul(plan).execute(
      stream, {{DNNL_ARG_SRC, {plan.src_desc(), engine, const_cast<float*>(a.data)}},
               {DNNL_ARG_WEIGHTS, {plan.weights_desc(), engine, const_cast<float*>(b.data)}},
               {DNNL_ARG_DST, {plan.dst_desc(), engine, c}},
               {DNNL_ARG_SCRATCHPAD, {plan.scratchpad_desc(), engine, scratch.data()}}});
}

}  // namespace

void Multiply(const Product& product) {
  const auto& [m, n, k, a, b, c, recurs] = product;
  if (k == 0) std::fill_n(c, m * n, 0.0F);
  if (m * n * k == 0) return;
  // Workers are the unit of parallelism. This setting belongs to the calling thread.
  omp_set_num_threads(1);
  if (recurs && m * n * k >= kLargeProduct) return MultiplyWithOwnCode(product);
  PSCTL_CHECK(dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', Dim(m), Dim(n), Dim(k),
                         1, a.data, Dim(product.a_width()), b.data, Dim(product.b_width()), 0, c,
                         Dim(n)) == dnnl_success);
}

}  // namespace psctl
