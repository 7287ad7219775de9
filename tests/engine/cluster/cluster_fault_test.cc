// Jobs of several processes, when some fail or should not be there.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/ps/channel.h"
#include "engine/rpc/frame_buffer.h"
#include "tests/support/click_log.h"
#include "tests/support/cluster.h"

namespace psctl::test {
namespace {

using ::testing::Not;

class Faulty : public ClusterTest {
 protected:
  void SetUp() override { Prepare(OnePhaseJob(), 2000); }

  // It would take far longer than any test.
  static Processes::Options Endless(const std::string& run, size_t servers = 2,
                                    const Settings& more = {}) {
    return {
        servers, 2, run,
        Settings{"train.workers=1", "train.epochs=1000000", "checkpoint.every_passes=2"} + more};
  }

  static void ExpectEnd(Process& process, int status, const std::string& part) {
    const Outcome outcome = process.Wait();
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_THAT(std::string(Lines(outcome.err).back()), HasSubstr(part));
  }

  double Metric(const std::string& name) {
    return std::stod(SucceedInShell(fmt::format(
        "curl -sS --noproxy '*' http://{}:7100/metrics | awk '$1 ~ /^{}/ {{ print $2 }}'",
        OwnHost(), name)));
  }
};

TEST_F(Faulty, SigtermToAllEndsTheJobAndLeavesACheckpoint) {
  for (const size_t servers : {2, 0}) {
    Processes job(dir_.path(), Endless("run", servers));
    const size_t before = job.CountReports();
    job.StartAll();
    job.AwaitReports(before + 5);
    for (size_t i = 0; i < job.size(); ++i) job[i].Signal(SIGTERM);
    for (size_t i = 0; i < job.size(); ++i) ExpectEnd(job[i], 1, "stopped");
    EXPECT_GT(Inspect("run").Number("passes"), before);
  }
}

TEST_F(Faulty, TheOthersWaitForAProcessThatIsEvicted) {
  const Settings settings = {"train.workers=1", "train.epochs=25", "checkpoint.every_passes=7"};
  Train("whole", settings + Settings{"train.workers=2"});
  for (const size_t servers : {2, 0}) {
    const std::string run = fmt::format("run{}", servers);
    Processes job(dir_.path(), {servers, 2, run, settings});
    job.StartAll();
    for (size_t victim = 0; victim < job.size(); ++victim) {
      job.AwaitReports(10 * (victim + 1));
      job[victim].Signal(SIGTERM);
      ExpectEnd(job[victim], 1, "stopped");
      job.Start(victim);
    }
    EXPECT_THAT(job.Finish(), HasSubstr("goes on from its last checkpoint"));
    EXPECT_TRUE(ExportedFiles(run) == ExportedFiles("whole"));
    EXPECT_EQ(ReportsAsText(run), ReportsAsText("whole"));
  }
}

TEST_F(Faulty, ATrainerThatWakesAfterItWasReplacedExitsAndDisturbsNothing) {
  const Processes::Options options = Endless("run", 0, {"cluster.deadline_seconds=6"});
  Processes job(dir_.path(), options);
  job.StartAll();
  job.AwaitReports(3);
  job[1].Signal(SIGSTOP);
  Processes successor(dir_.path(), options);
  successor.Start(1);
  const auto recoveries = [&job] {
    return std::ranges::count_if(Split(job[0].Peek().err, '\n'), [](std::string_view line) {
      return line.find("goes on from") != kNowhere;
    });
  };
  ASSERT_TRUE(job[0].WaitUntil([&] { return recoveries() == 1; }));
  job.AwaitReports(job.CountReports() + 5);
  const Tree addresses = ReadTree(dir_ / "run/servers");

  job[1].Signal(SIGCONT);
  ExpectEnd(job[1], 1, "another process has taken the place of trainer 1");
  EXPECT_EQ(ReadTree(dir_ / "run/servers"), addresses);
  job.AwaitReports(job.CountReports() + 5);
  EXPECT_EQ(recoveries(), 1) << job[0].Peek().err;
}

TEST_F(Faulty, TheAddressThatADuplicateLeftBehindIsPutRight) {
  Processes job(dir_.path(), Endless("run", 0));
  job.StartAll();
  job.AwaitReports(3);
  const std::string address = Read(dir_ / "run/servers/1");
  Write(dir_ / "run/servers/1", OwnHost() + ":7000\n");
  job.Start(0);
  job.AwaitReports(job.CountReports() + 10);
  EXPECT_EQ(Read(dir_ / "run/servers/1"), address);
}

TEST_F(Faulty, AProcessThatDoesNotComeBackIsNamed) {
  for (size_t victim = 0; victim < 4; ++victim) {
    const int signal = victim == 0 || victim == 3 ? SIGKILL : SIGSTOP;
    Processes job(dir_.path(),
                  Endless(fmt::format("run{}", victim), 2, {"cluster.deadline_seconds=2"}));
    job.StartAll();
    job.AwaitReports(3);
    job[victim].Signal(signal);
    const std::string name =
        victim < 2 ? fmt::format("server {} at {} has not answered", victim, job.AddressOf(victim))
                   : fmt::format("has not heard from trainer {}", victim - 2);
    for (size_t i = 0; i < job.size(); ++i) {
      if (i != victim) ExpectEnd(job[i], 1, name);
    }
  }
}

TEST_F(Faulty, AProcessThatComesBackEmptyCostsNothingButTime) {
  const Settings settings = {"train.workers=1", "train.epochs=40", "checkpoint.every_passes=7"};
  Train("whole", settings + Settings{"train.workers=2"});
  for (const size_t servers : {2, 0}) {
    const std::string run = fmt::format("run{}", servers);
    Processes job(dir_.path(), {servers, 2, run, settings});
    // A launcher starts a process again with the same words, whatever they are.
    const auto start = [&](size_t i) { job.Start(i, i < servers ? Words() : Words{"--restart"}); };
    for (size_t i = 0; i < job.size(); ++i) start(i);
    for (size_t victim = 0; victim < job.size(); ++victim) {
      job.AwaitReports(20 * (victim + 1));
      start(victim);
    }
    EXPECT_THAT(job.Finish(), HasSubstr("goes on from its last checkpoint"));
    EXPECT_THAT(job[job.Trainer(0)].Wait().err, HasSubstr("resuming from"));
    EXPECT_TRUE(ExportedFiles(run) == ExportedFiles("whole"));
    EXPECT_EQ(ReportsAsText(run), ReportsAsText("whole"));
  }
}

TEST_F(Faulty, ASlowPeerTripsNoDeadline) {
  // One trainer's first look at the data takes 4 s, then a push does, and then the second file.
  Write(dir_ / "train.csv", ClickLog(40, 1));
  Write(dir_ / "slow.csv", ClickLog(40, 2));
  Write(dir_ / "read.sh",
        "mkdir first 2>&- && sleep 4; case $1 in *slow.csv) sleep 8;; esac; cat $1");
  const std::string said = TrainOn(
      {1,
       2,
       "run",
       {"cluster.deadline_seconds=3", "data.format=csv", "data.train=['train.csv', 'slow.csv']",
        "data.command=['sh', 'read.sh']", "train.pass_rows=20",
        "tables.ids.accessor={plugin='" + TestPlugin("probe1") + "', sleep_at_step=1}"}});
  EXPECT_THAT(said, Not(HasSubstr("psctl: ")));
  EXPECT_EQ(CountExamples("run", "train"), 80);
}

TEST_F(Faulty, OneTrainersFailureEndsAllWithItsCause) {
  Write(dir_ / "bad.csv", ClickLog(10, 1) + "1,a,b,c,,cheap,1\n");
  Processes reading(
      dir_.path(),
      {2, 2, "run", {"data.train=['train.csv', 'bad.csv']", "checkpoint.every_passes=0"}});
  reading.StartAll();
  for (size_t i = 0; i < 4; ++i) ExpectEnd(reading[i], 1, "bad.csv:12: ");
  EXPECT_EQ(Inspect("run").Number("examples"), 2000);

  for (const std::string mode : {"sync", "async", "geo"}) {
    Processes training(
        dir_.path(),
        Endless(mode, 2, {"train.mode=" + mode, "phases.0.optimizer.learning_rate=1e6"}));
    training.StartAll();
    for (size_t i = 0; i < 4; ++i) ExpectEnd(training[i], 1, "diverged");
  }
}

TEST_F(Faulty, ATakenPortIsOneLineAndAServerMayRestartAtOnce) {
  const std::string address = OwnHost() + ":7000";
  Processes first(dir_.path(), Endless("run", 1));
  first.Start(0, {"--metrics", OwnHost() + ":7100"});
  for (size_t i = 1; i < first.size(); ++i) first.Start(i);
  first.AwaitReports(2);
  Processes second(dir_.path(), Endless("run", 1));
  second.Start(0);
  EXPECT_EQ(second[0].Wait().err,
            "psctl: cannot listen on " + address + ": address already in use\n");
  second.Start(0, {"--listen", OwnHost() + ":7001", "--metrics", OwnHost() + ":7100"});
  ExpectEnd(second[0], 1, ":7100: address already in use");
  for (int round = 0; round < 3; ++round) {
    first.Start(0, {"--metrics", OwnHost() + ":7100"});
    first.AwaitReports(first.CountReports() + 5);
  }
}

TEST_F(Faulty, AWrongPeerIsRefusedWithTheReasonAndTheJobGoesOn) {
  Processes job(dir_.path(), Endless("run"));
  job.StartAll();
  job.AwaitReports(1);
  Processes other(dir_.path(), Endless("other"));
  const auto expect = [&](const Words& more, const Words& variables, int status,
                          const std::string& part) {
    other.Start(3, more, variables);
    ExpectEnd(other[3], status, part);
  };
  expect({}, {"PSCTL_SECRET=another secret of the tests"}, 1, "do not have the same secret");
  expect({}, {"PSCTL_SECRET="}, 2, "need a secret");
  expect({}, {"PSCTL_SECRET=short"}, 2, "at least 16 bytes");
  expect({"--set", "tables.ids.dim=5"}, {}, 2, "tables.ids.dim is 4, but trainer 1 has 5");
  expect({"--set", "phases.0.optimizer.learning_rate=1"}, {}, 2, "learning_rate is 0.001");
  expect({}, {"PSCTL_TRAINERS=3"}, 2, "the job has 2 trainers");
  expect({}, {"PSCTL_SERVERS=" + job.AddressOf(1)}, 2, "this is server 1 of 2, not 0 of 1");
  Write(dir_ / "secret", std::string(kSecret) + "\r\n");
  expect({"--set", "cluster.secret_file=secret", "--set", "cluster.deadline_seconds=1"},
         {"PSCTL_SECRET="}, 1, "another process is trainer 1");
  job.AwaitReports(job.CountReports() + 2);
  for (size_t i = 0; i < job.size(); ++i) {
    EXPECT_THAT(job[i].Peek().err, Not(HasSubstr(kSecret)));
    EXPECT_THAT(job[i].Peek().err, Not(HasSubstr("goes on from")));
  }
}

TEST_F(Faulty, ProcessesThatDisagreeSaySo) {
  Write(dir_ / "other.csv", ClickLog(5, 1));
  for (const auto& [odd, more, part] : std::vector<std::tuple<size_t, Words, std::string>>{
           {3, {"--set", "train.batch_size=8"}, "train.batch_size is 8, but trainer 0 has 32"},
           {3, {"--set", "data.train=other.csv"}, "trainer 0 sees other files"},
           {1, {"--output", "elsewhere"}, "needs the same run directory"}}) {
    Processes job(dir_.path(), Endless(fmt::format("run{}", part.size())));
    for (size_t i = 0; i < job.size(); ++i) job.Start(i, i == odd ? more : Words());
    for (size_t i = 0; i < job.size(); ++i) ExpectEnd(job[i], 2, part);
  }
}

class Socket {
 public:
  Socket() : id_(socket(AF_INET, SOCK_STREAM, 0)) {
    place_.sin_family = AF_INET;
    place_.sin_port = htons(7000);
    inet_pton(AF_INET, OwnHost().c_str(), &place_.sin_addr);
  }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(id_); }

