// POST /rank, held to what /predict gives for the whole rows.
#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>

#include "engine/base/path.h"
#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/blocks/block.h"
#include "tests/support/click_log.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

using RankJson = nlohmann::ordered_json;

// The manual promises this.
constexpr double kRankTolerance = 1e-5;

constexpr const char* kPurchaseJob = R"(
data = { label = "bought", train = "train.csv" }
features = [
  { columns = ["item", "kind"], kind = "sparse" },
  { columns = ["items", "kinds"], kind = "sequence", separator = "|", target = ["item", "kind"], max_length = 5000 },
  { columns = "searches", kind = "sequence", separator = "|", target = "", order = "newest_first", max_length = 3 },
  { columns = "tags", kind = "sparse", separator = "|" },
  { columns = "age", kind = "dense" },
  { columns = ["tags", "kind", "searches"], kind = "cross" },
]
phases = [{ name = "train", model = { type = "din" } }]
train = { batch_size = 32, epochs = 10 }
)";

// With parallel lists that have gaps, and of which one may be empty.
std::string PurchaseLog(size_t rows, uint64_t seed, size_t length) {
  Random random(seed);
  const auto list = [&](const char* prefix, size_t count) {
    Words ids;
    while (ids.size() < count) {
      ids.push_back(random.Below(8) == 0 ? "" : fmt::format("{}{}", prefix, random.Below(20)));
    }
    return count == 1 && ids[0].empty() ? prefix : Join(ids, "|");
  };
  std::string csv = "bought,item,kind,items,kinds,searches,tags,age\n";
  for (size_t row = 0; row < rows; ++row) {
    const size_t item = random.Below(20);
    const std::string items = list("i", length);
    const bool bought = random.Below(2) == 0 && length > 0;
    // The newest item is bought again, so that the net learns to attend.
    const std::string id =
        bought ? std::string(Split(items, '|').back()) : fmt::format("i{}", item);
    csv += fmt::format("{:d},{},k{},{},", bought, id, item % 5, items);
    csv += list("k", random.Below(5) == 0 ? 0 : length) + ",";
    csv += list("s", random.Below(6)) + ",";
    csv += list("t", random.Below(4)) + ",";
    csv += fmt::format("{}\n", random.Below(90));
  }
  return csv;
}

RankJson RowsOfCsv(const std::string& csv) { return RankJson::parse(RowsAsJson(csv))["rows"]; }

// One request in its two forms.
struct RankCase {
  // Makes a candidate of each of `rows`, and takes the columns in `names` from `user`.
  RankCase(const RankJson& rows, const RankJson& user, const Words& names) {
    RankJson& shared = request["shared"] = RankJson::object();
    for (const std::string& name : names) shared[name] = user[name];
    RankJson candidates = rows;
    for (RankJson& row : candidates) {
      row.update(shared);
      whole["rows"].push_back(row);
      for (const std::string& name : names) row.erase(name);
    }
    request["candidates"] = candidates;
  }

  RankJson request;
  RankJson whole;
};

std::vector<size_t> IndicesOf(const Reply& reply) { return RankJson::parse(reply.body)["indices"]; }

// `expected` is [candidates][outputs], in the order of the request.
void ExpectRanking(const Reply& reply, const std::vector<double>& expected, size_t candidates,
                   size_t sort_by = 0) {
  const std::vector<double> scores = reply.Scores();
  const std::vector<size_t> indices = IndicesOf(reply);
  ASSERT_EQ(std::set(indices.begin(), indices.end()).size(), candidates);
  ASSERT_EQ(scores.size(), expected.size());
  const size_t width = scores.size() / candidates;
  for (size_t i = 0; i < scores.size(); ++i) {
    ASSERT_NEAR(scores[i], expected.at(indices[i / width] * width + i % width), kRankTolerance);
  }
  for (size_t i = width + sort_by; i < scores.size(); i += width) {
    ASSERT_GE(scores[i - width], scores[i]);
  }
}

void ExpectWholeScores(const ModelServer& server, const RankCase& both) {
  ExpectRanking(server.Post("/rank", both.request.dump()),
                server.Post("/predict", both.whole.dump()).Scores(), both.whole["rows"].size());
}

