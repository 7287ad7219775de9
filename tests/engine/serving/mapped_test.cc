// Models whose tables are mapped from disk, and long chains of deltas.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "engine/base/clock.h"
#include "engine/base/path.h"
#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/serving/model_follower.h"
#include "tests/support/memory_file_system.h"
#include "tests/support/quiet_logger.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

// Writes versions with made-up rows into exports/, for a job whose one feature has raw keys.
class MappedModels : public CommandLineTest {
 protected:
  using Table = std::map<uint64_t, std::vector<float>>;

  // Starts anew, with a net that has been trained for rows of that size.
  void Begin(size_t dim, Vectors vectors = Vectors::kFp32) {
    Write(dir_ / "job.toml", OnePhaseJob());
    Write(dir_ / "train.csv", "clicked,id\n0,1\n1,2\n");
    const std::string run = fmt::format("run{}", dim);
    Train(run, {"features=[{columns='id', kind='sparse', hash=false}]",
                fmt::format("tables.ids.dim={}", dim), "phases.train.model.hidden=[8]"});
    trained_ = Must(StoredModel::Open(Disk(), dir_ / Export(run)));
    trained_.manifest.set_vectors(static_cast<uint32_t>(vectors));
    std::filesystem::remove_all(dir_ / "exports");
    table_.clear();
    last_ = {};
  }

  std::vector<float> RandomRow() {
    std::vector<float> row(trained_.Codec(0).pulled_width());
    for (float& value : row) value = random_.Uniform();
    return row;
  }

  // Gives `changed` new rows, and removes `deleted`. Returns the version's path within dir_.
  std::string Publish(bool delta, const std::set<uint64_t>& changed,
                      const std::set<uint64_t>& deleted = {}, int servers = 1,
                      const std::string& folder = "exports") {
    const RowCodec codec = trained_.Codec(0);
    std::map<size_t, ShardRows> shards;
    if (!delta) table_.clear();
    for (const uint64_t key : changed) shards[ShardOf(key)].Add(key, table_[key] = RandomRow());
    for (const uint64_t key : deleted) {
      if (changed.contains(key) || table_.erase(key) == 0) continue;
      shards[ShardOf(key)].deleted.push_back(key);
    }

    proto::ModelManifest manifest = trained_.manifest;
    manifest.set_version(last_.version() + 1);
    manifest.set_delta(delta);
    manifest.set_parent(delta ? ModelId(last_) : 0);
    manifest.mutable_tables(0)->clear_parts();
    // Syncing thousands of files would be slow.
    MemoryFileSystem memory;
    for (int part = 0; part < servers; ++part) {
      auto writer = Must(ModelTableWriter::Create(memory, "/" + TableFileName("ids", part)));
      for (auto& [shard, rows] : shards) {
        if (static_cast<int>(shard) % servers != part) continue;
        rows.width = codec.pulled_width();
        EXPECT_TRUE(IsOk(codec.Encode(&rows)));
        EXPECT_TRUE(IsOk(writer.Add(shard, rows)));
      }
      *manifest.mutable_tables(0)->add_parts() = Must(writer.Finish());
    }
    EXPECT_TRUE(IsOk(WriteMessageFile(memory, "/MODEL", kModelManifestFile, manifest)));
    last_ = manifest;

    std::filesystem::create_directories(dir_ / "new");
    std::filesystem::create_directories(dir_ / folder);
    for (const std::string& name : Must(memory.List("/"))) {
      std::ofstream(dir_ / ("new/" + name)) << Read("/" + name, memory);
    }
    std::filesystem::copy(trained_.NetPath(), dir_ / "new");
    std::string path = folder + "/" + VersionName{manifest.version(), delta}.ToString();
    std::filesystem::rename(dir_ / "new", dir_ / path);
    return path;
  }

  static std::set<uint64_t> KeysBetween(uint64_t first, uint64_t end) {
    std::set<uint64_t> keys;
    while (first < end) keys.insert(first++);
    return keys;
  }

