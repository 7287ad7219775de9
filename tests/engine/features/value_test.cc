// What numbers, ids, lists and times mean.
#include <cmath>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/features/cell_values.h"
#include "engine/features/list_cell.h"
#include "tests/support/click_log.h"
#include "tests/support/logs.h"
#include "tests/support/ranks.h"

namespace psctl::test {
namespace {

TEST(Ids, EachValueHasOneSpelling) {
  const DataSpec data;
  const CellValues values(data);
  const auto respell = [&](std::string_view id) {
    std::string storage;
    return values.Respell(&id, &storage).ok() ? std::string(id) : "refused";
  };
  for (const auto& [written, id] : std::vector<std::pair<std::string, std::string>>{
           {"True", "true"},
           {"FALSE", "false"},
           {"260.0", "260"},
           {"-0.0", "0"},
           {"1e+05", "100000"},
           {"1.2345678E7", "12345678"},
           {"-2.5E3", "-2500"},
           {"1.e+03", "1000"},
           {"1e-05", "0.00001"},
           {"1.0E-5", "0.00001"},
           {"0E-10", "0"},
           {"2024-01-05T14:05:09.50+01:00", "2024-01-05 13:05:09.5"},
           {"2024-01-05 00:00:00.000", "2024-01-05"},
           {"1969-12-31T23:59:59Z", "1969-12-31 23:59:59"},
           {"9007199254740992.0", "refused"},
           {"1.2345678901234568e+18", "refused"}}) {
    EXPECT_EQ(respell(written), id) << written;
  }
  for (const char* id : {"12e45678", "1e5", "007", "1.50", "1.2.3", "+49123", "tRue", "2024-13-05",
                         "18446744073709551615", "1e+", "-", "e+5"}) {
    EXPECT_EQ(respell(id), id);
  }
}

TEST(Lists, AreReadAsPythonNumPyAndJsonWriteThem) {
  const auto items = [](std::string_view cell, std::string_view separator = "") -> std::string {
    ListCell list;
    auto is_list = list.Parse(cell, separator, '.');
    if (!is_list.ok()) return "refused";
    return *is_list ? Join({list.items().begin(), list.items().end()}, "|") : "text";
  };
  EXPECT_EQ(items("[1, 2,3]"), "1|2|3");
  EXPECT_EQ(items("[ 1.  2.5\n nan]"), "1|2.5|");
  EXPECT_EQ(items(R"(['a' "it's" 'x, y' None])"), "a|it's|x, y|");
  EXPECT_EQ(items(R"(["\u00e9\ud83d\ude00", "a\"b", '\xe9', true])"), "é😀|a\"b|é|true");
  EXPECT_EQ(items("[np.int64(7), np.str_('a'), np.True_]"), "7|a|True");
  EXPECT_EQ(items("[]"), "");
  EXPECT_EQ(items("[a, b c]", ","), "a|b c");
  EXPECT_EQ(items("(1,)", ","), "1");
  EXPECT_EQ(items("{1,2}", ","), "1|2");
  EXPECT_EQ(items("[1 2 ... 8 9]"), "refused");
  for (const char* text :
       {"[deleted]", "(1, 2)", "[[1], [2]]", "[1, 2)", "['a''b']", "['a]", "[...]"}) {
    EXPECT_EQ(items(text), "text") << text;
  }
  EXPECT_EQ(items("[a]|[b]", "|"), "text");
}

TEST(Times, EveryFormOfOneInstantHasTheSameParts) {
  const DataSpec data;
  const CellValues values(data);
  const auto parts = [&](std::string_view text, const std::string& format = "") -> std::string {
    Instant time;
    if (!values.Time({text, {}}, format, &time).ok()) return "refused";
    using enum IdSource::TimePart;
    return fmt::format("{} {} {} {}", PartOf(time, kHour), PartOf(time, kWeekday),
                       PartOf(time, kDay), PartOf(time, kMonth));
  };
  for (const char* text : {"2024-01-05 13:05:09", "2024-01-05T13:05Z", "2024-01-06 00:35:09+11:30",
                           "2024-01-05 08:05:09 -0500", "1704459909", "1704459909.5",
                           "1704459909000", "1.704459909e+15", "1704459909000000000"}) {
    EXPECT_EQ(parts(text), "13 4 5 1") << text;
  }
  EXPECT_EQ(parts("24010513", "%y%m%d%H"), "13 4 5 1");
  EXPECT_EQ(parts("05/01/2024 15:05 +0200", "%d/%m/%Y %H:%M %z"), "13 4 5 1");
  for (const char* text : {"24010513", "45296.55", "2023-02-29", "2024-01-05 24:00", "noon"}) {
    EXPECT_EQ(parts(text), "refused") << text;
  }
  Random random(1);
  for (int round = 0; round < 2000; ++round) {
    const Instant time = {static_cast<int64_t>(random.Below(1ULL << 34)) - (1LL << 33),
                          static_cast<int32_t>(random.Below(3) * random.Below(500'000'000))};
    const Instant read = ParseIsoTime(FormatTime(time)).value_or(Instant());
    ASSERT_TRUE(read.seconds == time.seconds && read.nanoseconds == time.nanoseconds)
        << FormatTime(time);
  }
}

TEST(NumberFit, IsSoundMonotoneAndBoundedForAnySample) {
  Random random(1);
  for (int round = 0; round < 300; ++round) {
    const double unit = std::pow(10, static_cast<double>(random.Below(30)) - 15);
    const double zeros = round % 3 == 0 ? random.Uniform() : 0;
    std::vector<double> sample(random.Below(round % 2 == 0 ? 8 : 3000));
    for (double& x : sample) {
      x = random.Uniform() < zeros ? 0
                                   : unit * std::floor(std::exp(8 * random.Uniform()) - round % 5);
    }
    const size_t bins = random.Below(70);
    const NumberFit fit = NumberFit::Of(sample, bins);
    ASSERT_TRUE(fit.IsSound(bins)) << round;
    sample.insert(sample.end(), {-1e19, 1e19});
    std::ranges::sort(sample);
    for (size_t i = 0; i + 1 < sample.size(); ++i) {
      ASSERT_LE(fit.Scale(sample[i]), fit.Scale(sample[i + 1]));
      ASSERT_LT(std::abs(fit.Scale(sample[i])), 8);
      ASSERT_EQ(fit.Bin(sample[i]),
                std::ranges::upper_bound(fit.boundaries, sample[i]) - fit.boundaries.begin());
    }
  }
}

TEST(NumberFit, AColumnOfMostlyZerosHasFineBinsForTheRest) {
  std::vector<double> sample(NumberFit::kFullSample);
  for (size_t i = 0; i < 4000; ++i) sample[i] = static_cast<double>(1 + i);
  const NumberFit fit = NumberFit::Of(sample, 64);
  EXPECT_EQ(fit.Bin(0), 0U);
  EXPECT_EQ(fit.Bin(1), 1U);
  EXPECT_EQ(fit.Bin(4000), 40U);
}

class RawNumbers : public RankTest {
 protected:
  static std::string AutoJob() { return Replaced(OnePhaseJob(), "transform = \"log1p\"\n", ""); }
};

TEST_F(RawNumbers, GiveTheSameModelInAnyUnit) {
  Write(dir_ / "job.toml", AutoJob());
  std::vector<double> first;
  for (const auto& [scale, shift] :
       {std::pair(1.0, 0.0), {0x1p-30, 0}, {1024, 1.7e12}, {1, -2024}}) {
    const auto convert = [scale = scale, shift = shift](std::string_view cell) {
      return cell.empty() ? "" : fmt::format("{}", std::stod(std::string(cell)) * scale + shift);
    };
    Write(dir_ / "train.csv", RewriteColumn(ClickLog(2000, 1), "price", convert));
    const std::string run = fmt::format("run{}{}", scale, shift);
    Train(run);
    if (first.empty()) first = Predict(run);
    ExpectClose(Predict(run), first, 0, 1e-5);
  }
}

TEST_F(RawNumbers, HaveOneFitOnEveryTrainerAndKeepItForGood) {
  Prepare(AutoJob(), 1500);
  Train("alone");
  TrainOn({2, 2, "cluster", {"train.workers=1"}});
  EXPECT_TRUE(ExportedFiles("cluster") == ExportedFiles("alone"));
  TrainOnRanks(2, "ranks");
  ExpectClose(Predict("ranks"), Predict("alone"), 0, 1e-4);

  // Later files have other prices, which must not move the bins under the rows that were learnt.
  Write(dir_ / "dear.csv", RewriteColumn(ClickLog(500, 2), "price",
                                         [](auto cell) { return std::string(cell) + "000"; }));
  const std::string bin = Inspect("alone", "price.bin=40").Text("key.key");
  Train("warm", {"train.init_from=alone", "data.train=dear.csv"});
  Train("alone", {"data.train=['train.csv', 'dear.csv']"});
  Train("fresh", {"data.train=dear.csv"});
  EXPECT_EQ(Inspect("warm", "price.bin=40").Text("key.key"), bin);
  EXPECT_EQ(Inspect(Export("alone"), "price.bin=40").Text("key.key"), bin);
  EXPECT_NE(Inspect("fresh", "price.bin=40").Text("key.key"), bin);
}

TEST_F(RawNumbers, AreFittedOnlineToTheFirstPassWithRowsAndByAMigration) {
  PrepareLogs(AutoJob(), 4, 400);
  WriteSplit(Split(0), "");
  const Settings fewer = {"features.0.columns=price", "publish.gate=false"};
  Train("run", fewer + Settings{"train.max_passes=3"});
  Succeed(TrainCommand("run", {"train.max_passes=4", "publish.gate=false"}) + Words{"--migrate"});
  Write(dir_ / "train.csv", ClickLog(50, 9));
  EXPECT_EQ(Predict("run/exports"), Predict("run"));
  EXPECT_NE(Inspect("run", "position.bin=1").Text("key.key"),
            Inspect("run", "position.bin=5").Text("key.key"));
}

TEST_F(RawNumbers, ADivergenceNamesTheColumnThatWasLeftAsItIs) {
  Write(dir_ / "job.toml", OnePhaseJob());
  Write(dir_ / "train.csv", WithConstant(ClickLog(500, 1), "position", "1700000000"));
  ExpectFailure(TrainCommand("run", {"features.0.transform=none"}), 1,
                {"diverged", "column \"position\""});
}

TEST_F(RawNumbers, EveryTypeIsCalibratedAtOneClickInAThousand) {
  Write(dir_ / "job.toml",
        "data = {label = 'y', train = 'train.csv'}\nphases = [{}]\n"
        "features = [{columns = 'ad', kind = 'sparse'}, {columns = 'x', kind = 'dense'}]");
  Random random(1);
  std::string rows = "y,ad,x\n";
  for (int row = 0; row < 100'000; ++row) {
    rows +=
        fmt::format("{:d},{},{}\n", random.Uniform() < 0.001, random.Below(20), random.Below(5000));
  }
  Write(dir_ / "train.csv", rows);
  for (const std::string& type : BlockNames(Block::Kind::kModelType)) {
    Train(type,
          SequenceFor(type, 0) + Settings{"phases.train.model.type=" + type, "train.mode=sync"});
    EXPECT_NEAR(Fields(Succeed({"eval", type, "train.csv", "--json"})).Number("copc"), 1, 0.2)
        << type;
  }
}

}  // namespace
}  // namespace psctl::test