// Shares no column, all of them, and then random ones. Each split is asked for twice, with another
// user and more candidates, so that anything left over from the request before would show.
void ExpectWholeScoresForSplits(const ModelServer& server, const RankJson& rows, int splits) {
  Random random(rows.size());
  for (int split = 0; split < splits; ++split) {
    Words names;
    for (const auto& member : rows[0].items()) {
      if (split == 1 || (split > 1 && random.Below(2) == 0)) names.push_back(member.key());
    }
    for (const size_t count : {1 + random.Below(5), rows.size()}) {
      const RankJson& user = rows[random.Below(rows.size())];
      SCOPED_TRACE(
          fmt::format("{} candidates share {} of {}", count, Join(names, " "), user.dump()));
      const RankJson some(rows.end() - static_cast<ptrdiff_t>(count), rows.end());
      ExpectWholeScores(server, RankCase(some, user, names));
    }
  }
}

class Ranking : public OnlineTest, public ::testing::WithParamInterface<std::string> {
 protected:
  void TrainOnEveryFeature(const Settings& settings) {
    Write(dir_ / "train.csv", ClickLog(1500, 1, true));
    Write(dir_ / "test.csv", ClickLog(10, 2, true));
    Write(dir_ / "job.toml", Read(PSCTL_SOURCE_DIR "/tests/crosscheck/every_feature.toml"));
    Train("run", settings);
  }

  void TrainOnHistories(const std::string& run, const Settings& settings = {}) {
    Write(dir_ / "job.toml", kPurchaseJob);
    Write(dir_ / "train.csv", PurchaseLog(1000, 1, 6));
    Train(run, settings);
  }

  static RankJson EveryKindOfRow() {
    return RowsOfCsv(ClickLog(10, 2, true) +
                     "0,0,,,,,,\n0,0,new,ad1:2.5,site1.0,food:-1|food|new:0,-3,NA\n");
  }

  static void ExpectRefusal(const ModelServer& server, const std::string& body, int status,
                            const std::string& part) {
    const Reply reply = server.Post("/rank", body);
    ASSERT_EQ(reply.status, status) << part;
    EXPECT_THAT(Fields(reply.body).Text("error"), HasSubstr(part));
  }
};

TEST_P(Ranking, GivesTheScoresOfWholeRows) {
  TrainOnEveryFeature({fmt::format("phases.join.model={{type='{}'}}", GetParam())});
  ExpectWholeScoresForSplits(ModelServer(dir_.path(), "run"), EveryKindOfRow(), 24);
}

INSTANTIATE_TEST_SUITE_P(EachType, Ranking,
                         ::testing::ValuesIn(BlockNames(Block::Kind::kModelType)));

TEST_F(Ranking, GivesThemForANetWithEveryBlock) {
  TrainOnEveryFeature({"phases.join.model.layers=" + EveryBlock(), "heads.buy.hidden=[4]"});
  ExpectWholeScoresForSplits(ModelServer(dir_.path(), Export("run"), {"--map"}), EveryKindOfRow(),
                             100);
}

TEST_F(Ranking, GivesThemForHistoriesOfAnyLength) {
  int runs = 0;
  for (const char* model : {"type='din'", "type='din', attention_hidden=[]", "type='bst'"}) {
    SCOPED_TRACE(model);
    const std::string run = std::to_string(++runs);
    TrainOnHistories(run, {fmt::format("phases.train.model={{{}}}", model)});
    const ModelServer server(dir_.path(), run);
    ExpectWholeScoresForSplits(server, RowsOfCsv(PurchaseLog(12, 2, 7)), 60);

    // All but the first take several slices, and the last has one candidate in each.
    for (const auto& [length, count] :
         {std::pair(0, 3), std::pair(1, 1100), std::pair(300, 40), std::pair(2500, 3)}) {
      if (length > 300 && std::string_view(model) == "type='bst'") continue;
      SCOPED_TRACE(length);
      const RankJson user = RowsOfCsv(PurchaseLog(1, 3, length))[0];
      ExpectWholeScores(server, RankCase(RowsOfCsv(PurchaseLog(count, 4, 0)), user,
                                         {"items", "kinds", "searches", "age"}));
    }
  }
}