  // Writes probe.csv, and returns the same rows as a request.
  std::string Probe(const std::set<uint64_t>& keys) {
    std::string text = "id\n";
    for (const uint64_t key : keys) text += fmt::format("{}\n", key);
    Write(dir_ / "probe.csv", text);
    return RowsAsJson(text);
  }

  std::unique_ptr<Model> Open(const std::string& path, Placement::Map map) {
    return Must(Model::Load(Disk(), dir_ / path, {}, nullptr, {.map = map}));
  }

  // Changes a byte in place. The file's time changes too, however coarse the system's clock is.
  void FlipByte(const std::string& path, size_t offset) {
    const char byte = static_cast<char>(Read(dir_ / path).at(offset) ^ 0x10);
    const auto before = std::filesystem::last_write_time(dir_ / path);
    const int file = open((dir_ / path).c_str(), O_WRONLY);
    ASSERT_EQ(pwrite(file, &byte, 1, static_cast<off_t>(offset)), 1);
    close(file);
    std::filesystem::last_write_time(dir_ / path, before + std::chrono::seconds(1));
  }

  static void AwaitKeys(ModelServer& server, size_t keys) {
    const std::string line = fmt::format("psctl_serving_keys{{table=\"ids\"}} {}\n", keys);
    Await(server.process(), line,
          [&] { return server.Get("/metrics").body.find(line) != kNowhere; });
  }

  Random random_{1};
  StoredModel trained_;
  proto::ModelManifest last_;
  Table table_;
};

TEST_F(MappedModels, EqualLoadedOnesOverRandomChains) {
  // The keys are small, near the largest, or anything. Many are in two shards, so that with wide
  // rows those have several records.
  std::vector<uint64_t> pool = {0, UINT64_MAX};
  for (uint64_t i = 1; pool.size() < 3000; ++i) {
    for (const uint64_t key : {i, ~i, random_.Next()}) {
      if (ShardOf(key) < 2 || random_.Below(2000) == 0) pool.push_back(key);
    }
  }
  const auto choose = [&](size_t count) {
    std::set<uint64_t> keys;
    while (keys.size() < count) keys.insert(pool[random_.Below(pool.size())]);
    return keys;
  };
  for (const auto& [dim, vectors] : {std::pair(700, Vectors::kFp32),
                                     {2, Vectors::kFp32},
                                     {5, Vectors::kFp16},
                                     {3, Vectors::kInt8}}) {
    SCOPED_TRACE(dim);
    Begin(dim, vectors);
    const std::string base = Publish(false, choose(2000), {}, 3);
    const auto loaded = Open(base, Placement::Map::kNever);
    const auto mapped = Open(base, Placement::Map::kAlways);
    ASSERT_TRUE(mapped->is_mapped() && !loaded->is_mapped());
    std::vector<float> expected = RandomRow();
    std::vector<float> actual = RandomRow();
    for (int round = 0; round < 12; ++round) {
      for (const uint64_t key : pool) {
        ASSERT_EQ(Must(loaded->Find(0, key, expected.data())), table_.contains(key));
        ASSERT_EQ(Must(mapped->Find(0, key, actual.data())), table_.contains(key)) << key;
        ASSERT_TRUE(AsBytes(actual) == AsBytes(expected)) << key;
      }
      // A delta may come while the keys are being counted.
      const bool finishes = round % 3 != 1;
      for (size_t steps = finishes ? SIZE_MAX : 1; steps > 0 && mapped->CheckMore();) --steps;
      if (finishes) {
        ASSERT_EQ(mapped->CountKeys(0), table_.size());
      }
      const std::string path = Publish(true, choose(random_.Below(round == 5 ? 2000 : 300)),
                                       choose(random_.Below(400)), 1 + round % 4);
      const StoredModel delta = Must(StoredModel::Open(Disk(), dir_ / path));
      ASSERT_OK(loaded->Apply(Disk(), delta));
      ASSERT_OK(mapped->Apply(Disk(), delta));
    }
    Probe({pool.begin(), pool.end()});
    EXPECT_TRUE(Succeed({"predict", "exports", "probe.csv", "--map"}) ==
                Succeed({"predict", "exports", "probe.csv", "--no-map"}));
  }
}

