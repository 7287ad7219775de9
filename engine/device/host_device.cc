#include <cstring>

#include "engine/base/aligned.h"
#include "engine/device/device.h"

namespace psctl {
namespace {

class HostDevice final : public Device {
 public:
  explicit HostDevice(Precision precision) : precision_(precision) {}

  void* Allocate(size_t bytes) override { return operator new(bytes, kCacheLine); }
  void Free(void* memory) override { operator delete(memory, kCacheLine); }

  void Upload(const void* from, size_t bytes, void* to) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void Download(const void* from, size_t bytes, void* to) override { Upload(from, bytes, to); }

  void Launch(kernel::Grid grid, const kernel::Any& body) override {
    // With a copy of the body, the compiler knows that no store changes it.
    const auto run = [grid](const auto cell) {
      for (size_t row = 0; row < grid.rows; ++row) {
        for (size_t column = 0; column < grid.columns; ++column) cell(row, column);
      }
    };
    std::visit(run, body);
  }

  // Only trainers have devices.
  void Multiply(const Product& product) override {
    Product recurring = product;
    recurring.recurs = true;
    recurring.precision = precision_;
    psctl::Multiply(recurring);
  }

  Status Wait() override { return {}; }

 private:
  const Precision precision_;
};

}  // namespace

std::unique_ptr<Device> NewHostDevice(Precision precision) {
  return std::make_unique<HostDevice>(precision);
}

}  // namespace psctl