// There, a column that a row leaves out is the number 0, which is scaled and binned like any other.
TEST_F(Ranking, GivesThemForATokenFormat) {
  Write(dir_ / "job.toml", R"(
    data = { format = "vw", train = "train.vw" }
    features = [{ columns = ["u", "a"], kind = "sparse" }, { columns = ["x", "y"], kind = "dense" },
                { columns = ["u", "a"], kind = "cross" }]
    phases = [{ model = { type = "deepfm" } }])");
  std::string lines;
  for (int i = 0; i < 1000; ++i) {
    lines += fmt::format("{} |u u{} |a a{}:2 |x n:{} |y n:{}\n", i % 7 > 3 ? 1 : -1, i % 7, i % 5,
                         i % 7 - 1, i % 11 - 8);
  }
  Write(dir_ / "train.vw", lines);
  Train("run");
  const ModelServer server(dir_.path(), "run");
  RankJson rows = RankJson::parse(R"([{"u": "u1 u2:0.5", "a": "a1:2", "x": 3, "y": -2},
      {"u": ["u5"], "a": ["a2", "a3"], "x": "n:1", "y": null}, {"u": "", "a": "a4", "x": 0, "y": 1},
      {"u": "u6", "a": null, "x": null, "y": 2}, {"u": "new", "a": "a0", "x": 5, "y": -8}])");
  ExpectWholeScoresForSplits(server, rows, 40);
  rows[0].erase("y");
  ExpectWholeScores(server, RankCase(rows, rows[1], {"u", "x"}));
  ExpectRefusal(server, R"({"shared": {"usr": "u1"}, "candidates": [{}]})", 400,
                "shared: no member is a column of the model");
}

TEST_F(Ranking, SortsByTheChosenOutputAndKeepsTheTopK) {
  TrainOnEveryFeature({"phases.join.model={type='mmoe'}"});
  const ModelServer server(dir_.path(), "run");
  const RankJson rows = RowsOfCsv(ClickLog(50, 2, true));
  RankCase both(rows, rows[0], {"user", "site"});
  const std::vector<double> expected = server.Post("/predict", both.whole.dump()).Scores();
  std::set<std::vector<size_t>> orders;
  size_t output = 0;
  for (const char* name : {"click", "buy", "buy|click"}) {
    both.request["sort_by"] = name;
    both.request["top_k"] = nullptr;
    const Reply all = server.Post("/rank", both.request.dump());
    ExpectRanking(all, expected, 50, output++);
    orders.insert(IndicesOf(all));
    for (const size_t k : {1, 7, 49, 50, 1000}) {
      both.request["top_k"] = k;
      RankJson first = RankJson::parse(all.body);
      for (RankJson* list : {&first["indices"], &first["scores"]}) {
        while (list->size() > k) list->erase(k);
      }
      EXPECT_EQ(RankJson::parse(server.Post("/rank", both.request.dump()).body), first);
    }
  }
  EXPECT_GT(orders.size(), 1U);

  // Empty candidates are all alike.
  RankJson alike = {{"shared", rows[0]}, {"top_k", 30}};
  alike["candidates"] = std::vector<RankJson>(100, RankJson::object());
  std::vector<size_t> in_order(30);
  std::iota(in_order.begin(), in_order.end(), 0);
  EXPECT_EQ(IndicesOf(server.Post("/rank", alike.dump())), in_order);
}