TEST_F(MappedModels, EachCommandMapsWhatTheFirstReleaseWrote) {
  const std::string samples = PSCTL_SOURCE_DIR "/tests/samples/v1/";
  const std::string rows = samples + "train.csv";
  Write(dir_ / "ids", "site0\nsite1\nsite2\nnew\n");
  for (const char* name : {"model", "online/fp16", "online/int8", "online/run/exports"}) {
    const std::string model = samples + name;
    for (const Words& command : {Words{"predict", model, rows},
                                 {"eval", model, rows},
                                 {"embeddings", model, "ids", "--feature", "site"}}) {
      EXPECT_EQ(Succeed(command + Words{"--map"}), Succeed(command)) << name;
    }
  }
  ExpectFailure({"predict", samples + "run", rows, "--map"}, 2,
                {"cannot be mapped", "export-model"});
  ExpectFailure({"predict", samples + "model", rows, "--map", "--no-map"}, 2, {"not both"});
  ExpectFailure({"serve", "job.toml", "--index", "0", "--map"}, 2, {"--map: this needs --model"});
}

TEST_F(MappedModels, NoDamagedByteGivesAWrongRow) {
  Begin(700);
  std::set<uint64_t> keys;
  for (uint64_t key = 0; keys.size() < 900; ++key) {
    if (ShardOf(key) == 7) keys.insert(key);
  }
  const std::string base = Publish(false, keys);
  const std::string path = base + "/table-ids.0";

  // Each record's header, its first and last keys, and the end of its rows.
  std::vector<size_t> offsets;
  for (auto reader = Must(RecordReader::Open(Disk(), dir_ / path, kModelTableFile));
       !reader.done();) {
    const RecordReader::Place place = reader.place();
    const size_t count = place.bytes / (8 + 4 * RandomRow().size());
    for (size_t i = 0; i < kRecordHeaderBytes + 8; ++i) {
      offsets.push_back(place.offset - kRecordHeaderBytes + i);
    }
    offsets.insert(offsets.end(), {place.offset + 8 * count - 8, place.offset + place.bytes - 1});
    ASSERT_OK(reader.Skip());
  }
  ASSERT_EQ(offsets.size(), 3U * 26);

  std::vector<float> row = RandomRow();
  for (const size_t offset : offsets) {
    FlipByte(path, offset);
    auto model = Model::Load(Disk(), dir_ / base, {}, nullptr, {.map = Placement::Map::kAlways});
    for (auto each = table_.begin(); model.ok() && each != table_.end(); ++each) {
      // A failure verifies the record again each time, so most keys of a damaged one are left out.
      auto known = (*model)->Find(0, each->first, row.data());
      ASSERT_TRUE(!known.ok() || (*known && row == each->second)) << offset;
      for (int i = 0; !known.ok() && i < 20 && std::next(each) != table_.end(); ++i) ++each;
    }
    while (model.ok() && (*model)->CheckMore()) {
    }
    EXPECT_EQ((model.ok() ? (*model)->damage() : model.status()).code(), Status::Code::kCorruption)
        << offset;
    FlipByte(path, offset);
  }
  FlipByte(path, offsets.back());
  Probe({*keys.rbegin()});
  ExpectFailure({"predict", base, "probe.csv", "--map"}, 1,
                {"table-ids.0: damaged: wrong checksum"});
}

