// A membership client and real servers, where finding a server's address is slow or gives several.
#include "engine/membership/membership_client.h"

#include <future>

#include "engine/job/subsets.h"
#include "engine/model/net_graph.h"
#include "engine/ps/hosted_server.h"
#include "tests/support/cluster.h"
#include "tests/support/memory_file_system.h"
#include "tests/support/quiet_logger.h"

namespace psctl::test {
namespace {

// TCP, with a name service of the test's.
struct NamingTransport final : Transport {
  Result<std::vector<Address>> Resolve(const Address& address) override { return resolve(address); }
  Result<std::unique_ptr<Listener>> Listen(const Address& address, Receiver* data,
                                           Receiver* control) override {
    return tcp->Listen(address, data, control);
  }
  Result<std::unique_ptr<Dialer>> NewDialer() override { return tcp->NewDialer(); }

  const std::unique_ptr<Transport> tcp = NewTcpTransport(kSecret);
  std::function<Result<std::vector<Address>>(const Address&)> resolve;
};

class MembershipClientTest : public ::testing::Test {
 protected:
  void SetUp() override {
    for (size_t i = 0; i < 2; ++i) {
      servers_.push_back(Must(HostedServer::Start(transport_, logger_, {"127.0.0.1", 0},
                                                  {files_, job_, shapes_, {i, 2}, "/"})));
    }
    transport_.resolve = [](const Address& address) { return std::vector{address}; };
    options_.servers = 2;
    options_.locate = [this](size_t server) { return servers_[server]->address(); };
    options_.deadline = {60};
    options_.trainers = 1;
    options_.settings = DescribeFor(Peer::kServer, job_);
  }

  // Makes the search for server 1 last until server 0 would have dropped a silent trainer.
  void StallIfSecond(const Address& address) {
    if (address != servers_[1]->address()) return;
    while (servers_[0]->stats().members == 0 && !servers_[0]->membership().outcome()) {
      std::this_thread::yield();
    }
    for (int tick = 0; tick < 1.5 * Deadline{kDeadlineSeconds}.link_timeout() / kTickSeconds;
         ++tick) {
      std::this_thread::sleep_for(std::chrono::duration<double>(kTickSeconds));
      EXPECT_EQ(servers_[0]->stats().members, 1U);
    }
  }

  std::vector<Address> JoinAndListServers() {
    const auto membership = Must(MembershipClient::Start(transport_, options_));
    const auto admission = Must(membership->Join(nullptr));
    return admission ? admission->cluster.servers : std::vector<Address>();
  }

  std::vector<Address> Addresses() const {
    return {servers_[0]->address(), servers_[1]->address()};
  }

  static constexpr double kDeadlineSeconds = 3;

  MemoryFileSystem files_;
  QuietLogger logger_;
  NamingTransport transport_;
  const Job job_ =
      Must(ParseJob(OnePhaseJob(), {fmt::format("cluster.deadline_seconds={}", kDeadlineSeconds)}));
  const std::vector<NetShape> shapes_ = Must(NetShapes(job_));
  std::vector<std::unique_ptr<HostedServer>> servers_;
  MembershipClient::Options options_;
};

TEST_F(MembershipClientTest, HeartbeatsGoOnWhileAnAddressFileIsSlow) {
  options_.locate = [this](size_t server) {
    StallIfSecond(servers_[server]->address());
    return servers_[server]->address();
  };
  EXPECT_EQ(JoinAndListServers(), Addresses());
}

TEST_F(MembershipClientTest, HeartbeatsGoOnWhileANameLookupIsSlow) {
  transport_.resolve = [this](const Address& address) {
    StallIfSecond(address);
    return std::vector{address};
  };
  EXPECT_EQ(JoinAndListServers(), Addresses());
}

TEST_F(MembershipClientTest, EveryAddressIsTriedAndDataLinksGetTheOneThatAnswered) {
  transport_.resolve = [](const Address& address) {
    return std::vector<Address>{{OwnHost(), address.port}, address, {OwnHost(), 7000}};
  };
  EXPECT_EQ(JoinAndListServers(), Addresses());
}

TEST_F(MembershipClientTest, ALookupThatOutlastsTheDeadlineIsNamed) {
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future().share();
  options_.deadline = {1.5};
  options_.locate = [&](size_t server) {
    if (server == 1) released.wait();
    return servers_[server]->address();
  };
  const auto membership = Must(MembershipClient::Start(transport_, options_));
  EXPECT_THAT(membership->Join(nullptr).status().message(),
              HasSubstr("server 1 has not answered within the deadline of 1.5 s: its address is "
                        "still being looked up"));
  release.set_value();
}

// The name `both` stands for ::1 and 127.0.0.1, in namespaces that the test makes.
class DualStack : public ClusterTest {
 protected:
  void SetUp() override {
    if (Shell("/", "unshare -mnu sh -c 'ip link set lo up && ip -6 address | grep -q ::1'")
            .status != 0) {
      GTEST_SKIP() << "this test needs IPv6, and the right to make namespaces";
    }
    Prepare(OnePhaseJob(), 500);
    Write(dir_ / "hosts", "::1 both\n127.0.0.1 both\n");
  }

  void RunInNamespaces(const std::string& script) {
    Write(dir_ / "script.sh",
          fmt::format("ip link set lo up; mount --bind hosts /etc/hosts; hostname both\n"
                      "export PSCTL_SECRET='{}'\n"
                      "job='job.toml --set cluster.deadline_seconds=5'\n{}",
                      kSecret, script));
    SucceedInShell("unshare -mnu bash -e script.sh");
  }
};

TEST_F(DualStack, ATrainerAndAServerNeedOnlyOneAddressInCommon) {
  RunInNamespaces(R"(
    run=0
    for pair in '127.0.0.1 both' '[::1] both' 'both 127.0.0.1' 'both [::1]'; do
      read -r listens dials <<< "$pair"
      export PSCTL_SERVERS=$dials:7000
      run=$((run + 1))
      psctl serve $job --index 0 --listen "$listens:7000" --output run$run &
      psctl train $job --output run$run
      wait $!
    done)");
  EXPECT_EQ(CountExamples("run4", "train"), 500);
}

TEST_F(DualStack, HttpIsAnsweredOnEveryAddressOfAName) {
  Train("run");
  Succeed({"export-model", "run", "--to", "model"});
  RunInNamespaces(R"(
    psctl serve --model model --listen both:8000 &
    trap "kill $!" EXIT
    for host in 127.0.0.1 '[::1]'; do
      curl -fsS --noproxy '*' --retry 20 --retry-delay 1 --retry-all-errors "http://$host:8000/metrics" >> pages
    done)");
  const std::string pages = Read(dir_ / "pages");
  EXPECT_LT(pages.find("# TYPE process_cpu"), pages.rfind("# TYPE process_cpu"));
}

TEST_F(DualStack, HostedServersListenOnBothFamilies) {
  for (const char* address : {"::1", "127.0.0.1"}) {
    Write(dir_ / "hosts", fmt::format("{} both\n", address));
    RunInNamespaces(R"(
      export SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2
      rm -rf run
      SLURM_PROCID=1 psctl train $job --output run &
      SLURM_PROCID=0 psctl train $job --output run
      wait $!)");
    EXPECT_EQ(CountExamples("run", "train"), 500);
  }
}

}  // namespace
}  // namespace psctl::test
