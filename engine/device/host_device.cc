#include <cstring>

#include "engine/base/aligned.h"
#include "engine/base/cpu.h"
#include "engine/device/device.h"

namespace psctl {
namespace {

// The body is passed as a copy, so the compiler knows that no store changes it.
template <typename Body>
PSCTL_VECTORIZED void RunGrid(kernel::Grid grid, const Body cell) {
  for (size_t row = 0; row < grid.rows; ++row) {
    // Cells share nothing, so the loop needs no test of whether their arrays overlap.
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (size_t column = 0; column < grid.columns; ++column) cell(row, column);
  }
}

class HostDevice final : public Device {
 public:
  void* Allocate(size_t bytes) override { return operator new(bytes, kCacheLine); }
  void Free(void* memory) override { operator delete(memory, kCacheLine); }

  void Upload(const void* from, size_t bytes, void* to) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void Download(const void* from, size_t bytes, void* to) override { Upload(from, bytes, to); }

  void Launch(kernel::Grid grid, const kernel::Any& body) override {
    std::visit([grid](const auto& each) { RunGrid(grid, each); }, body);
  }

  void Multiply(const Product& product) override { psctl::Multiply(product); }

  Status Wait() override { return {}; }
};

}  // namespace

std::unique_ptr<Device> NewHostDevice() { return std::make_unique<HostDevice>(); }

}  // namespace psctl