  void ConnectAndSend(std::string_view bytes) {
    ASSERT_EQ(connect(id_, reinterpret_cast<sockaddr*>(&place_), sizeof place_), 0);
    send(id_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }

  void AwaitHangUp() const {
    std::array<char, 256> dropped = {};
    while (recv(id_, dropped.data(), dropped.size(), 0) > 0) continue;
  }

  void Listen() {
    const int yes = 1;  // An earlier test of this process may have used the port.
    ASSERT_EQ(setsockopt(id_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes), 0);
    ASSERT_EQ(bind(id_, reinterpret_cast<sockaddr*>(&place_), sizeof place_), 0);
    ASSERT_EQ(listen(id_, 8), 0);
  }

  // Leaves the peer's socket open, as this one.
  void AcceptAndSend(std::string_view bytes) {
    const int peer = accept(id_, nullptr, nullptr);
    send(peer, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    close(std::exchange(id_, peer));
  }

 private:
  int id_;
  sockaddr_in place_ = {};
};

std::string Prefix(uint32_t version, uint32_t body_bytes) {
  return "PSCT" + std::string(AsBytes(std::vector<uint32_t>{version, 0, body_bytes}));
}

TEST_F(Faulty, AnotherProtocolVersionIsNamed) {
  Socket older;
  older.Listen();
  Processes job(dir_.path(), {1, 1});
  job.Start(1);
  older.AcceptAndSend(Prefix(1, 0));
  ExpectEnd(job[1], 1, "the peer speaks version 1 of the protocol, and this psctl 2");
}

// It reads only until its first reply.
struct Deaf final : Receiver {
  Status OnFrame(Link* /*link*/, const Frame& /*frame*/) override {
    answered = true;
    return {};
  }
  void OnClose(Link* /*link*/, const Status& /*reason*/) override { answered = true; }

  bool answered = false;
};

TEST_F(Faulty, GarbageAndDeafClientsNeitherStallNorGrowAServer) {
  Processes job(dir_.path(), Endless("run", 1));
  job.Start(0, {"--metrics", OwnHost() + ":7100"});
  for (size_t i = 1; i < job.size(); ++i) job.Start(i);
  job.AwaitReports(8);
  const double before = Metric("psctl_peak_resident_bytes");

  Random random(1);
  std::list<Socket> idle;
  int refused = 0;
  for (int i = 0; i < 3000; ++i) {
    std::string garbage(16 + random.Below(2000), '\0');
    for (char& c : garbage) c = static_cast<char>(random.Below(256));
    constexpr size_t kUnfinished = 3;
    const Words kinds = {"",
                         "PS",
                         Prefix(2, 200),
                         garbage,
                         Prefix(2, UINT32_MAX),
                         Prefix(2, kMaxBodyBytes) + garbage,
                         Prefix(9, 0)};
    idle.emplace_back().ConnectAndSend(kinds[i % kinds.size()]);
    if (i % kinds.size() >= kUnfinished) {
      // In a burst, the server may drop a stranger unread, and would then not count it.
      idle.back().AwaitHangUp();
      ++refused;
    }
    if (idle.size() > 900) idle.pop_front();
  }
  Deaf deaf;
  const auto transport = NewTcpTransport(kSecret);
  const auto dialer = Must(transport->NewDialer());
  Link* link = dialer->Dial({OwnHost(), 7000}, Lane::kData, &deaf);
  proto::Request request;
  request.set_op(proto::Request::DESCRIBE);
  for (uint64_t sequence = 1; sequence <= 1'500'000; ++sequence) {
    request.set_sequence(sequence);
    link->Send(request, 0);
    while (!deaf.answered) dialer->Wait();
  }
  dialer->Flush();

  job.AwaitReports(job.CountReports() + 50);
  EXPECT_THAT(job[1].Peek().err, Not(HasSubstr("goes on from")));
  EXPECT_EQ(Metric("psctl_server_refused_peers_total"), refused);
  if (!kSanitized) {
    EXPECT_LT(Metric("psctl_peak_resident_bytes"), before + (48 << 20));
  }
  EXPECT_GT(before, 0);
  EXPECT_EQ(Metric("psctl_server_members"), 2);
  EXPECT_EQ(Metric("psctl_server_generations_total"), 1);
  EXPECT_EQ(Metric("psctl_server_rows"), Inspect("run").Number("tables.ids.keys"));
  EXPECT_EQ(
      SucceedInShell(fmt::format("curl -fsS --noproxy '*' http://{}:7100/healthz", OwnHost())),
      "ok\n");
}

}  // namespace
}  // namespace psctl::test
