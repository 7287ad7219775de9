// What a job's processes send each other between network namespaces, as an eavesdropper sees it.
#include <regex>
#include <set>
#include <unordered_set>

#include "engine/base/bytes.h"
#include "engine/base/text.h"
#include "tests/support/click_log.h"
#include "tests/support/network.h"

namespace psctl::test {
namespace {

class Encrypted : public NetworkTest {
 protected:
  // The values of a slice's column travel as text, so this one gets values that are easy to find.
  void SetUp() override {
    NetworkTest::SetUp();
    if (IsSkipped()) return;
    const std::string log =
        std::regex_replace(ClickLog(1000, 1), std::regex(",site([0-9])"), ",confidential$1");
    Write(dir_ / "job.toml", TwoPhaseJob() + "[metrics]\nslice_by = ['site']\n");
    Write(dir_ / "train.csv", log);
    for (const std::string_view line : Lines(std::string_view(log).substr(log.find('\n') + 1))) {
      const std::vector<std::string_view> cells = psctl::Split(line, ',');
      keys_.insert(KeyOf("user", std::string(cells[1])));
      keys_.insert(KeyOf("ad", std::string(cells[2])));
    }
  }

  size_t CountKeys(const std::string& packets) const {
    std::set<uint64_t> found;
    for (size_t at = 0; at + sizeof(uint64_t) <= packets.size(); ++at) {
      if (const auto key = Load<uint64_t>(&packets[at]); keys_.contains(key)) found.insert(key);
    }
    return found.size();
  }

  // The plain traffic shows that the search finds what it looks for.
  void ExpectOnlyPlainIsReadable(const std::string& plain, const std::string& encrypted) const {
    EXPECT_GT(CountKeys(plain), keys_.size() * 9 / 10);
    EXPECT_NE(plain.find("confidential"), kNowhere);
    EXPECT_GT(encrypted.size(), plain.size() / 2);
    EXPECT_EQ(CountKeys(encrypted), 0U);
    EXPECT_EQ(encrypted.find("confidential"), kNowhere);
    EXPECT_EQ(encrypted.find(kSecret), kNowhere);
  }

  // The first `turned_off` processes, of which the first two are servers, ask for no encryption.
  std::string CaptureCluster(const std::string& run, size_t turned_off) {
    return Capture([&] {
      Processes job(dir_.path(), OnNodes(run, {"train.workers=1"}));
      for (size_t i = 0; i < job.size(); ++i) {
        job.Start(i, {}, i < turned_off ? Words{"PSCTL_ENCRYPTION=off"} : Words{});
      }
      job.Finish();
    });
  }

