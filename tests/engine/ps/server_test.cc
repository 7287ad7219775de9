// Workers and servers together, over real sockets.
#include <thread>

#include "engine/checkpoint/checkpoint.h"
#include "engine/input/pass_reader.h"
#include "engine/model/net_graph.h"
#include "engine/ps/hosted_server.h"
#include "engine/ps/server_backend.h"
#include "engine/rpc/secret.h"
#include "engine/train/pass_feed.h"
#include "engine/train/worker_pool.h"
#include "tests/support/click_log.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/jobs.h"
#include "tests/support/memory_file_system.h"
#include "tests/support/quiet_logger.h"

namespace psctl::test {
namespace {

using proto::Request;

struct Servers {
  explicit Servers(const std::string& text, const Settings& settings = {})
      : job(Must(ParseJob(text, settings))), shapes(Must(NetShapes(job))), admin(Start()) {
    Must(admin.Reset(job));
    for (size_t phase = 0; phase < shapes.size(); ++phase) {
      EXPECT_TRUE(IsOk(admin.SetNet(phase, shapes[phase].InitialValues(job, phase))));
    }
  }

  AdminClient Start() {
    EXPECT_TRUE(IsOk(MakeDirectories(files, "/checkpoints/saved.tmp")));
    for (size_t i = 0; i < job.cluster.servers; ++i) {
      hosted.push_back(
          Must(HostedServer::Start(*transport, logger, {"127.0.0.1", 0},
                                   {files, job, shapes, {i, job.cluster.servers}, "/"})));
      cluster.servers.push_back(hosted.back()->address());
    }
    return Must(ConnectAdmin(cluster));
  }

  Status Save(const std::string& name) {
    proto::Manifest manifest = NewManifest(job, shapes);
    PSCTL_TRY(admin.BeginSave(name, {}));
    return admin.AwaitSave(name, nullptr, &manifest).status();
  }

  // The saved bytes of the files whose names start with `prefix`.
  Tree Saved(const std::string& prefix) {
    EXPECT_TRUE(IsOk(Save("saved.tmp")));
    Tree tree = ReadTree("/checkpoints/saved.tmp", files);
    std::erase_if(tree, [&](const auto& file) { return !file.first.starts_with(prefix); });
    EXPECT_FALSE(tree.empty());
    return tree;
  }

  // Calls `member` on a thread for each trainer.
  void AsTrainers(const std::function<void(Group&)>& member) const {
    std::vector<std::jthread> threads;
    for (size_t rank = 0; rank < job.cluster.trainers; ++rank) {
      threads.emplace_back([&, rank] {
        member(*Must(ConnectGroup(cluster, Mailbox::kMain, rank, job.cluster.trainers)));
      });
    }
  }

  MemoryFileSystem files;
  QuietLogger logger;
  const std::unique_ptr<Transport> transport = NewTcpTransport(RandomSecret());
  const Job job;
  const std::vector<NetShape> shapes;
  std::vector<std::unique_ptr<HostedServer>> hosted;
  Cluster cluster = {transport.get(), {}, 1};
  AdminClient admin;
};

// A worker that takes the same batch again and again, with a gradient of 1 for every weight.
struct StepSynchronizer {
  StepSynchronizer(const Servers& servers, size_t number)
      : job(servers.job),
        step(job),
        dense(servers.shapes[0].Zeros()),
        ones(dense),
        worker(Must(ConnectWorker(servers.cluster, job, number))) {
    step.batch = Must(ParseRows(job, ClickLog(1, 1)));
    step.NumberKeys(job);
    step.MergeInputs(job, job.phases[0]);
    step.tables[0].gradients.assign(step.tables[0].keys().size() * 5, 1);
    std::fill(ones.weights.begin(), ones.weights.end(), 1);
  }

  // Returns the first key's shows and scalar weight, and the net's last bias.
  std::vector<float> Look() {
    EXPECT_TRUE(IsOk(worker->Request(&step)));
    EXPECT_TRUE(IsOk(worker->Await(0, &dense)));
    return {step.tables[0].rows[0], step.tables[0].rows[2], dense.weights.back()};
  }

  void Take(int steps) {
    for (int i = 0; i < steps; ++i) {
      Look();
      ++step.number;
      ASSERT_OK(worker->Push(0, step, ones));
      ++taken;
    }
  }

