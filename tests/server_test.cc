// Workers and servers together, over real sockets.
#include <thread>

#include "engine/checkpoint/checkpoint.h"
#include "engine/data/pass_reader.h"
#include "engine/ps/client.h"
#include "engine/ps/local_servers.h"
#include "engine/train/crew.h"
#include "tests/support/click_log.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/jobs.h"
#include "tests/support/memory_file_system.h"

namespace psctl::test {
namespace {

using proto::Request;

struct Servers {
  explicit Servers(const std::string& text, const Settings& settings = {})
      : job(Must(ParseJob(text, settings))),
        shapes(Must(NetShape::OfAll(job))),
        local(Must(LocalServers::Start(files, *transport, job, shapes))),
        director(Must(Director::Connect(local->cluster()))) {
    for (size_t phase = 0; phase < shapes.size(); ++phase) {
      EXPECT_TRUE(IsOk(director.SetNet(phase, shapes[phase].InitialValues(job, phase))));
    }
  }

  // The saved bytes of the files whose names start with `prefix`.
  Tree Saved(const std::string& prefix) {
    proto::Manifest manifest = NewManifest(job, shapes);
    EXPECT_TRUE(IsOk(files.MakeDirectory("/saved")));
    EXPECT_TRUE(IsOk(director.Save("/saved", &manifest)));
    Tree tree = ReadTree("/saved", files);
    std::erase_if(tree, [&](const auto& file) { return !file.first.starts_with(prefix); });
    EXPECT_FALSE(tree.empty());
    return tree;
  }

