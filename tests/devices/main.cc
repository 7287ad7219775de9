// Runs the device tests, or with --benchmark times a step on a GPU.
#include <gtest/gtest.h>

#include "tests/devices/example.h"

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  if (argc == 1) return RUN_ALL_TESTS();
  const psctl::Status status = argc == 2 && std::string_view(argv[1]) == "--benchmark"
                                   ? psctl::test::RunBenchmark()
                                   : psctl::Failed("give --benchmark, or GoogleTest's options");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
