// How the lists of a sequence become keys.
#include "engine/features/sequence.h"

#include "engine/base/bytes.h"
#include "engine/base/random.h"
#include "engine/base/text.h"
#include "tests/support/expect.h"
#include "tests/support/jobs.h"

namespace psctl::test {
namespace {

constexpr const char* kTwoLists = R"(
  data.label = "y"
  features = [{columns = ["items", "shops"], kind = "sequence", separator = "|", target = ["item", ""]},
              {columns = "item", kind = "sparse"}]
  phases = [{}])";

using KeyList = std::vector<uint64_t>;

// `ids` has one letter for each, and a space for a gap.
KeyList LetterKeys(const std::string& space, std::string_view ids) {
  KeyList keys;
  for (const char id : ids) keys.push_back(id == ' ' ? GapKey(Hash(space)) : KeyOf(space, {id}));
  return keys;
}

void ExpectLists(const Settings& settings, const std::string& cells, std::string_view items,
                 std::string_view shops) {
  SCOPED_TRACE(cells);
  const Job job = Must(ParseJob(kTwoLists, settings));
  // The rows around it show that its neighbours' keys stay as they are.
  const Rows rows =
      Must(ParseRows(job, "y,item,items,shops\n0,p,q,r\n1,t," + cells + "\n0,p,q,r\n"));
  KeyList expected = {KeyOf("item", "q"), KeyOf("shops", "r"), KeyOf("item", "p")};
  const KeyList neighbour = expected;
  AppendAll(
      LetterKeys("item", items) + LetterKeys("shops", shops) + LetterKeys("item", "t") + neighbour,
      &expected);
  EXPECT_EQ(rows.keys, expected);
  EXPECT_EQ(rows.Keys(1, 0).size(), items.size());
  EXPECT_EQ(rows.Keys(1, 1).size(), shops.size());
}

TEST(Sequences, ListsStayAlignedWhereOneHasAGap) {
  ExpectLists({}, "a|b|c,x|y|z", "abc", "xyz");
  ExpectLists({}, "a|b|c,x||z", "abc", "x z");
  ExpectLists({}, "NA|b|c,x|y|", " bc", "xy ");
  ExpectLists({}, R"("['a', None, 'c']","[""x"", ""y"", null]")", "a c", "xy ");
  ExpectLists({}, "a|b,", "ab", "  ");
  ExpectLists({}, ",", "", "");
  ExpectLists({}, "[],[]", "", "");
}

TEST(Sequences, PaddingAndATrailingSeparatorAreDropped) {
  ExpectLists({"features.0.padding=0"}, "0|0|a|b,0|0|x|y", "ab", "xy");
  ExpectLists({"features.0.padding='0'"}, "a|b|0.0,x|0|0", "ab", "x ");
  ExpectLists({}, "a|b|,x|y", "ab", "xy");
}

TEST(Sequences, TheNewestItemsAreKept) {
  ExpectLists({"features.0.max_length=2"}, "a|b|c||,x|y|z||", "bc", "yz");
  ExpectLists({"features.0.max_length=2", "features.0.order=newest_first"}, "|a|b|c,|x||z", "ba",
              " x");
  std::string endless;
  for (int i = 0; i < 100'000; ++i) endless += "a|";
  ExpectLists({"features.0.max_length=3"}, endless + "b,", "aab", "   ");
}

TEST(Sequences, RandomListsGiveWhatAPlainRuleGives) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const size_t max_length = 1 + random.Below(5);
    const bool newest_first = random.Below(2) == 0;
    std::array<std::vector<std::string>, 2> cells;
    std::array<std::string, 2> kept;
    for (size_t length = 2 + random.Below(7); length > 0; --length) {
      const std::array ids = {"ab "[random.Below(3)], "xy "[random.Below(3)]};
      for (const size_t list : {0, 1}) {
        cells.at(list).emplace_back(ids.at(list) == ' ' ? 0 : 1, ids.at(list));
        std::string& own = kept.at(list);
        if (ids[0] != ' ' || ids[1] != ' ') {
          own.insert(newest_first ? 0 : own.size(), 1, ids.at(list));
        }
      }
    }
    const size_t dropped = kept[0].size() - std::min(max_length, kept[0].size());
    ExpectLists({fmt::format("features.0.max_length={}", max_length),
                 fmt::format("features.0.order={}_first", newest_first ? "newest" : "oldest")},
                Join(cells[0], "|") + "," + Join(cells[1], "|"), kept[0].substr(dropped),
                kept[1].substr(dropped));
  }
}

TEST(Sequences, AmbiguousListsAreRefused) {
  const auto fault = [](const Settings& settings, const std::string& cells) {
    return ParseRows(Must(ParseJob(kTwoLists, settings)), "y,item,items,shops\n1,t," + cells + "\n")
        .status()
        .message();
  };
  EXPECT_THAT(fault({}, "a|b|c,x|y"), HasSubstr("\"items\" has 3 items and \"shops\" has 2"));
  EXPECT_THAT(fault({"features.0.separator=''"}, "a^b,x^y"),
              HasSubstr("give the feature a separator, such as \"^\""));
}

TEST(Sequences, SettingsAreChecked) {
  const auto fault = [](const std::string& setting) {
    return ParseJob(kTwoLists, {setting}).status().message();
  };
  EXPECT_THAT(fault("features.0.target=item"), HasSubstr("a name for each of the 2 columns"));
  EXPECT_THAT(fault("features.0.target=['itme', '']"),
              HasSubstr("no sparse feature is named \"itme\""));
  EXPECT_THAT(fault("features.0.weight_separator=':'"), HasSubstr("have no weights"));
  EXPECT_THAT(fault("features.1.max_length=3"), HasSubstr("applies only to sequences"));
}

TEST(Sequences, AForgottenTargetGetsAWarning) {
  EXPECT_THAT(Join(Must(ParseJob(kTwoLists, {"features.0.target=[]"})).warnings, ""),
              HasSubstr("has no target"));
  EXPECT_TRUE(Must(ParseJob(kTwoLists, {"features.0.target=['', '']"})).warnings.empty());
}

TEST(Sequences, AListInAnotherFeaturesIdSpaceHasItAsItsTarget) {
  const Job job =
      Must(ParseJob(kTwoLists, {"features.0={columns='items', kind='sequence', id_space='item'}"}));
  EXPECT_EQ(job.slots[0].target, 1U);
}

}  // namespace
}  // namespace psctl::test