  MemoryFileSystem files;
  const std::unique_ptr<Transport> transport = NewTcpTransport(RandomSecret());
  const Job job;
  const std::vector<NetShape> shapes;
  std::unique_ptr<LocalServers> local;
  Director director;
};

TEST(Servers, JoinLeavesTheTablesBitIdentical) {
  for (const char* mode : {"train.mode=sync", "train.mode=async"}) {
    Servers servers(TwoPhaseJob(), {mode, "cluster.servers=2"});
    Write("/train.csv", ClickLog(900, 1), servers.files);
    PassReader reader({servers.files}, servers.job, {{"/train.csv"}});
    Crew crew = Must(Crew::Connect(servers.local->cluster(), servers.job, servers.shapes));
    Pass pass(servers.job);
    std::vector<HeadMetrics> metrics(1);
    for (int round = 0; round < 3; ++round) {
      ASSERT_OK(reader.Read({300}, &pass));
      const Tree tables = servers.Saved("table-");
      const Tree join = servers.Saved("net-join");
      const Tree update = servers.Saved("net-update");
      ASSERT_OK(crew.Run({Sweep::Kind::kEvaluate, 1, pass}, &metrics));
      ASSERT_OK(crew.Run({Sweep::Kind::kTrain, 0, pass}, &metrics));
      EXPECT_TRUE(servers.Saved("table-") == tables);
      EXPECT_TRUE(servers.Saved("net-update") == update);
      EXPECT_FALSE(servers.Saved("net-join") == join);
      ASSERT_OK(crew.Run({Sweep::Kind::kTrain, 1, pass}, &metrics));
      EXPECT_FALSE(servers.Saved("table-") == tables);
    }
  }
}

TEST(Servers, PullsAndPushesLargerThanAFrameAreSplit) {
  for (const Settings& layout : {Settings{"cluster.servers=1", "train.mode=async"},
                                 Settings{"cluster.servers=2", "train.mode=sync"}}) {
    Servers servers(OnePhaseJob(),
                    {layout[0], layout[1], "train.workers=1", "tables.ids.dim=1000",
                     "tables.ids.optimizer.plugin=sgd", "phases.0.model.hidden=[600]"});
    const Job& job = servers.job;
    const auto worker = Must(ConnectWorker(servers.local->cluster(), job, 0));
    Step step(job);
    step.batch = Must(ParseRows(job, ClickLog(20'000, 1)));
    for (size_t i = 0; i < step.batch.keys.size(); ++i) step.batch.keys[i] = i % 3000;
    step.NumberKeys(job);
    step.MergeInputs(job, job.phases[0]);
    TableStep& table = step.tables[0];
    ASSERT_GT(table.rows.size() * sizeof(float), 2 * kMaxBodyBytes);
    table.gradients.resize(3000 * 1001);
    for (size_t key = 0; key < 3000; ++key) table.gradients[key * 1001] = key / 100.0F;
    DenseValues dense = servers.shapes[0].Zeros();
    ASSERT_GT(dense.weights.size() * sizeof(float), 2 * kMaxBodyBytes);

    ASSERT_OK(worker->Request(&step));
    ASSERT_OK(worker->Await(0, nullptr));
    ASSERT_OK(worker->Push(0, step, dense));
    ASSERT_OK(worker->Request(&step));
    ASSERT_OK(worker->Await(0, &dense));
    for (size_t key = 0; key < 3000; ++key) {
      ASSERT_EQ(table.rows[key * 1003], table.inputs[key * 2]);
      ASSERT_NEAR(table.rows[key * 1003 + 2], -0.05 * key / 100, 1e-6);
    }
    EXPECT_TRUE(dense.weights == servers.shapes[0].InitialValues(job, 0).weights);
  }
}

TEST(Servers, NeverSaveAValueThatIsNotFinite) {
  for (const std::string part : {"table \"ids\"", "the net of phase \"train\""}) {
    Servers servers(OnePhaseJob(), {"train.workers=1"});
    const auto worker = Must(ConnectWorker(servers.local->cluster(), servers.job, 0));
    Step step(servers.job);
    step.batch = Must(ParseRows(servers.job, ClickLog(1, 1)));
    step.NumberKeys(servers.job);
    step.MergeInputs(servers.job, servers.job.phases[0]);
    step.tables[0].gradients.resize(step.tables[0].keys().size() * 5);
    DenseValues dense = servers.shapes[0].Zeros();
    // Only the optimizer's sum of squares overflows.
    (part.starts_with("table") ? step.tables[0].gradients : dense.weights)[0] = 1e30;
    ASSERT_OK(worker->Push(0, step, dense));
    proto::Manifest manifest = NewManifest(servers.job, servers.shapes);
    EXPECT_THAT(servers.director.Save("/", &manifest).message(),
                HasSubstr("cannot save " + part + ": training diverged"));
  }
}

TEST(Servers, ASyncStepFailsWhenAWorkerLeaves) {
  Servers servers(OnePhaseJob());
  const auto staying = Must(ConnectWorker(servers.local->cluster(), servers.job, 0));
  auto leaving = Must(ConnectWorker(servers.local->cluster(), servers.job, 1));
  EXPECT_THAT(ConnectWorker(servers.local->cluster(), servers.job, 1).status().message(),
              HasSubstr("worker 1 has joined already"));
  const std::jthread leave([&leaving] { leaving.reset(); });
  EXPECT_THAT(staying->Push(0, Step(servers.job), {}).message(), HasSubstr("worker 1 has left"));
}

TEST(Servers, ALostServerIsNamedAndNothingHangs) {
  Servers servers(OnePhaseJob());
  const auto worker = Must(ConnectWorker(servers.local->cluster(), servers.job, 0));
  const Address address = servers.local->cluster().servers[0];
  servers.local.reset();
  DenseValues dense = servers.shapes[0].Zeros();
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT(worker->Await(0, &dense).message(),
                HasSubstr("lost server 0 at " + address.ToString()));
  }
}

// Speaks the protocol by hand.
struct RawClient final : Receiver {
  explicit RawClient(Servers& servers)
      : dialer(Must(servers.transport->NewDialer())),
        link(Must(dialer->Connect(servers.local->cluster().servers[0], this))) {}
  ~RawClient() override { dialer.reset(); }

  std::string Call(const Request& request, size_t body_bytes = 0) {
    std::fill_n(link->Send(request, body_bytes), body_bytes, 0);
    for (reply.reset(); !reply;) dialer->Wait();
    return reply->message();
  }

  Status OnFrame(Link* /*link*/, const Frame& frame) override {
    EXPECT_TRUE(reply.emplace().ParseFromString(std::string(frame.header)));
    return {};
  }
  void OnClose(Link* /*link*/, const Status& reason) override {
    reply.emplace().set_message(reason.message());
  }

  std::optional<proto::Reply> reply;
  std::unique_ptr<Dialer> dialer;
  Link* link;
};

TEST(Servers, RefuseStaleAndRepeatedRequests) {
  Servers servers(OnePhaseJob());
  RawClient client(servers);
  Request request;
  request.set_op(Request::END_DAY);
  request.set_sequence(1);
  EXPECT_THAT(client.Call(request),
              HasSubstr("is of generation 0, but the job is in generation 1"));
  request.set_generation(1);
  EXPECT_EQ(client.Call(request), "");
  EXPECT_EQ(client.Call(request), "request 1 came after request 1");
}

TEST(Servers, AnswerAnyRequestWithinTheirBounds) {
  for (const char* mode : {"train.mode=sync", "train.mode=async"}) {
    Servers servers(TwoPhaseJob(), {mode, "train.workers=1"});
    RawClient client(servers);
    Random random(1);
    const auto size = [&random] {
      return std::vector<uint64_t>{
          0, 1, 2, 8, 48, 1024, 4096, 1ULL << 61, UINT64_MAX}[random.Below(9)];
    };
    size_t refused = 0;
    for (uint64_t sequence = 1; sequence <= 3000; ++sequence) {
      Request request;
      request.set_generation(1);
      request.set_sequence(sequence);
      request.set_op(static_cast<Request::Op>(random.Below(Request::END_DAY)));
      request.set_target(random.Below(3));
      request.set_first(size());
      request.set_count(size());
      request.set_examples(size());
      refused += client.Call(request, size() % 5000).empty() ? 0 : 1;
      ASSERT_EQ(client.reply->sequence(), sequence);
    }
    EXPECT_GT(refused, 1000U);
    EXPECT_LT(refused, 3000U);
  }
}

}  // namespace
}  // namespace psctl::test
