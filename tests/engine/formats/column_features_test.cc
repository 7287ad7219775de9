// The column-wise path from typed values to rows, held to RowFields.
#include "engine/formats/column_features.h"

#include "engine/base/random.h"
#include "tests/support/expect.h"
#include "tests/support/jobs.h"

namespace psctl::test {
namespace {

constexpr const char* kColumnWiseJob = R"(
data = { label = "y", weight = "w", row_id = "a" }
features = [
  { columns = ["a", "b"], kind = "sparse" },
  { columns = "raw", kind = "sparse", hash = false },
  { columns = "size", kind = "sparse", buckets = "log" },
  { columns = ["a", "b"], kind = "cross" },
  { columns = "when", kind = "time" },
  { columns = "x", kind = "dense", transform = "none" },
  { columns = "size", kind = "dense", transform = "log1p" },
  { columns = "fitted", kind = "dense" },
]
phases = [{}])";

std::vector<Datum> AwkwardItems() {
  std::vector<Datum> items = {
      int64_t{-1}, INT64_MAX, UINT64_MAX,  uint64_t{5000}, 0.1,  -0.0,    1e300,
      0x1p53,      1e-7,      double{NAN}, 0.1F,           3.0F, 0x1p24F, Instant{1'700'000'000}};
  for (const std::string_view text : {"", " ", " 7 ", "7.0", "1,5", "1e+05", "True", "NaN", "NULL",
                                      "-1", "[1, 2]", "[x]", "(a)", "6b5999e5", "2024-01-05"}) {
    items.emplace_back(text);
  }
  return items;
}

TEST(ColumnWise, GivesTheRowsOfRowFieldsOrLeavesThemToIt) {
  const std::vector<Datum> awkward = AwkwardItems();
  constexpr size_t kRows = 300;
  for (uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed, 0, 0);
    const std::string variant = std::array{"data.missing=['-1', 'NULL']", "data.decimal=','",
                                           "data.spelling=exact", "data.missing=[]"}[seed % 4];
    Job job = Must(ParseJob(kColumnWiseJob, {variant}));
    job.dense.back().fits = {NumberFit::Of({0, 0.1, 1, 1, 7, 5000}, job.dense.back().bins)};
    const RowBuilder builder(
        job, std::array{Purpose::kTraining, Purpose::kScoring, Purpose::kScoringWithIds}[seed % 3]);
    RowFields fields(builder);
    ColumnFeatures features(fields);
    std::vector<ColumnValues> batch(builder.columns().size());
    std::vector<const ColumnValues*> columns;
    for (ColumnValues& values : batch) {
      columns.push_back(&values);
      for (size_t row = 0; row < kRows; ++row) {
        values.items.push_back(random.Below(5) == 0 ? awkward[random.Below(awkward.size())]
                                                    : static_cast<int64_t>(random.Below(2)));
      }
    }
    Rows fast(job);
    Rows plain(job);
    // The second batch picks from the first one's items.
    for (int round = 0; round < 2; ++round) {
      features.SetBatch(columns, kRows);
      for (size_t row = 0; row < kRows; ++row) {
        if (!features.Add(row, &fast)) continue;
        fields.Clear();
        for (size_t i = 0; i < batch.size(); ++i) ASSERT_OK(fields.SetCell(i, batch[i].At(row)));
        ASSERT_OK(fields.AddRow(&plain));
      }
      for (ColumnValues& values : batch) {
        values.repeats_items = true;
        for (size_t row = 0; row < kRows; ++row) values.indexes.push_back(random.Below(kRows));
      }
    }
    std::array<std::string, 2> packed;
    fast.PackInto(packed.data());
    plain.PackInto(&packed[1]);
    EXPECT_TRUE(packed[0] == packed[1]);
    EXPECT_GT(fast.count, kRows / 2);
  }
}

}  // namespace
}  // namespace psctl::test