  const Job& job;
  Step step;
  DenseValues dense;
  DenseValues ones;
  std::atomic<int> taken = 0;
  std::unique_ptr<Parameters> worker;
};

Settings WithSgd(Settings settings) {
  settings.insert(settings.end(), {"tables.ids.optimizer={plugin='sgd', learning_rate=0.125}",
                                   "phases.0.optimizer={plugin='sgd', learning_rate=0.125}"});
  return settings;
}

TEST(Servers, NoWorkerGetsFurtherAheadThanTheBound) {
  const Servers servers(
      OnePhaseJob(), WithSgd({"train.mode=async", "train.max_staleness=3", "cluster.servers=2"}));
  StepSynchronizer slow(servers, 0);
  StepSynchronizer fast(servers, 1);
  const std::jthread thread([&fast] {
    fast.Take(100);
    ASSERT_OK(fast.worker->Flush());
  });
  for (int told = 0; told < 10; ++told) {
    while (fast.taken < told + 4) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    EXPECT_EQ(fast.taken, told + 4);
    slow.Take(1);
    slow.Look();
  }
  ASSERT_OK(slow.worker->Flush());  // One that has finished holds nobody up.
}

TEST(Servers, MergedPushesArriveAsOne) {
  const Servers servers(OnePhaseJob(),
                        WithSgd({"train.mode=async", "train.workers=1", "train.push_every=3"}));
  StepSynchronizer stepper(servers, 0);
  stepper.Take(2);
  ExpectClose(stepper.Look(), {0, 0, 0});
  stepper.Take(1);
  ExpectClose(stepper.Look(), {3, -0.375, -0.125});  // Rows take the sum, and nets the mean.
  EXPECT_EQ(servers.hosted[0]->stats().pushed_keys, stepper.step.tables[0].keys().size());
  stepper.Take(1);
  ASSERT_OK(stepper.worker->Flush());
  ExpectClose(stepper.Look(), {4, -0.5, -0.25});
}

TEST(Servers, GeoReplicasTrainAloneAndAgreeAtTheBarrier) {
  const Servers servers(OnePhaseJob(), WithSgd({"train.mode=geo", "train.workers=4",
                                                "train.push_every=8", "cluster.servers=2"}));
  StepSynchronizer a(servers, 0);
  StepSynchronizer b(servers, 1);
  a.Take(3);
  b.Take(1);
  ExpectClose(a.Look(), {0, -0.375, -0.375});
  ExpectClose(b.Look(), {0, -0.125, -0.125});
  ASSERT_OK(a.worker->Flush());
  ASSERT_OK(b.worker->Flush());
  // Counts add up whole, and differences are divided by the root of 4.
  ExpectClose(a.Look(), {4, -0.25, -0.25});
  EXPECT_EQ(b.Look(), a.Look());
}

TEST(Servers, AGeoWorkerStartsFromAShareOfTheOthersOptimizerStates) {
  const std::string adagrad = "optimizer={plugin='rowwise_adagrad', learning_rate=1, epsilon=1}";
  const Servers servers(OnePhaseJob(), {"train.mode=geo", "train.workers=4", "cluster.servers=2",
                                        "tables.ids." + adagrad, "phases.0." + adagrad});
  StepSynchronizer a(servers, 0);
  a.Take(2);
  ASSERT_OK(a.worker->Flush());
  StepSynchronizer b(servers, 1);
  const std::vector<float> before = b.Look();
  b.Take(1);
  // Under the root are epsilon, a quarter of the other's two squares, and its own square.
  const double step = 1 / std::sqrt(1 + 0.5 + 1);
  ExpectClose(b.Look(), {2, before[1] - step, before[2] - step});
}

TEST(Servers, CarryMessagesOfAnySizeBetweenTrainers) {
  const Servers servers(OnePhaseJob(), {"cluster.trainers=3", "cluster.servers=2"});
  const auto message = [](uint64_t round, size_t from, size_t to) {
    Random random(round, from, to);
    const std::vector<size_t> sizes = {0, 1, 1000, kMaxBodyBytes, 2 * kMaxBodyBytes + 1};
    return std::string(sizes[random.Below(round < 4 ? 5 : 3)],
                       static_cast<char>(random.Below(256)));
  };
  servers.AsTrainers([&](Group& group) {
    for (uint64_t round = 0; round < 200; ++round) {
      Group::Messages sent;
      for (size_t to = 0; to < 3; ++to) sent.push_back(message(round, group.rank(), to));
      const Group::Messages received = Must(group.Exchange(sent, nullptr));
      for (size_t from = 0; from < 3; ++from) {
        EXPECT_TRUE(received[from] == message(round, from, group.rank()));
      }
    }
  });
}

// Each pass's end, and its rows' users in their order.
struct Shuffled {
  std::vector<DataPosition> ends;
  std::vector<std::vector<std::string>> users;
};

Shuffled ReadAll(Servers& servers, const std::vector<DataFile>& inputs, Group& group) {
  PassReader reader({servers.files}, servers.job, inputs, {.epochs = 2});
  PassFeed feed(reader, servers.job, group);
  Shuffled shuffled;
  for (uint64_t number = 1;; ++number) {
    feed.Start({*servers.job.train.pass_rows, 40'000}, Pass::Shuffling{1, number});
    const Pass& pass = *Must(feed.Wait());
    if (pass.total() == 0) return shuffled;
    shuffled.ends.push_back(pass.end());
    std::vector<std::string>& users = shuffled.users.emplace_back();
    for (size_t i = 0; i < pass.size(); ++i) {
      users.emplace_back(pass.At(i).rows.Text(pass.At(i).row, 0));
    }
  }
}

TEST(Servers, TrainersShareOutAnyFilesAsALoneOneWouldReadThem) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    Random random(seed);
    const size_t trainers = 2 + random.Below(4);
    const bool by_user = seed % 3 == 0;
    Servers servers(OnePhaseJob(), {fmt::format("cluster.trainers={}", trainers),
                                    "train.batch_size=5", "data.max_bad_rows=99",
                                    fmt::format("train.pass_rows={}", 20 + random.Below(900)),
                                    by_user ? "train.shuffle_by=user" : "metrics.user=user"});
    std::vector<DataFile> inputs(1 + random.Below(7));
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i].path = fmt::format("/part{}", i);
      const size_t rows = std::vector<size_t>{1, 7, 1500, 0}[random.Below(i == 0 ? 3 : 4)];
      Write(inputs[i].path, ClickLog(rows, seed + i) + (random.Below(3) == 0 ? "a bad row\n" : ""),
            servers.files);
    }
    GroupOfOne alone;
    const Shuffled whole = ReadAll(servers, inputs, alone);
    std::vector<Shuffled> shares(trainers);
    servers.AsTrainers(
        [&](Group& group) { shares[group.rank()] = ReadAll(servers, inputs, group); });
    for (size_t rank = 0; rank < trainers; ++rank) {
      ASSERT_EQ(shares[rank].ends.size(), whole.ends.size());
      for (size_t pass = 0; pass < whole.ends.size(); ++pass) {
        std::vector<std::string> expected;
        for (size_t i = 0; i < whole.users[pass].size(); ++i) {
          const std::string& user = whole.users[pass][i];
          if ((by_user ? Hash(user) : i / 10) % trainers == rank) expected.push_back(user);
        }
        ASSERT_EQ(shares[rank].users[pass], expected) << "seed " << seed;
        const auto place = [pass](const Shuffled& shuffled) {
          const DataPosition& end = shuffled.ends[pass];
          return std::tuple(end.epoch, end.file, end.mark.line.number, end.mark.line.hash,
                            end.bad_rows);
        };
        ASSERT_EQ(place(shares[rank]), place(whole));
      }
    }
  }
}

