// Jobs of several real processes.
#pragma once

#include <memory>

#include "tests/support/command_line.h"

namespace psctl::test {

inline constexpr const char* kSecret = "a secret of the tests";
inline constexpr const char* kMpirun =
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader ";

// A loopback address that no other test process uses, so its ports are free.
std::string OwnHost();

// The processes of one job: its servers, and then its trainers. Without servers, each trainer hosts
// one. None is started before Start.
class Processes {
 public:
  struct Options {
    size_t servers = 2;
    size_t trainers = 2;
    std::string run = "run";
    Settings settings = {};

    // For each process; by default all are on OwnHost, and run directly.
    Words hosts = {};
    std::vector<Words> wrappers = {};
  };

  Processes(std::string directory, Options options);

  size_t size() const { return processes_.size(); }
  size_t Trainer(size_t rank) const { return options_.servers + rank; }
  std::string AddressOf(size_t server) const;
  std::string addresses() const;

  // Kills the one that was there. `more` are arguments, and `variables` are NAME=VALUE.
  void Start(size_t index, const Words& more = {}, const Words& variables = {});
  void StartAll();
  void Kill(size_t index) { processes_[index].reset(); }
  Process& operator[](size_t index) { return *processes_[index]; }

  // How many lines metrics.jsonl has.
  size_t CountReports() const;
  void AwaitReports(size_t count);

  // Waits for all, and throws unless they succeed. Returns all that they wrote to standard error.
  std::string Finish();

 private:
  const std::string directory_;
  const Options options_;
  std::vector<std::unique_ptr<Process>> processes_;
};

class ClusterTest : public CommandLineTest {
 protected:
  std::string TrainOn(const Processes::Options& options);

  // metrics.jsonl without its timings, to six digits.
  std::string ReportsAsText(const std::string& run);
};

}  // namespace psctl::test
