// Parquet and JSON Lines, held to CSV and to requests.
#include <filesystem>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "tests/support/pyarrow.h"
#include "tests/support/ranks.h"

namespace psctl::test {
namespace {

constexpr const char* kTypedJob = R"(
data = { label = "y", train = "rows.parquet" }
features = [
  { columns = ["flag", "user", "gappy", "word", "small", "seen", "day", "history", "tags", "geo.city", "cart.id"], kind = "sparse" },
  { columns = ["price", "small", "cents", "seen"], kind = "dense" },
  { columns = "vector", kind = "dense", width = 2 },
  { columns = ["seen", "day"], kind = "time" },
]
phases = [{ model = { type = "deepfm" } }]
train = { mode = "sync", workers = 2, batch_size = 16, pass_rows = 130 }
)";

class TableFormats : public RankTest {
 protected:
  void SetUp() override {
    if (!HasPyarrow()) GTEST_SKIP() << "this test needs the pyarrow that setup.sh fetches";
    Write(dir_ / "job.toml", kTypedJob);
  }

  void WriteTables(int seed, int rows) {
    std::filesystem::remove_all(dir_ / "hive");
    SucceedInShell(fmt::format("{} '{}/tests/crosscheck/write_tables.py' {} {}", Pyarrow(),
                               PSCTL_SOURCE_DIR, seed, rows));
  }