  // Runs mpirun on node 0, with a rank on each node. It enters the other nodes as it would use ssh.
  Outcome MpirunOnNodes(const Words& variables, const Words& arguments) {
    Write(dir_ / "enter", fmt::format(R"(#!/bin/bash
node=$((${{1##*.}} - 1)); shift
exec ip netns exec psctl-test-{}-$node unshare --uts \
  env -u PSCTL_SECRET bash -c "hostname node$node; $*"
)",
                                      getpid()));
    SucceedInShell("chmod +x enter");
    const Words mpirun = {"mpirun",       "--allow-run-as-root",
                          "--bind-to",    "none",
                          "--host",       Join(Words{Host(0), Host(1), Host(2)}, ","),
                          "--mca",        "plm_rsh_agent",
                          dir_ / "enter", "--mca",
                          "btl",          "self,tcp"};
    return Process(dir_.path(),
                   variables + Words{"ip", "netns", "exec", Space(0)} + mpirun + arguments,
                   {.program = "env"})
        .Wait();
  }

  std::string CaptureRanks(const Words& arguments) {
    return Capture([&] {
      const Outcome outcome = MpirunOnNodes({}, arguments);
      EXPECT_EQ(outcome.status, 0) << outcome.err;
    });
  }

  const Words turn_off_ = {"-x", "PSCTL_ENCRYPTION=off"};
  std::unordered_set<uint64_t> keys_;
};

TEST_F(Encrypted, AClusterShowsNoRowOrKeyUnlessBothEndsTurnItOff) {
  const std::string plain = CaptureCluster("plain", kNodes);
  ExpectOnlyPlainIsReadable(plain, CaptureCluster("default", 0));
  ExpectOnlyPlainIsReadable(plain, CaptureCluster("servers-off", 2));
  EXPECT_TRUE(CheckpointFiles("default") == CheckpointFiles("plain"));
}

TEST_F(Encrypted, APeerWithoutTheSecretIsRefused) {
  Processes job(dir_.path(), OnNodes("run", {"train.workers=1"}));
  for (size_t i = 0; i < job.Trainer(1); ++i) job.Start(i);
  Await(job[0], "a server", [&] { return job[0].Peek().err.find("listens on") != kNowhere; });
  Shell("/", fmt::format("ip netns exec {} curl --noproxy '*' {}", Space(3), job.AddressOf(0)));
  Await(job[0], "a refusal",
        [&] { return job[0].Peek().err.find("refused a peer: " + Host(3)) != kNowhere; });
  for (const std::string encryption : {"auto", "off"}) {
    job.Start(job.Trainer(1), {},
              {"PSCTL_SECRET=another secret of the tests", "PSCTL_ENCRYPTION=" + encryption});
    const Outcome refused = job[job.Trainer(1)].Wait();
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, HasSubstr("do not have the same secret"));
  }
  job.Start(job.Trainer(1), {}, {"PSCTL_ENCRYPTION=no"});
  EXPECT_THAT(job[job.Trainer(1)].Wait().err, HasSubstr("PSCTL_ENCRYPTION: expected auto"));
  job.Start(job.Trainer(1));
  job.Finish();
}

TEST_F(Encrypted, RanksOnSeveralMachinesShowNoRowOrKeyAndTrainTheSameBits) {
  const Settings split = {"phases.join.model.hidden=[9, 7]",
                          "phases.join.model.split=['columns', 'rows']"};
  const std::string plain = CaptureRanks(turn_off_ + OnRanks(3, "plain", split));
  ExpectOnlyPlainIsReadable(plain, CaptureRanks(OnRanks(3, "default", split)));
  EXPECT_TRUE(CheckpointFiles("default") == CheckpointFiles("plain"));
}

// The nodes have no names that resolve, so each rank is told its address.
TEST_F(Encrypted, ServersThatMpirunsRanksHostShowNoRowOrKey) {
  const auto ranks = [](const std::string& run) {
    return Words{"-np",
                 "3",
                 "bash",
                 "-c",
                 R"(PSCTL_HOST=10.77.0.$((OMPI_COMM_WORLD_RANK + 1)) exec "$0" "$@")",
                 Process::Options().program} +
           TrainCommand(run, {"train.workers=1"});
  };
  ExpectOnlyPlainIsReadable(CaptureRanks(turn_off_ + ranks("plain")), CaptureRanks(ranks("run")));
}

TEST_F(Encrypted, RanksMustAllHaveTheSecretThatOneHas) {
  Write(dir_ / "secret", kSecret);
  const Words job = OnRanks(2, "run", {"cluster.secret_file=secret"});
  for (const Words& arguments : {OnRanks(2, "run"), job}) {
    const Outcome outcome = MpirunOnNodes({"PSCTL_SECRET=a secret of rank 0 alone"}, arguments);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr("ranks 0 and 1 do not have the same secret"));
  }
  EXPECT_EQ(CountKeys(CaptureRanks(job)), 0U);
}

TEST_F(Encrypted, ARanksFailureReachesTheOthers) {
  Write(dir_ / "train.csv", Read(dir_ / "train.csv") + "1,u1,ad1,site1,,cheap,1\n");
  const Outcome outcome = MpirunOnNodes({}, OnRanks(2, "run"));
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("train.csv:1002"));
  EXPECT_THAT(outcome.err, ::testing::Not(HasSubstr("changed on the way")));
}

}  // namespace
}  // namespace psctl::test