TEST(Servers, JoinLeavesTheTablesBitIdentical) {
  for (const char* mode : {"train.mode=sync", "train.mode=async", "train.mode=geo"}) {
    Servers servers(TwoPhaseJob(), {mode, "cluster.servers=2"});
    Write("/train.csv", ClickLog(900, 1), servers.files);
    PassReader reader({servers.files}, servers.job, {{"/train.csv"}});
    const auto backend = NewServerBackend(servers.cluster, servers.job, 0);
    WorkerPool worker_pool = Must(WorkerPool::Connect(*backend, servers.job, {}));
    Pass pass(servers.job);
    const auto run = [&](PhaseRun::Kind kind, size_t phase) {
      WorkerPool::Progress progress = worker_pool.NewProgress();
      return worker_pool.Run({kind, phase, pass}, &progress);
    };
    for (int round = 0; round < 3; ++round) {
      ASSERT_OK(reader.Read({300}, &pass));
      const Tree tables = servers.Saved("table-");
      const Tree join = servers.Saved("net-join");
      const Tree update = servers.Saved("net-update");
      ASSERT_OK(run(PhaseRun::Kind::kEvaluate, 1));
      ASSERT_OK(run(PhaseRun::Kind::kTrain, 0));
      EXPECT_TRUE(servers.Saved("table-") == tables);
      EXPECT_TRUE(servers.Saved("net-update") == update);
      EXPECT_FALSE(servers.Saved("net-join") == join);
      ASSERT_OK(run(PhaseRun::Kind::kTrain, 1));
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
    const auto worker = Must(ConnectWorker(servers.cluster, job, 0));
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
    const auto worker = Must(ConnectWorker(servers.cluster, servers.job, 0));
    Step step(servers.job);
    step.batch = Must(ParseRows(servers.job, ClickLog(1, 1)));
    step.NumberKeys(servers.job);
    step.MergeInputs(servers.job, servers.job.phases[0]);
    step.tables[0].gradients.resize(step.tables[0].keys().size() * 5);
    DenseValues dense = servers.shapes[0].Zeros();
    // Only the optimizer's sum of squares overflows.
    (part.starts_with("table") ? step.tables[0].gradients[0] : dense.weights[0]) = 1e30;
    ASSERT_OK(worker->Push(0, step, dense));
    EXPECT_THAT(servers.Save("saved.tmp").message(),
                HasSubstr("cannot save " + part + ": training diverged"));
  }
}

TEST(Servers, NeverWriteIntoAFinishedCheckpoint) {
  Servers servers(OnePhaseJob());
  ASSERT_OK(MakeDirectories(servers.files, "/checkpoints/pass-00000001"));
  EXPECT_FALSE(servers.Save("pass-00000001").ok());
  EXPECT_TRUE(ReadTree("/checkpoints/pass-00000001", servers.files).empty());
}

TEST(Servers, ASyncStepFailsWhenAWorkerLeaves) {
  Servers servers(OnePhaseJob());
  const auto staying = Must(ConnectWorker(servers.cluster, servers.job, 0));
  auto leaving = Must(ConnectWorker(servers.cluster, servers.job, 1));
  EXPECT_THAT(ConnectWorker(servers.cluster, servers.job, 1).status().message(),
              HasSubstr("worker 1 has joined already"));
  const std::jthread leave([&leaving] { leaving.reset(); });
  EXPECT_THAT(staying->Push(0, Step(servers.job), {}).message(), HasSubstr("worker 1 has left"));
}

TEST(Servers, ALostServerIsNamedAndNothingHangs) {
  Servers servers(OnePhaseJob());
  const auto worker = Must(ConnectWorker(servers.cluster, servers.job, 0));
  const Address address = servers.cluster.servers[0];
  servers.hosted.clear();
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
        link(dialer->Dial(servers.cluster.servers[0], Lane::kData, this)) {}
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
  EXPECT_THAT(client.Call(request), HasSubstr("has been reset since this generation began"));
  request.set_generation(1);
  request.set_sequence(2);
  EXPECT_EQ(client.Call(request), "");
  EXPECT_EQ(client.Call(request), "request 2 came after request 2");
}

TEST(Servers, RefuseTheResetOfAnEarlierGeneration) {
  Servers servers(OnePhaseJob(), WithSgd({"train.mode=async", "train.workers=1"}));
  const Cluster earlier = servers.cluster;
  ++servers.cluster.generation;
  Must(Must(ConnectAdmin(servers.cluster)).Reset(servers.job));
  StepSynchronizer stepper(servers, 0);
  stepper.Take(1);
  ASSERT_OK(stepper.worker->Flush());

  const Status late = Must(ConnectAdmin(earlier)).Reset(servers.job).status();
  EXPECT_EQ(late.code(), Status::Code::kUnavailable);
  EXPECT_EQ(late.message(), "a later generation has begun");
  ExpectClose(stepper.Look(), {1, -0.125, -0.125});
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
      const uint64_t op = sequence % 4 != 0 ? random.Below(Request::POST)
                                            : Request::PULL_ROW_STATES + random.Below(4);
      request.set_op(static_cast<Request::Op>(op));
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