TEST_F(Ranking, ABadRequestNamesItsField) {
  TrainOnHistories("run");
  const ModelServer server(dir_.path(), "run");
  const std::string good = R"({"top_k": 1, "sort_by": "bought",
    "shared": {"items": "i1|i2", "searches": ["s1"], "tags": "t1", "age": 30},
    "candidates": [{"item": "i3", "kind": "k3", "kinds": ""},
                   {"item": "i4", "kind": "k4", "kinds": "k1|k2"}]})";
  const auto with = [&](const char* before, const char* after) {
    return Replaced(good, before, after);
  };
  for (const auto& [body, part] : std::vector<std::pair<std::string, std::string>>{
           {"[]", "expected a JSON object"},
           {"{}", "candidates: this is missing"},
           {R"({"candidates": {}})", "candidates: expected a list"},
           {R"({"candidates": []})", "candidates: expected at least one"},
           {R"({"candidates": [7]})", "candidates[0]: expected an object"},
           {R"({"shared": [], "candidates": [{}]})", "shared: expected an object"},
           {with("top_k", "topk"),
            R"("topk" is unknown; expected one of shared, candidates, top_k)"},
           {with(R"("sort_by": "bought")", R"("top_k": 2)"), "top_k: it is given twice"},
           {with(": 1,", ": 0,"), "top_k: expected a whole number above 0"},
           {with(": 1,", ": -1,"), "top_k: expected"},
           {with(": 1,", ": 1.5,"), "top_k: expected"},
           {with(": 1,", R"(: "1",)"), "top_k: expected"},
           {with("bought", "sold"), "sort_by: expected one of bought"},
           {with(R"("bought")", "0"), "sort_by: expected one of bought"},
           {with("30", R"("old")"), R"(shared: column "age": "old" is not a number)"},
           {with(R"("i1|i2")", R"("[1, 2, ..., 9]")"), R"(shared: column "items")"},
           {with(R"("tags")", R"("AGE")"), R"(shared: column "age": it is given twice)"},
           {with(R"("item": "i4")", R"("item": "i4", "Age": null)"),
            R"(candidates[1]: column "age": it is in shared too)"},
           {with(R"("item": "i4")", R"("itme": "i4")"),
            R"(candidates[1]: column "item": it is missing here and in shared)"},
           {with("k1|k2", "k1|k2|k3"),
            R"(candidates[1]: column "kinds": the lists of a sequence)"}}) {
    ExpectRefusal(server, body, 400, part);
  }
  EXPECT_EQ(server.Get("/rank").status, 405);

  const std::string answer = server.Post("/rank", good).body;
  EXPECT_THAT(answer, ::testing::MatchesRegex(
                          R"(\{"indices":\[[01]\],"scores":\[0\.[0-9]+\],"version":"[^"]+"\})"));
  HttpClient client(server.address());
  Random random(1);
  const Words pieces = {"", "0", "-", "[", "]", "[]", "null", "\"", "\xff", "|", ",", "{}"};
  for (int trial = 0; trial < 2000; ++trial) {
    std::string body = good;
    body.replace(random.Below(body.size()), random.Below(3), pieces[random.Below(pieces.size())]);
    const Reply reply = client.Ask(HttpClient::Request("POST", "/rank", body));
    ASSERT_THAT(reply.status, ::testing::AnyOf(200, 400)) << body;
  }
  EXPECT_EQ(server.Post("/rank", good).body, answer);
}

