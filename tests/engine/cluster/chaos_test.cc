// Two servers and two trainers, each in a network namespace of its own, are killed, stopped and cut
// off at seeded moments. PSCTL_CHAOS_TRIALS says how many jobs are run.
#include <csignal>
#include <iostream>
#include <thread>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "tests/support/network.h"

namespace psctl::test {
namespace {

constexpr size_t kReports = 120;

// Faults last up to half of it, so a third of them outlast a link.
constexpr int kDeadlineSeconds = 6;

enum class Blow { kKill, kStop, kPartition, kOneWayPartition, kSilentDeath };

class Chaos : public NetworkTest {
 protected:
  // Trainer 0 is held meanwhile, so that the job cannot end before the fault has begun.
  void Strike(Processes& job, Blow fault, size_t victim, std::chrono::milliseconds length) {
    const size_t first = job.Trainer(0);
    const std::string neighbour = Host(victim < 2 ? 3 : 1) + " dev eth0";
    const bool cuts = fault == Blow::kPartition || fault == Blow::kSilentDeath;
    const bool kills = fault == Blow::kKill || fault == Blow::kSilentDeath;
    job[first].Signal(SIGSTOP);
    if (job.CountReports() >= kReports - 2) return job[first].Signal(SIGCONT);
    ++faults_;
    if (kills) ++kills_;
    if (cuts) Ip(kBridge, fmt::format("link set port{} nomaster", victim));
    if (fault == Blow::kOneWayPartition) {
      Ip(victim, "neighbour replace " + neighbour + " lladdr 2:0:0:0:0:1");
    }
    if (fault == Blow::kStop) job[victim].Signal(SIGSTOP);
    if (kills) job.Kill(victim);
    if (victim != first || !(kills || fault == Blow::kStop)) job[first].Signal(SIGCONT);

    std::this_thread::sleep_for(length);
    if (cuts) Ip(kBridge, fmt::format("link set port{} master bridge0", victim));
    if (fault == Blow::kOneWayPartition) Ip(victim, "neighbour delete " + neighbour);
    if (fault == Blow::kStop) job[victim].Signal(SIGCONT);
    if (kills) job.Start(victim);
  }

  int faults_ = 0;
  int kills_ = 0;
};

TEST_F(Chaos, EveryJobEndsAndInSyncModeAsAnUnbrokenOne) {
  Prepare(TwoPhaseJob(), 250 * kReports / 2);
  const Settings settings = {
      "train.pass_rows=250", "checkpoint.every_passes=3", "train.passes_per_day=10",
      "tables.ids.accessor={show_click_decay_rate=0.9, admit_probability=0.5}",
      fmt::format("cluster.deadline_seconds={}", kDeadlineSeconds)};
  Train("whole", settings);
  const Tree model = ExportedFiles("whole");
  const char* wanted = std::getenv("PSCTL_CHAOS_TRIALS");
  const uint64_t trials = ParseUnsigned(wanted != nullptr ? wanted : "").value_or(6);
  int recoveries = 0;
  for (uint64_t seed = 0; seed < trials; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const std::string mode = seed % 6 < 4 ? "sync" : seed % 6 == 4 ? "async" : "geo";
    const std::string run = fmt::format("run{}", seed);
    Processes job(dir_.path(),
                  OnNodes(run, settings + Settings{"train.workers=1", "train.mode=" + mode}));
    job.StartAll();
    Random random(seed);
    const int kills_before = kills_;
    for (uint64_t strikes = 1 + random.Below(2); strikes > 0; --strikes) {
      // Past where an earlier fault struck, so that the job has recovered from that one.
      job.AwaitReports(std::min(job.CountReports() + 3 + random.Below(40), kReports));
      std::this_thread::sleep_for(std::chrono::microseconds(random.Below(20'000)));
      Strike(job, static_cast<Blow>((seed + strikes) % 5), random.Below(kNodes),
             std::chrono::milliseconds(random.Below(kDeadlineSeconds * 500)));
    }
    const bool recovered = job.Finish().find("goes on from its last checkpoint") != kNowhere;
    recoveries += recovered ? 1 : 0;
    // A pause or a partition may be too short to notice, but a process that is killed loses its
    // state.
    EXPECT_TRUE(recovered || kills_ == kills_before);
    EXPECT_EQ(Reports(run, "train").size(), kReports);
    EXPECT_EQ(CountExamples(run, "update"), 250 * kReports / 2);
    if (mode != "sync") continue;
    EXPECT_TRUE(ExportedFiles(run) == model);
    EXPECT_EQ(ReportsAsText(run), ReportsAsText("whole"));
  }
  std::cout << fmt::format("{} jobs had {} faults, and {} went back to a checkpoint\n", trials,
                           faults_, recoveries);
  EXPECT_GE(faults_, trials);
  // The kinds of fault take turns, so at least two jobs in five have a kill.
  EXPECT_GE(recoveries, trials / 5 * 2);
}

}  // namespace
}  // namespace psctl::test