TEST_F(MappedModels, AServerFollowsVersionsThatArePrunedUnderIt) {
  Begin(4);
  const std::string body = Probe(KeysBetween(0, 400));
  Publish(false, KeysBetween(0, 300), {}, 2);
  const std::vector<double> first = Predict("exports", "probe.csv");
  ModelServer server(dir_.path(), "exports", {"--map"});
  EXPECT_EQ(server.Metric("psctl_serving_mapped"), 1);
  EXPECT_EQ(server.Post("/predict", body).Scores(), first);
  for (uint64_t number = 2; number <= 5; ++number) {
    Publish(number != 4, KeysBetween(50 * number, 50 * number + 99), KeysBetween(0, 60 * number),
            3);
    server.AwaitVersion(std::to_string(number));
    EXPECT_EQ(server.Post("/predict", body).Scores(), Predict("exports", "probe.csv"));
    AwaitKeys(server, table_.size());
  }
  EXPECT_EQ(server.Metric("psctl_serving_refused_updates_total"), 0);
  const std::vector<double> last = Predict("exports", "probe.csv");
  std::filesystem::remove_all(dir_ / "exports");
  EXPECT_EQ(server.Post("/predict", body).Scores(), last);
  EXPECT_EQ(server.Get("/readyz").status, 200);
}

TEST_F(MappedModels, AServerKeepsToSoundVersions) {
  Begin(4);
  const std::string body = Probe(KeysBetween(0, 300));
  const std::vector<double> first = Predict(Publish(false, KeysBetween(0, 300)), "probe.csv");
  ModelServer server(dir_.path(), "exports", {"--map"});
  for (const bool delta : {true, false}) {
    const std::string path = Publish(delta, KeysBetween(0, 300), {}, 1, "aside");
    FlipByte(path + "/table-ids.0", 40);
    std::filesystem::rename(dir_ / path, dir_ / ("exports/" + BaseName(path)));
    server.AwaitLog(BaseName(path) +
                    "/table-ids.0: damaged: wrong checksum for the record at "
                    "byte 16; still serving version 1");
    EXPECT_EQ(server.Post("/predict", body).Scores(), first);
  }

  // A new server passes over the damaged base too.
  ModelServer fresh(dir_.path(), "exports", {"--map"}, 8001);
  fresh.AwaitVersion("1");
  EXPECT_EQ(fresh.Post("/predict", body).Scores(), first);

  // A base that is damaged while it is served gives way to the older one.
  FlipByte("exports/00000003-base/table-ids.0", 40);
  server.AwaitVersion("3");
  FlipByte("exports/00000003-base/table-ids.0", 40);
  server.AwaitLog("not ready until it finds a sound model to replace version 3");
  server.AwaitVersion("1");
  EXPECT_EQ(server.Post("/predict", body).Scores(), first);
}

TEST_F(MappedModels, AServerOutlivesChangesToAFileThatItHasMapped) {
  Begin(4);
  const std::string body = Probe(KeysBetween(0, 3000));
  const std::string base = Publish(false, KeysBetween(0, 3000));
  const std::string path = base + "/table-ids.0";
  const std::string whole = Read(dir_ / path);
  const std::vector<double> scores = Predict(base, "probe.csv");
  ModelServer server(dir_.path(), base, {"--map"});
  const auto expect_failure_until_mended = [&](const char* cause) {
    Await(server.process(), "damage", [&] { return server.Get("/readyz").status == 503; });
    const Reply reply = server.Post("/predict", body);
    EXPECT_EQ(reply.status, 500);
    EXPECT_THAT(reply.body, HasSubstr(cause));
    Write(dir_ / path, whole);
    server.AwaitVersion("1");
    EXPECT_EQ(server.Post("/predict", body).Scores(), scores);
  };

  std::filesystem::resize_file(dir_ / path, 0);
  EXPECT_EQ(server.Post("/predict", body).status, 500);
  expect_failure_until_mended("table-ids.0: cannot read this mapped file: it has been cut short");
  FlipByte(path, whole.size() - 1);
  expect_failure_until_mended("table-ids.0: damaged: wrong checksum");
}

