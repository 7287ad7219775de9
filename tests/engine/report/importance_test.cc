// Samples of rows, and psctl eval --importance.
#include <nlohmann/json.hpp>
#include <set>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/metrics/metrics.h"
#include "engine/metrics/moments.h"
#include "engine/report/row_sample.h"
#include "tests/support/command_line.h"
#include "tests/support/memory_file_system.h"

namespace psctl::test {
namespace {

using CellGrid = std::vector<Words>;

std::string GridAsCsv(const Words& header, const CellGrid& rows) {
  std::string text = Join(header, ",") + "\n";
  for (const Words& row : rows) text += Join(row, ",") + "\n";
  return text;
}

TEST(RowSamples, AShuffleGivesExactlyTheRowsOfAFileThatWasShuffledSo) {
  Job job = Must(ParseJob(R"(
    data = {label = "y", row_id = "n"}
    features = [
      {columns = "price", kind = "dense", bins = 4},
      {columns = "pair", kind = "dense", width = 2, separator = "|", transform = "none"},
      {columns = "item", kind = "sparse"},
      {columns = "tags", kind = "sparse", separator = "|", weight_separator = ":"},
      {columns = "price", kind = "sparse", buckets = "log"},
      {columns = ["tags", "city", "price"], kind = "cross"},
      {columns = ["item", "city"], kind = "cross"},
      {columns = "when", kind = "time"},
      {columns = ["seen", "shops"], kind = "sequence", separator = "|", target = ["item", ""]},
    ]
    phases = [{}])"));
  NumberFit& fit = job.dense[0].fits.emplace_back();
  fit.knots = {0, 100};
  fit.values = {-1, 1};
  fit.boundaries = {25, 50, 75};

  const Words header = {"n", "y", "price", "pair", "item", "tags", "city", "when", "seen", "shops"};
  Random random(1);
  const auto list = [&random](size_t length, const char* suffix) {
    Words ids;
    while (ids.size() < length) ids.push_back(fmt::format("i{}{}", random.Below(9), suffix));
    return Join(ids, "|");
  };
  const auto number = [&random](uint64_t limit) { return std::to_string(random.Below(limit)); };
  CellGrid grid;
  for (size_t n = 0; n < 200; ++n) {
    const size_t history = random.Below(4);
    grid.push_back({std::to_string(n), number(2), n % 7 == 0 ? "" : number(100),
                    number(5) + "|" + number(5), list(random.Below(2), ""),
                    list(random.Below(3), n % 2 == 0 ? ":0.5" : ":3"), list(1, ""),
                    "17000" + number(9) + "0000", list(history, ""), list(history, "")});
  }
  MemoryFileSystem files;
  Write("/rows.csv", GridAsCsv(header, grid), files);
  const RowSample sample = Must(RowSample::Draw({files}, job, {{{"/rows.csv"}}}, 150, 1));
  ASSERT_EQ(sample.columns(),
            (Words{"price", "pair", "item", "tags", "city", "when", "seen+shops"}));
  CellGrid drawn;
  for (size_t row = 0; row < sample.size(); ++row) {
    drawn.push_back(grid.at(std::stoul(std::string(sample.rows().Text(row, 0)))));
  }
  const std::vector<uint32_t> donors = Pass::Shuffling{5, 1}.Order(drawn.size());
  for (size_t column = 0; column < sample.columns().size(); ++column) {
    SCOPED_TRACE(sample.columns()[column]);
    CellGrid shuffled = drawn;
    for (const std::string_view name : Split(sample.columns()[column], '+')) {
      const size_t at = std::find(header.begin(), header.end(), name) - header.begin();
      for (size_t row = 0; row < drawn.size(); ++row) shuffled[row][at] = drawn[donors[row]][at];
    }
    const Rows expected = Must(ParseRows(job, GridAsCsv(header, shuffled)));
    Rows batch(job);
    sample.Gather(0, sample.size(), {{column, donors}}, &batch);
    EXPECT_EQ(batch.count, 150U);
    EXPECT_EQ(batch.targets, expected.targets);
    EXPECT_EQ(batch.dense, expected.dense);
    EXPECT_EQ(batch.keys, expected.keys);
    EXPECT_EQ(batch.offsets, expected.offsets);
    EXPECT_EQ(batch.key_weights, expected.key_weights);
  }
}

TEST(RowSamples, AreEvenSeededAndBounded) {
  const Job job = Must(ParseJob(R"(
    data = {label = "y"}
    features = [{columns = "n", kind = "dense", transform = "none"}]
    phases = [{}])"));
  MemoryFileSystem files;
  RowSample::Source source;
  for (size_t file = 0; file < 4; ++file) {
    std::string text = "y,n\n";
    for (size_t row = 0; row < 1000; ++row) text += fmt::format("1,{}\n", 1000 * file + row);
    source.files.push_back({fmt::format("/{}.csv", file)});
    Write(source.files.back().path, text, files);
  }
  const auto draw = [&](size_t rows, uint64_t seed) {
    return Must(RowSample::Draw({files}, job, source, rows, seed));
  };
  const RowSample sample = draw(400, 1);
  const std::vector<double>& numbers = sample.rows().numbers;
  EXPECT_EQ(std::set(numbers.begin(), numbers.end()).size(), 400U);
  EXPECT_EQ(sample.rows_read(), 4000U);
  EXPECT_TRUE(sample.read_all());
  std::vector<int> by_half_file(8);
  for (const double n : numbers) ++by_half_file[static_cast<size_t>(n / 500)];
  for (const int count : by_half_file) EXPECT_NEAR(count, 50, 22);
  EXPECT_EQ(draw(400, 1).rows().numbers, numbers);
  EXPECT_NE(draw(400, 2).rows().numbers, numbers);
  EXPECT_EQ(draw(100, 1).rows().numbers, std::vector(numbers.begin(), numbers.begin() + 100));

  source.wanted = [](size_t /*file*/, uint64_t row) { return row % 2 == 1; };
  EXPECT_EQ(draw(5000, 1).size(), 2000U);
  source.rows_to_read = 200;
  const RowSample bounded = draw(100, 1);
  EXPECT_EQ(bounded.size(), 100U);
  EXPECT_EQ(bounded.rows_read(), 200U);
  EXPECT_FALSE(bounded.read_all());
  for (const double n : bounded.rows().numbers) {
    EXPECT_TRUE(std::fmod(n, 1000) < 100 && std::fmod(n, 2) == 1) << n;
  }
}

// The label depends much on `strong`, a little on `weak`, on `left` and `right` only together, and
// not at all on `useless`. The amount depends only on `weak`.
class PlantedColumns : public CommandLineTest {
 protected:
  static CellGrid Draw(size_t rows, uint64_t seed) {
    Random random(seed);
    CellGrid grid;
    while (grid.size() < rows) {
      const auto [strong, left, right] =
          std::array{random.Below(2), random.Below(2), random.Below(2)};
      const double weak = random.Uniform();
      const double logit = (strong == 1 ? 2 : -2) + (left == right ? 1 : -1) + 1.5 * (weak - 0.5);
      grid.push_back({random.Uniform() < Sigmoid(logit) ? "1" : "0",
                      std::to_string(10 * weak + random.Uniform()), std::to_string(strong),
                      std::to_string(left), std::to_string(right), std::to_string(weak),
                      std::to_string(random.Below(10))});
    }
    return grid;
  }

  void SetUp() override {
    Write(dir_ / "job.toml", R"(
      data = {train = "train.csv"}
      heads = [{label = "y"}, {label = "amount", task = "regression"}]
      features = [{columns = ["useless", "strong"], kind = "sparse"},
                  {columns = ["left", "right"], kind = "cross"},
                  {columns = "weak", kind = "dense", bins = 8}]
      phases = [{model.hidden = [16]}]
      train = {mode = "sync", batch_size = 32, epochs = 2})");
    Write(dir_ / "train.csv", GridAsCsv(header_, Draw(10'000, 1)));
    Write(dir_ / "test.csv", GridAsCsv(header_, test_rows_));
    Train("run");
  }

  nlohmann::json Evaluate(const Words& arguments, size_t head = 0) {
    const std::string text = Succeed(Words{"eval", "run", "--json"} + arguments);
    return nlohmann::json::parse(Lines(text).at(head));
  }

  const Words header_ = {"y", "amount", "strong", "left", "right", "weak", "useless"};
  const CellGrid test_rows_ = Draw(4000, 2);
};

TEST_F(PlantedColumns, RankAsPlantedAndMatchAShuffleOfTheFile) {
  const nlohmann::json line = Evaluate({"test.csv", "--importance"});
  const nlohmann::json& columns = line["importance"];
  ASSERT_EQ(columns.size(), 5U);
  EXPECT_EQ(line["importance_rows"], 4000);
  EXPECT_EQ(columns[0]["column"], "strong");
  EXPECT_EQ(columns[3]["column"], "weak");
  EXPECT_GT(columns[3]["loss_increase"], 3 * columns[3]["standard_error"].get<double>());
  EXPECT_EQ(columns[4]["column"], "useless");
  EXPECT_NEAR(columns[4]["loss_increase"], 0, 0.002);

  constexpr int kTimes = 4;
  for (const nlohmann::json& column : columns) {
    const size_t at =
        std::find(header_.begin(), header_.end(), column["column"].get<std::string>()) -
        header_.begin();
    double increase = 0;
    double drop = 0;
    for (uint64_t seed = 100; seed < 100 + kTimes; ++seed) {
      CellGrid rows = test_rows_;
      Random random(seed);
      for (size_t i = rows.size(); i > 1; --i) {
        std::swap(rows[i - 1][at], rows[random.Below(i)][at]);
      }
      Write(dir_ / "shuffled.csv", GridAsCsv(header_, rows));
      const nlohmann::json after = Evaluate({"shuffled.csv"});
      increase += (after["logloss"].get<double>() - line["logloss"].get<double>()) / kTimes;
      drop += (line["auc"].get<double>() - after["auc"].get<double>()) / kTimes;
    }
    const double error = column["standard_error"];
    EXPECT_NEAR(column["loss_increase"], increase, 3 * error) << column;
    EXPECT_NEAR(column["auc_drop"], drop, 0.001 + 0.1 * drop) << column;
    EXPECT_LT(error, 0.002 + 0.05 * increase) << column;
  }

  // Shuffling a term of variance 100 / 12 adds twice that to the squared error.
  const nlohmann::json amount = Evaluate({"test.csv", "--importance"}, 1)["importance"];
  EXPECT_EQ(amount[0]["column"], "weak");
  EXPECT_NEAR(amount[0]["loss_increase"], 200.0 / 12, 1.5);
  EXPECT_NEAR(amount[1]["loss_increase"], 0, 0.05);
  EXPECT_FALSE(amount[0].contains("auc_drop"));
}

TEST_F(PlantedColumns, AreRepeatableAndTheirErrorIsTheSpreadBetweenSamples) {
  const Words command = {"eval", "run", "test.csv", "--importance", "--rows", "300"};
  const std::string text = Succeed(command);
  EXPECT_THAT(text, ::testing::ContainsRegex("each column in 300 rows:\n    strong   logloss "
                                             "\\+0\\.[0-9]+  error 0\\.[0-9]+  auc -0\\.[0-9]+\n"));
  EXPECT_EQ(Succeed(command), text);

  Moments increases;
  Moments errors;
  for (int seed = 0; seed < 25; ++seed) {
    const nlohmann::json first = Evaluate({"test.csv", "--importance", "--rows", "300", "--seed",
                                           std::to_string(seed)})["importance"][0];
    increases.Add(first["loss_increase"]);
    errors.Add(first["standard_error"]);
  }
  EXPECT_NEAR(std::sqrt(increases.variance()) / errors.mean, 1, 0.4);

  ExpectFailure({"eval", "run", "-", "--importance"}, 2, {"--importance", "only once"});
  ExpectFailure({"eval", "run", "test.csv", "--rows", "5"}, 2, {"only to --importance"});
}

}  // namespace
}  // namespace psctl::test
