// Runs the device tests. With --benchmark it times a step on a GPU, and with --count-gpus it prints
// how many there are.
#include <gtest/gtest.h>

#include "tests/devices/example.h"

namespace psctl::test {
namespace {

Status RunOption(std::string_view option) {
  if (option == "--benchmark") return RunBenchmark();
  if (option != "--count-gpus") {
    return Failed("give --benchmark, --count-gpus, or GoogleTest's options");
  }
  PSCTL_ASSIGN(const CudaModule* cuda, FindCuda());
  PSCTL_ASSIGN(const std::vector<std::string> gpus, cuda->list_gpus());
  std::cout << gpus.size() << "\n";
  return {};
}

}  // namespace
}  // namespace psctl::test

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  if (argc == 1) return RUN_ALL_TESTS();
  const psctl::Status status = psctl::test::RunOption(argc == 2 ? argv[1] : "");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
