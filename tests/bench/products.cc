// Prints how many rows a second a net's matrix products alone would allow, on every usable core:
// forward and both gradients, in batches of 1000, by the faster of oneDNN's two ways.
//
//   bench_products INPUTS WIDTH...
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <future>
#include <string>
#include <vector>

#include "engine/base/aligned.h"
#include "engine/base/cpu.h"
#include "engine/device/multiply.h"

namespace psctl {
namespace {

constexpr size_t kRows = 1000;
constexpr size_t kSteps = 100;

double RowsPerSecond(const std::vector<size_t>& widths, bool recurs) {
  const size_t widest = std::max(kRows, std::ranges::max(widths));
  const AlignedFloats a(widest * widest, 0.5F);
  const AlignedFloats b(a.size(), 0.25F);
  AlignedFloats c(a.size());
  std::chrono::steady_clock::time_point started;
  for (size_t step = 0; step <= kSteps; ++step) {
    if (step == 1) started = std::chrono::steady_clock::now();  // The first generates the code.
    for (size_t i = 1; i < widths.size(); ++i) {
      const size_t inputs = widths[i - 1];
      Multiply({kRows, widths[i], inputs, {a.data()}, {b.data()}, c.data(), recurs});
      Multiply({inputs, widths[i], kRows, {a.data(), true}, {b.data()}, c.data(), recurs});
      Multiply({kRows, inputs, widths[i], {a.data()}, {b.data(), true}, c.data(), recurs});
    }
  }
  return kRows * kSteps /
         std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
}

}  // namespace
}  // namespace psctl

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fprintf(stderr, "usage: bench_products INPUTS WIDTH...\n");
    return 2;
  }
  std::vector<size_t> widths;
  for (int i = 1; i < argc; ++i) widths.push_back(std::stoul(argv[i]));
  double best = 0;
  for (const bool recurs : {false, true}) {
    std::vector<std::future<double>> cores(psctl::CountUsableCores());
    for (auto& core : cores) {
      core = std::async(std::launch::async, psctl::RowsPerSecond, widths, recurs);
    }
    double sum = 0;
    for (auto& core : cores) sum += core.get();
    best = std::max(best, sum);
  }
  std::printf("%.0f\n", best);
}
