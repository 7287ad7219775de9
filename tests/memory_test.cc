#include "tests/support/command_line.h"

namespace psctl::test {
namespace {

using PeakMemory = CommandLineTest;

TEST_F(PeakMemory, FiveMillionKeysGrowSaveAndLoadWithinTheEstimate) {
  if (kSanitized) GTEST_SKIP() << "sanitizers keep freed memory";
  Write(dir_ / "job.toml", R"(
    data = {train = "train.csv", label = "y"}
    features = [{columns = "ids", kind = "sparse", separator = " "}]
    tables.ids = {dim = 8}
    phases = [{model = {hidden = [4]}}]
    train = {workers = 2, pass_rows = 20000})");
  SucceedInShell(R"sh(seq 5000000 | awk 'BEGIN {print "y,ids"}
    NR % 25 == 1 {printf "%d,", NR % 2} {printf "%s%s", $0, NR % 25 ? " " : "\n"}' >train.csv)sh");
  const double estimate = Fields(Succeed({"check", "job.toml", "--json"})).Number("memory.total");
  // The second run loads what the first has saved.
  for (const std::string epochs : {"1", "2"}) {
    const Outcome outcome = Run(TrainCommand("run", {"train.epochs=" + epochs}));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    fmt::print("peak {:.0f} bytes, estimate {:.0f}\n", outcome.peak_resident_bytes, estimate);
    EXPECT_NEAR(outcome.peak_resident_bytes / estimate, 1, 0.2);
  }
  EXPECT_EQ(Inspect("run").Number("tables.ids.keys"), 5e6);
}

}  // namespace
}  // namespace psctl::test