TEST_F(Ranking, KeepsToItsLimitsInBoundedMemory) {
  TrainOnHistories("run");
  ModelServer server(dir_.path(), "run", {"--max-rows", "1000"});
  const auto ids = [](size_t count) { return Join(Words(count, "i1"), "|"); };
  const auto request = [](const RankJson& shared, const RankJson& candidate, size_t count) {
    RankJson own = {{"item", "i1"},   {"kind", "k1"}, {"items", ""}, {"kinds", ""},
                    {"searches", ""}, {"tags", ""},   {"age", 1}};
    own.update(candidate, false);
    for (const auto& member : shared.items()) own.erase(member.key());
    return RankJson{{"shared", shared}, {"candidates", std::vector<RankJson>(count, own)}}.dump();
  };
  const RankJson none = RankJson::object();
  const RankJson history = {{"items", ids(4096)}, {"kinds", ids(4096)}};
  const double before = server.process().PeakResidentBytes();
  // As whole rows, each value of the attention layer would take hundreds of megabytes.
  EXPECT_EQ(server.Post("/rank", request(history, none, 512)).Scores().size(), 512U);
  if (!kSanitized) {
    EXPECT_LT(server.process().PeakResidentBytes(), before + (32 << 20));
  }
  ExpectRefusal(
      server, request(history, none, 513), 413,
      "shared: its 8192 ids for each of 513 candidates are more than the limit of 4194304");
  ExpectRefusal(server, request(none, none, 1001), 413,
                "candidates: 1001 rows are more than the limit of 1000");

  // Shared ids count even where they come to nothing: in a cross with an empty column, and past the
  // max_length of a sequence that is aligned for each candidate.
  ExpectRefusal(server, request({{"tags", ids(200)}, {"searches", ids(200)}}, {{"kind", ""}}, 200),
                413, "for each of 200 candidates");
  ExpectRefusal(server, request({{"items", ids(100'000)}}, none, 50), 413,
                "its 100000 ids for each of 50 candidates");
  ExpectRefusal(server, request({{"tags", ids(70'000)}}, none, 1), 400,
                R"(shared: column "tags": the row has more than the limit of 65536 ids)");
  ExpectRefusal(server, request({{"tags", ids(1000)}}, {{"searches", ids(60)}}, 100), 400,
                "candidates[69]: the rows up to here have more than the limit of 4194304 ids");
}

TEST_F(Ranking, NeedsTheTokenAndIsCounted) {
  Prepare(OnePhaseJob(), 1000);
  Train("run");
  const std::string token = "0123456789abcdef";
  Write(dir_ / "token", token);
  std::filesystem::permissions(dir_ / "token", std::filesystem::perms::owner_read);
  const ModelServer server(dir_.path(), "run", {"--token-file", "token"});
  const std::string header = "Authorization: Bearer " + token + "\r\n";
  const std::string body = R"({"top_k": 1,
    "shared": {"user": "new", "site": "site0", "tags": "", "price": 1, "position": 1},
    "candidates": [{"ad": "ad1"}, {"ad": "new"}, {"ad": "new"}]})";
  EXPECT_EQ(server.Post("/rank", body).status, 401);
  EXPECT_EQ(server.Post("/rank", body, header).status, 200);
  const std::string page = server.Get("/metrics", header).body;
  for (const char* line :
       {R"(requests_total{route="rank",code="401"} 1)",
        R"(requests_total{route="rank",code="200"} 1)", "rows_total 3", "score_seconds_count 1",
        R"(ids_total{feature="user"} 1)", R"(unknown_ids_total{feature="user"} 1)",
        R"(ids_total{feature="ad"} 3)", R"(unknown_ids_total{feature="ad"} 2)"}) {
    EXPECT_THAT(page, HasSubstr(fmt::format("\npsctl_serving_{}\n", line)));
  }
}

// Each request takes many slices, and some of the deltas arrive between two of them.
TEST_F(Ranking, ARequestIsScoredByOneVersion) {
  constexpr size_t kVersions = 3;
  constexpr size_t kCandidates = 6000;
  PrepareLogs(OnePhaseJob(), 4);
  Train("run", {"train.max_passes=4"});
  ASSERT_EQ(Versions("run"), "1b 2d 3d 4b");
  const RankJson rows = RowsOfCsv(ClickLog(kCandidates, 9));
  const RankCase both(rows, rows[0], {"user", "site"});
  const std::string request = HttpClient::Request("POST", "/rank", both.request.dump());
  std::map<std::string, std::vector<double>> expected;
  for (size_t number = 1; number <= kVersions; ++number) {
    expected[std::to_string(number)] = ModelServer(dir_.path(), VersionPath("run", number))
                                           .Post("/predict", both.whole.dump())
                                           .Scores();
  }
  for (int round = 0; round < 8; ++round) {
    const std::string exports = fmt::format("exports{}", round);
    const auto offer = [&](size_t number) {
      const std::string path = VersionPath("run", number);
      std::filesystem::copy(dir_ / path, dir_ / "next");
      std::filesystem::rename(dir_ / "next", dir_ / (exports + "/" + BaseName(path)));
    };
    std::filesystem::create_directory(dir_ / exports);
    offer(1);
    ModelServer server(dir_.path(), exports, {round % 2 == 0 ? "--map" : "--no-map"});
    HttpClient client(server.address());
    std::map<std::string, Reply> distinct;  // They are checked later, to keep the server busy.
    for (size_t number = 2; number <= kVersions; ++number) {
      offer(number);
      Await(server.process(), "new version", [&] {
        const Reply reply = client.Ask(request);
        distinct[reply.body] = reply;
        return reply.body.ends_with(fmt::format(R"("version":"{}"}})", number));
      });
    }
    for (const auto& [body, reply] : distinct) {
      ExpectRanking(reply, expected.at(reply.Version()), kCandidates);
    }
  }
}

}  // namespace
}  // namespace psctl::test