TEST_F(MappedModels, AreTheDefaultForWhatIsLargeForTheMemory) {
  Begin(4);
  Publish(false, KeysBetween(0, 1000));
  const uint64_t bytes = EstimateLoadedBytes(last_);
  const auto is_mapped = [&](Placement::Map map, uint64_t memory) {
    return Must(Model::Load(Disk(), dir_ / "exports", {}, nullptr, {map, memory}))->is_mapped();
  };
  EXPECT_FALSE(is_mapped(Placement::Map::kIfLarge, 3 * bytes));
  EXPECT_TRUE(is_mapped(Placement::Map::kIfLarge, bytes));
  EXPECT_FALSE(is_mapped(Placement::Map::kNever, bytes));

  // A follower changes to mapping when deltas make its model large.
  const SystemClock clock;
  QuietLogger logger;
  ModelFollower::Stats stats;
  Leases leases(Disk(), clock, "test");
  std::shared_ptr<const Model> served;
  ModelFollower follower(
      Disk(), clock, logger, {.path = dir_ / "exports", .placement = {.memory_bytes = 6 * bytes}},
      stats, leases, [&](std::shared_ptr<const Model> model) { served = std::move(model); });
  ASSERT_OK(follower.Start());
  std::vector<float> row = RandomRow();
  for (const uint64_t end : {1100, 2000, 2100}) {
    Publish(true, KeysBetween(table_.size(), end));
    follower.Poll();
    EXPECT_EQ(served->is_mapped(), end >= 2000);
    EXPECT_TRUE(Must(served->Find(0, end - 1, row.data())));
    EXPECT_EQ(row, table_[end - 1]);
  }
  EXPECT_EQ(stats.whole_models, 2U);
}

TEST_F(MappedModels, ACheckpointThatCannotFitIsRefused) {
  Prepare(OnePhaseJob(), 2000);
  Train("run");
  const auto load = [&](uint64_t memory) {
    return Model::Load(Disk(), dir_ / "run", {}, &Plugins(), {.memory_bytes = memory}).status();
  };
  EXPECT_THAT(load(5000).message(), HasSubstr("a checkpoint cannot be mapped"));
  ASSERT_OK(load(1 << 20));
}

TEST_F(MappedModels, StopShortOfTheLimitOnMappings) {
  Begin(4);
  Publish(false, KeysBetween(0, 100), {}, 4);
  Publish(true, KeysBetween(0, 100), {}, 4);
  MemoryFileSystem files;
  for (const auto& [name, bytes] : ReadTree(dir_ / "exports")) {
    Write("/exports/" + name, bytes, files);
  }
  const auto load = [&](const char* limit) {
    Write("/proc/sys/vm/max_map_count", limit, files);
    return Model::Load(files, "/exports", {}, nullptr, {.map = Placement::Map::kAlways}).status();
  };
  EXPECT_THAT(load("8\n").message(), HasSubstr("raise vm.max_map_count"));
  ASSERT_OK(load("16\n"));
}

TEST_F(MappedModels, ALongChainFromManyServersNeedsFewDescriptors) {
  Begin(4);
  const std::string body = Probe(KeysBetween(0, 2000));
  Publish(false, KeysBetween(0, 500), {}, 4);
  for (uint64_t i = 0; i < 150; ++i) {
    // The last has files that are longer than a reader's buffers.
    Publish(true, KeysBetween(10 * i, 10 * i + (i == 149 ? 20'000 : 30)),
            KeysBetween(3 * i, 3 * i + 2), 4);
  }
  SucceedInShell(R"(ulimit -n 64
psctl export-model exports --to folded
psctl inspect exports --json > inspected
psctl predict folded probe.csv > scores
psctl predict exports probe.csv --map | cmp - scores
psctl predict exports probe.csv --no-map | cmp - scores)");
  EXPECT_EQ(Fields(Read(dir_ / "inspected")).Number("tables.ids.keys"), table_.size());

  const Address address = {OwnHost(), 8000};
  const std::string serve =
      "ulimit -n 64; exec " PSCTL_BUILD_DIR "/psctl serve --model exports --listen ";
  for (const char* flag : {" --map", " --no-map"}) {
    Process server(dir_.path(), {"-c", serve + address.ToString() + flag}, {.program = "bash"});
    Await(server, "start", [&] { return server.Peek().err.find("listening on") != kNowhere; });
    EXPECT_EQ(HttpClient(address).Ask(HttpClient::Request("POST", "/predict", body)).Scores(),
              Predict("folded", "probe.csv"));
  }
}

}  // namespace
}  // namespace psctl::test
