// Jobs in collective mode.
#pragma once

#include "tests/support/serving.h"

namespace psctl::test {

class RankTest : public OnlineTest {
 protected:
  // Arguments for mpirun. Each rank has one worker, unless the settings give it more.
  static Words OnRanks(size_t ranks, const std::string& run, const Settings& settings = {},
                       const std::string& psctl = PSCTL_BUILD_DIR "/psctl");
  std::unique_ptr<Process> StartMpirun(const Words& arguments);
  Outcome Mpirun(const Words& arguments) { return StartMpirun(arguments)->Wait(); }

  // Throws unless it succeeds. Returns what it wrote to standard error.
  std::string TrainOnRanks(size_t ranks, const std::string& run, const Settings& settings = {},
                           const std::string& psctl = PSCTL_BUILD_DIR "/psctl");

  // The same keys and counts, and all other values of each phase's export within the tolerance.
  void ExpectSameModel(const std::string& run, const std::string& other, const Words& phases,
                       double tolerance = 1e-5);

  // 1 to 4 ranks take global batches of 144 rows, with each placement and each split of two hidden
  // layers. REQUIRES: the settings make that a few steps of SGD, for the table "ids".
  void ExpectOneRanksModel(const Settings& settings, const Words& phases);

  // The process of a rank that has started.
  static pid_t FindRank(const Process& mpirun, size_t rank);
};

}  // namespace psctl::test