  void Python(const std::string& program) {
    SucceedInShell(Pyarrow() + " - <<'END'\nimport pyarrow as pa, pyarrow.parquet as pq\n" +
                   program + "\nEND");
  }
};

TEST_F(TableFormats, TheSameRowsGiveTheSameModelAndScores) {
  for (int seed = 1; seed <= 3; ++seed) {
    WriteTables(seed, 600);
    const std::string run = fmt::format("run{}", seed);
    Train(run, {"data.train=rows.csv"});
    const Tree model = ExportedFiles(run);
    const std::vector<double> scores = Predict(run, "rows.csv");
    for (const std::string file : {"rows.parquet", "rows.jsonl", "hive"}) {
      Train(run + file, {"data.train=" + file});
      EXPECT_TRUE(ExportedFiles(run + file) == model) << file;
      EXPECT_EQ(Predict(run, file), scores) << file;
    }
    ExpectClose(
        ModelServer(dir_.path(), run).Post("/predict", Read(dir_ / "request.json")).Scores(),
        scores, 0, 1e-6);
  }
}

// The pages end inside batches, and "user" outgrows its dictionary.
TEST_F(TableFormats, EveryEncodingOfPlainColumnsGivesTheSameModel) {
  Write(dir_ / "job.toml", R"(
data = { label = "y", train = "rows.csv" }
features = [{ columns = ["user", "site", "count", "big", "none"], kind = "sparse" },
            { columns = ["count", "price", "half"], kind = "dense" }]
phases = [{}]
train = { mode = "sync", workers = 1, pass_rows = 1500 })");
  Python(R"(
import random, pyarrow.csv
random.seed(1)
def column(make, type):
    return pa.array([None if random.random() < 0.2 else make() for _ in range(5000)], type)
table = pa.table({
    'y': pa.array([random.randrange(2) for _ in range(5000)], pa.int8()),
    'user': column(lambda: 'ü' * random.randrange(3) + str(random.randrange(3000)), pa.string()),
    'site': column(lambda: random.choice(['a', 'b ', 'True', '2.0', '']), pa.string()),
    'count': column(lambda: random.randrange(2**32) >> random.randrange(32), pa.uint32()),
    'big': column(lambda: 2**64 - random.randrange(1, 9), pa.uint64()),
    'none': column(lambda: None, pa.string()),
    'price': column(random.random, pa.float64()),
    'half': column(lambda: random.randrange(-9, 9) / 10, pa.float32()),
})
pyarrow.csv.write_csv(table, 'rows.csv')
small = dict(data_page_size=700, write_batch_size=50, row_group_size=2100)
pq.write_table(table, 'dictionary.parquet', dictionary_pagesize_limit=4000, **small)
pq.write_table(table, 'plain.parquet', use_dictionary=False, data_page_version='2.0', **small)
pq.write_table(table, 'delta.parquet', use_dictionary=False, **small, column_encoding={
    'user': 'DELTA_BYTE_ARRAY', 'site': 'DELTA_LENGTH_BYTE_ARRAY', 'count': 'DELTA_BINARY_PACKED',
    'price': 'BYTE_STREAM_SPLIT'}))");
  Train("run");
  const Tree model = ExportedFiles("run");
  for (const std::string name : {"dictionary", "plain", "delta"}) {
    Train(name, {"data.train=" + name + ".parquet"});
    EXPECT_TRUE(ExportedFiles(name) == model) << name;
  }
}

TEST_F(TableFormats, ParquetResumesAndIsDividedByRowGroup) {
  WriteTables(1, 700);
  for (const std::string file : {"rows.parquet", "hive"}) {
    const Settings job = {"data.train=" + file, "train.epochs=2", "data.validation=0.2",
                          "train.pass_rows=110"};
    Train("whole" + file, job);
    const std::string run = "broken" + file;
    Train(run, job + Settings{"train.max_passes=1"});
    TrainOn({2, 2, run, job + Settings{"train.workers=1", "train.max_passes=3"}});
    Train(run, job + Settings{"train.max_passes=4"});
    TrainOn({0, 2, run, job + Settings{"train.workers=1"}});
    EXPECT_TRUE(ExportedFiles(run) == ExportedFiles("whole" + file)) << file;
    EXPECT_EQ(Reports(run, "eval").back().Text("auc"),
              Reports("whole" + file, "eval").back().Text("auc"));
  }
  TrainOnRanks(3, "ranks");
  EXPECT_EQ(CountExamples("ranks", "train"), 700);

  Train("changed", {"train.max_passes=1"});
  WriteTables(2, 700);
  ExpectFailure(TrainCommand("changed"), 2, {"rows.parquet: row 130", "has changed"});
}

TEST_F(TableFormats, ParquetComesThroughPipesProgramsAndCompressionToo) {
  WriteTables(1, 100);
  Train("run");
  Train("command", {"data.command=['cat']"});
  EXPECT_TRUE(ExportedFiles("command") == ExportedFiles("run"));
  const std::string scores = Succeed({"predict", "run", "rows.parquet"});
  EXPECT_EQ(SucceedInShell("cat rows.parquet | psctl predict run -"), scores);
  EXPECT_EQ(SucceedInShell("gzip rows.parquet; psctl predict run rows.parquet.gz"), scores);
}

TEST_F(TableFormats, FoldersGiveColumnsToEveryTable) {
  Write(dir_ / "job.toml",
        "data = {label = 'y', train = 'logs', row_id = 'city'}\nphases = [{}]\n"
        "features = [{columns = ['ad', 'city'], kind = 'sparse'}]");
  Write(dir_ / "logs/y=1/city=New%20York/a.csv", "ad\n1\n");
  Write(dir_ / "logs/y=0/city=__HIVE_DEFAULT_PARTITION__/b.json", "{\"ad\": 2}\n");
  Write(dir_ / "logs/y=1/city=Rome/b.csv", "ad,city\n1,Oslo\n");
  Python("pq.write_table(pa.table({'ad': [3]}), 'logs/y=1/city=Rome/c.parquet')");
  Train("run");
  EXPECT_EQ(Reports("run", "train")[0].Number("actual_ctr"), 0.75);
  EXPECT_EQ(SucceedInShell("psctl predict run logs --ids | cut -d, -f1 | paste -sd/"),
            "city//New York/Oslo/Rome\n");
}

TEST_F(TableFormats, WhatCannotBeUsedIsNamed) {
  WriteTables(1, 20);
  ExpectFailure(TrainCommand("run", {"features.0.columns=unused"}), 1,
                {"rows.parquet: column \"unused\" has the type list<element: list<"});
  ExpectFailure(TrainCommand("run", {"features.0.columns=geo"}), 1,
                {"name its fields, such as \"geo.city\""});
  ExpectFailure(TrainCommand("run", {"features.0.columns=usr"}), 1,
                {"no column is named \"usr\"", "\"user\""});
  ExpectFailure(TrainCommand("run", {"features.1.columns=word"}), 1,
                {"rows.parquet: row ", "column \"word\""});
  Python(
      "pq.write_table(pa.table({'y': [1], 'user': pa.array([2.0**24], pa.float32())}), "
      "'f.parquet')");
  ExpectFailure(
      TrainCommand("run", {"data.train=f.parquet", "features=[{columns='user', kind='sparse'}]"}),
      1, {"f.parquet: row 1", "may have been rounded"});
  Write(dir_ / "bad.jsonl", "{\"y\": 1, \"user\": 2}\n{\"y\": 0,\n");
  ExpectFailure(TrainCommand("run", {"data.train=bad.jsonl"}), 1, {"bad.jsonl:2", "JSON"});
}

TEST_F(TableFormats, ADamagedParquetFileGivesItsRowsOrAMessage) {
  WriteTables(1, 200);
  Train("run");
  const std::string model = Export("run");
  const std::string whole = Read(dir_ / "rows.parquet");
  Random random(1);
  int refused = 0;
  for (int round = 0; round < 60; ++round) {
    std::string damaged = whole;
    if (round % 4 == 0) damaged.resize(round == 0 ? 0 : random.Below(whole.size()));
    for (int i = 0; round % 4 > 0 && i < 3; ++i) damaged[random.Below(whole.size())] ^= 0x55;
    Write(dir_ / "damaged.parquet", damaged);
    const Outcome outcome = Run({"predict", model, "damaged.parquet"});
    if (outcome.status == 0 && round % 4 > 0) continue;
    ++refused;
    ASSERT_EQ(outcome.status, 1) << outcome.err;
    EXPECT_THAT(outcome.err, ::testing::StartsWith("psctl: damaged.parquet: "));
  }
  EXPECT_GT(refused, 30);
}

TEST_F(TableFormats, APageThatClaimsGigabytesIsRefused) {
  ExpectFailure({"init", PSCTL_SOURCE_DIR "/tests/cases/huge-page.parquet", "--label", "label"}, 1,
                {"is damaged", "asks for 1.4 GiB"});
}

}  // namespace
}  // namespace psctl::test
