// `psctl embeddings`.
#include "engine/base/text.h"
#include "tests/support/command_line.h"

namespace psctl::test {
namespace {

class Embeddings : public CommandLineTest {
 protected:
  void TrainOnClicks(const Settings& settings = {}) {
    Prepare(OnePhaseJob(), 1000);
    Train("run", settings);
  }

  // Trains a model with the one feature "id". `ids` are CSV cells.
  void TrainOnIds(const Words& ids, const Settings& settings = {}) {
    std::string rows = "y,id\n";
    for (size_t i = 0; i < 200; ++i) rows += fmt::format("{},{}\n", i % 2, ids[i % ids.size()]);
    Write(dir_ / "train.csv", rows);
    Write(dir_ / "job.toml",
          "data = {label = 'y', train = 'train.csv'}\n"
          "features = [{columns = 'id', kind = 'sparse'}]\ntables.ids.dim = 1\n"
          "phases = [{name = 'train'}]\n");
    Train("run", settings);
  }

  Outcome Look(const std::string& ids, const std::string& feature, const Words& more = {}) {
    Write(dir_ / "ids.txt", ids);
    return Run(Words{"embeddings", "run", "--feature", feature, "ids.txt"} + more);
  }

  // The id and `known` of each row. REQUIRES: TrainOnIds made the model.
  Words IdsAndKnown(const std::string& ids, const Words& more = {}) {
    const Outcome outcome = Look(ids, "id", more);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    Words rows;
    for (const std::string_view line : Lines(outcome.out)) {
      rows.emplace_back(line.substr(0, line.rfind(',', line.rfind(',') - 1)));
    }
    if (!rows.empty()) rows.erase(rows.begin());
    return rows;
  }
};

TEST_F(Embeddings, AreTheRowsThatInspectShows) {
  TrainOnClicks(
      {"features.2={columns=['site', 'position'], kind='cross'}", "features.0.transform=auto"});
  const std::string model = Export("run");
  for (const auto& [feature, id] :
       {std::pair("ad", "ad1"), {"site*position", "site0*2"}, {"price.bin", "3"}}) {
    const Outcome outcome = Look(id, feature);
    ASSERT_EQ(outcome.err, "");
    const auto lines = Lines(outcome.out);
    ASSERT_EQ(lines.size(), 2U);
    EXPECT_EQ(lines[0], "id,known,weight,v0,v1,v2,v3");
    const auto cells = Split(lines[1], ',');
    ASSERT_EQ(cells.size(), 7U);
    EXPECT_EQ(cells[0], id);
    EXPECT_EQ(cells[1], "1");
    const Fields row = Inspect(model, fmt::format("{}={}", feature, id));
    EXPECT_EQ(std::stod(std::string(cells[2])), row.Number("row.weight"));
    for (size_t i = 0; i < 4; ++i) {
      EXPECT_EQ(std::stod(std::string(cells[3 + i])), row.Number(fmt::format("row.vector.{}", i)));
    }
  }
}

TEST_F(Embeddings, ComeFromEveryFormOfModelAndFromStandardInput) {
  TrainOnClicks({"publish.every_passes=1", "publish.gate=false"});
  const std::string expected = Look("ad1\nad2\nad999\n", "ad").out;
  ASSERT_EQ(Lines(expected).size(), 4U);
  for (const std::string& model :
       Words{Export("run"), "run/checkpoints/pass-00000002", "run/exports"}) {
    EXPECT_EQ(Succeed({"embeddings", model, "ids.txt", "--feature", "ad"}), expected) << model;
  }
  EXPECT_EQ(SucceedInShell("psctl embeddings run --feature ad < ids.txt"), expected);
  EXPECT_EQ(SucceedInShell("cat ids.txt | psctl embeddings run --feature ad -"), expected);
}

TEST_F(Embeddings, UnknownIdsAndBlankLinesKeepTheirRows) {
  TrainOnClicks();
  std::string ids;
  for (int i = 0; i < 300; ++i) ids += fmt::format("new{}\n\nad1\n", i);
  const Outcome outcome = Look(ids, "ad");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("does not know 600 of the 900 ids, such as \"new0\""));
  const auto lines = Lines(outcome.out);
  ASSERT_EQ(lines.size(), 901U);
  EXPECT_TRUE(lines[3].starts_with("ad1,1,"));
  for (size_t i = 0; i < 300; ++i) {
    EXPECT_EQ(lines[3 * i + 1], fmt::format("new{},0,0,0,0,0,0", i));
    EXPECT_EQ(lines[3 * i + 2], ",0,0,0,0,0,0");
    EXPECT_EQ(lines[3 * i + 3], lines[3]);
  }
  EXPECT_EQ(Look("", "ad").out, "id,known,weight,v0,v1,v2,v3\n");
}

TEST_F(Embeddings, ListsAreReadAsPeopleSaveThem) {
  TrainOnIds({"a", "caf\u00e9", "7"});
  const std::string plain = "a\ncaf\u00e9\n7\n";
  const Words expected = {"a,1", "caf\u00e9,1", "7,1"};
  for (const std::string& saved :
       Words{plain, "a\ncaf\u00e9\n7", "\ufeffa\r\ncaf\u00e9\r\n7\r\n\r\n", "a\rcaf\u00e9\r7\r",
             " a\t\ncaf\u00e9 \n7\n \n\n", "ID\n" + plain, "\"id\"\n\"a\"\n\"caf\u00e9\"\n7\n",
             Gzip(plain),
             std::string("\xff\xfe"
                         "a\0\n\0c\0a\0f\0\xe9\0\n\0"
                         "7\0",
                         18)}) {
    EXPECT_EQ(IdsAndKnown(saved), expected) << Printable(saved);
  }
  EXPECT_EQ(IdsAndKnown("a\ncaf\xe9\n7\n", {"--set", "data.encoding=latin1"}), expected);
  EXPECT_EQ(IdsAndKnown("7.0\n07\n"), (Words{"7.0,1", "07,0"}));
}

TEST_F(Embeddings, AnIdStaysText) {
  TrainOnIds({"id", "=1+1", "\"a,b\"", "\"5\"\" nail\"", "007"});
  EXPECT_EQ(IdsAndKnown("id\n=1+1\na,b\n\"a,b\"\n5\" nail\n\"5\"\" nail\"\n007\n"),
            (Words{"id,1", "'=1+1,1", "\"a,b\",1", "\"a,b\",1", "\"5\"\" nail\",1",
                   "\"5\"\" nail\",1", "007,1"}));
}

TEST_F(Embeddings, BadInputIsRefusedWithItsPlace) {
  TrainOnIds({"1", "2", "18446744073709551615"}, {"features.0.hash=false"});
  EXPECT_EQ(IdsAndKnown("id\n18446744073709551615\n3\n"), (Words{"18446744073709551615,1", "3,0"}));
  const Words command = {"embeddings", "run", "ids.txt", "--feature", "id"};
  Write(dir_ / "ids.txt", "1\nx\n");
  ExpectFailure(command, 1, {"ids.txt:2", "\"x\" is not a 64-bit whole number"});
  Write(dir_ / "ids.txt", "1\n2\n\xe9\n");
  ExpectFailure(command, 1, {"ids.txt:3", "data.encoding"});
  Write(dir_ / "ids.txt", "PAR1\x15\x04");
  ExpectFailure(command, 1, {"ids.txt", "Parquet"});
  ExpectFailure({"embeddings", "run", "ids.txt", "--feature", "idd"}, 2,
                {"--feature", "\"idd\"", "\"id\""});
  ExpectFailure({"embeddings", "run", "ids.txt"}, 2, {"--feature"});
  ExpectFailure({"embeddings", "run", "none.txt", "--feature", "id"}, 1, {"none.txt"});
}

}  // namespace
}  // namespace psctl::test
