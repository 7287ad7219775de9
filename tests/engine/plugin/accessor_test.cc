#include <algorithm>
#include <cstring>
#include <filesystem>
#include <numeric>

#include "engine/plugin/finite.h"
#include "tests/support/jobs.h"
#include "tests/support/table_probe.h"

namespace psctl::test {
namespace {

// The settings of PaddlePaddle's server, where psctl's defaults keep everything.
std::shared_ptr<const Accessor> PruningAccessor() {
  return MakeAccessor("ctr", 2,
                      {{"show_click_decay_rate", 0.98},
                       {"delete_threshold", 0.8},
                       {"delete_after_unseen_days", 30},
                       {"base_threshold", 1.5},
                       {"delta_threshold", 0.25},
                       {"delta_keep_days", 16}});
}

// Calls `visit` with the key's row alone.
void WithRow(SparseTable& table, uint64_t key,
             const std::function<void(const psctl_rows&)>& visit) {
  ASSERT_OK(table.VisitKeys({&key, 1}, SparseTable::Access::kWrite, [&](const psctl_rows& row) {
    if (row.heads[0] != nullptr) visit(row);
    return Status();
  }));
}

template <typename T>
void SetField(SparseTable& table, uint64_t key, const std::string& name, T value) {
  for (const RowField& field : table.layout().fields) {
    if (field.name != name) continue;
    WithRow(table, key, [&](const psctl_rows& row) {
      std::memcpy(static_cast<char*>(row.heads[0]) + field.offset, &value, sizeof value);
    });
  }
}

TEST(Accessor, AFolderThatCannotBeListedIsNotCalledMissing) {
  const TempDir bundled;
  const PluginLoader loader(Disk(), bundled.path());
  EXPECT_EQ(loader.Load("ctr", PluginKind::kAccessor).status().code(), Status::Code::kNotFound);
  std::filesystem::create_symlink("accessors", bundled / "accessors");  // It leads to itself.
  EXPECT_EQ(loader.Load("ctr", PluginKind::kAccessor).status().code(), Status::Code::kIoError);
}

TEST(Accessor, AKeyEarnsItsVector) {
  SparseTable table(MakeAccessor("ctr", 2, {{"embedx_threshold", 2}, {"initial_range", 0}}));
  ExpectClose(PullOne(table, 7), {0, 0, 0, 0, 0});
  EXPECT_EQ(table.size(), 0U);
  const auto expect = [&table](const std::vector<double>& head, const std::vector<double>& tail) {
    RowValues row = AllRows(table)[7];
    ExpectClose(std::vector{row["show"][0], row["click"][0], row["delta_score"][0],
                            row["weight"][0], row["weight_state"][0], row["feature"][0]},
                head);
    if (row.contains("vector")) row["vector"].push_back(row["vector_state"][0]);
    ExpectClose(row["vector"], tail);
  };
  PushOne(table, 7, 1, 0, {0.5, 0.1, -0.2});
  expect({1, 0, 0.1, -0.025, 0.25, 2}, {});
  PushOne(table, 7, 2, 1, {-0.6, 0.4, 0.2});
  expect({3, 1, 1.2, -0.010588466, 0.34, 2}, {});
  PushOne(table, 7, 2, 1, {0.8, 1, 1});
  expect({5, 2, 2.3, -0.029543187, 0.5, 2}, {0, 0, 0});
  PushOne(table, 7, 4, 0, {1.2, 0.8, -0.4});
  expect({9, 2, 2.7, -0.043430488, 0.59, 2}, {-0.01, 0.005, 0.025});
  ExpectClose(PullOne(table, 7), {9, 2, -0.043430488, -0.01, 0.005});
}

TEST(Accessor, ARowWaitsForItsShows) {
  for (const char* name : {"ctr", "sparse"}) {
    SparseTable table(MakeAccessor(name, 2, {{"admit_count", 3}, {"show_click_decay_rate", 0.1}}));
    const auto exported = [&table] {
      uint8_t chosen = 0;
      WithRow(table, 7, [&](const psctl_rows& row) {
        ASSERT_OK(table.accessor().Select(row, PSCTL_EXPORT_BASE, &chosen));
      });
      return chosen != 0;
    };
    PushOne(table, 7, 2, 1, {1, 1, 1});
    PushOne(table, 7, 5, 0, {1, 1, 1}, false);
    ExpectClose(PullOne(table, 7), std::vector<double>(table.layout().pull_width()));
    EXPECT_FALSE(exported() || AllRows(table)[7].contains("vector"));

    PushOne(table, 7, 1, 0, {1, 1, 1});
    ExpectClose(AllRows(table)[7]["show"], {3});
    // Once trained, it stays in use although its count decays.
    ASSERT_OK(table.BeginEndDay(MakeStep(1, 2, 0)).Complete());
    EXPECT_FLOAT_EQ(PullOne(table, 7)[table.layout().count_columns], -0.05F);
    EXPECT_TRUE(exported() && AllRows(table)[7].contains("vector"));
  }
}

TEST(Accessor, EachShowIsOneChanceOfAdmission) {
  constexpr uint64_t kKeys = 20'000;
  const std::vector<float> gradient(3);
  const uint32_t feature = 0;
  for (const auto& [steps, shows] : {std::pair(1, 1.0), std::pair(1, 4.0), std::pair(4, 1.0)}) {
    SparseTable table(MakeAccessor("ctr", 2, {{"admit_probability", 0.1}}));
    const std::vector<double> inputs = {shows, 0};
    for (int step = 1; step <= 2 * steps; ++step) {
      for (uint64_t key = 0; key < kKeys; ++key) {
        ASSERT_OK(table.Push({{&key, 1}, {&feature, 1}, inputs, gradient}, MakeStep(1, step, 0),
                             step % 2 == 0));
      }
    }
    EXPECT_NEAR(static_cast<double>(table.size()) / kKeys, 1 - std::pow(0.9, steps * shows), 0.01);
  }
}

TEST(Accessor, Bf16KeepsStepsTooSmallForItsPrecision) {
  SparseTable table(MakeAccessor("bf16", 64, {{"initial_range", 0}}, "sgd"));
  EXPECT_EQ(table.layout().tail_bytes, 2U * 64);
  const uint64_t key = 7;
  const uint32_t feature = 0;
  const std::vector<double> inputs = {1, 0};
  // The first step makes the vector, the next takes it to 1, and each other adds 1/2000.
  for (int step = 1; step <= 1002; ++step) {
    const std::vector<float> gradient(65, step <= 2 ? -20.0F : -0.01F);
    ASSERT_OK(table.Push({{&key, 1}, {&feature, 1}, inputs, gradient}, MakeStep(1, step, 0), true));
  }
  const std::vector<double> vector = AllRows(table)[key]["vector"];
  EXPECT_NEAR(std::accumulate(vector.begin(), vector.end(), 0.0) / 64, 1.5, 0.03);
}

TEST(Fields, EveryValueOf16BitsSurvivesAndOthersRoundToTheNearest) {
  for (const uint32_t type : {PSCTL_FIELD_F16, PSCTL_FIELD_BF16}) {
    const RowField field = {"x", type, 0, 0, 1};
    const auto written = [&field](double value) {
      uint16_t bits = 0;
      return WriteField(field, &bits, 0, value) ? bits : -1;
    };
    const auto value_of = [&field](uint16_t bits) -> double {
      return std::get<float>(ReadField(field, &bits, 0));
    };
    uint16_t bits = type == PSCTL_FIELD_F16 ? 0 : 0x80;
    for (; std::isfinite(value_of(bits + 1)); ++bits) {
      const double gap = value_of(bits + 1) - value_of(bits);
      ASSERT_EQ(written(-value_of(bits)), bits | 0x8000);
      ASSERT_EQ(written(value_of(bits) + 0.49 * gap), bits);
      ASSERT_EQ(written(value_of(bits) + 0.51 * gap), bits + 1);
    }
    EXPECT_EQ(written(value_of(bits)), bits);
    EXPECT_EQ(written(2 * value_of(bits)), -1);
  }
}

TEST(Fields, AnIntegerFieldTakesOnlyWhatItHoldsExactly) {
  const RowField field = {"x", PSCTL_FIELD_U8, 0, 0, 1};
  uint8_t byte = 0;
  EXPECT_TRUE(WriteField(field, &byte, 0, 255.0));
  for (const FieldValue value : {FieldValue(256.0), FieldValue(0.5F), FieldValue(int64_t{-1}),
                                 FieldValue(1e300), FieldValue(NAN)}) {
    EXPECT_FALSE(WriteField(field, &byte, 0, value));
  }
  EXPECT_EQ(byte, 255);
}

TEST(Accessor, SparseCountsButPullsWeightsAlone) {
  SparseTable table(MakeAccessor("sparse", 2, {{"initial_range", 0}}));
  PushOne(table, 7, 2, 1, {1, 0, 0});
  ExpectClose(PullOne(table, 7), {-0.025, 0, 0});
  ExpectClose(AllRows(table)[7]["show"], {2});
}

TEST(Accessor, TheEndOfADayDecaysAndEvicts) {
  SparseTable table(PruningAccessor());
  PushOne(table, 1, 10, 0);
  PushOne(table, 2, 8.1, 0);
  PushOne(table, 3, 1, 1);
  for (const uint16_t days : {30, 31}) {
    PushOne(table, days, 100, 10);
    SetField(table, days, "unseen_days", days);
  }
  ASSERT_OK(table.BeginEndDay(MakeStep(1, 1, 0)).Complete());
  auto rows = AllRows(table);
  EXPECT_THAT(rows,
              ::testing::ElementsAre(::testing::Key(1), ::testing::Key(3), ::testing::Key(30)));
  ExpectClose(
      std::vector{rows[1]["show"][0], rows[3]["click"][0], rows[30]["show"][0],
                  rows[30]["click"][0], rows[1]["unseen_days"][0], rows[30]["unseen_days"][0]},
      {9.8, 0.98, 98, 9.8, 1, 31});

  for (uint32_t day = 1; day < 12; ++day) {
    EXPECT_TRUE(AllRows(table).contains(3)) << day;
    ASSERT_OK(table.BeginEndDay(MakeStep(1, 1, day)).Complete());
  }
  EXPECT_FALSE(AllRows(table).contains(3));
}

TEST(Accessor, TheBaseAtTheEndOfADayHasThatDaysRows) {
  SparseTable table(MakeAccessor("ctr", 2, {{"delta_keep_days", 0}}));
  PushOne(table, 1, 1, 1);
  for (const uint32_t day : {0, 1}) {
    ASSERT_OK(table.BeginEndDay(MakeStep(1, 1, day)).Complete());
    WithRow(table, 1, [&](const psctl_rows& row) {
      uint8_t chosen = 0;
      ASSERT_OK(table.accessor().Select(row, PSCTL_EXPORT_BASE, &chosen));
      EXPECT_EQ(chosen != 0, day == 0);
    });
  }
}

TEST(Accessor, ChoosesWhatToExport) {
  struct Case {
    double show, click;
    float delta;
    uint16_t unseen;
    bool in_delta, in_base;
  };
  for (const Case& c : {Case{20, 0, 0.5, 0, true, true}, Case{20, 0, 0.125, 0, false, true},
                        Case{10, 0, 1, 0, false, false}, Case{20, 2, 1, 17, false, false},
                        Case{20, 2, 0.25, 16, true, true}}) {
    SparseTable table(PruningAccessor());
    const Accessor& accessor = table.accessor();
    PushOne(table, 1, c.show, c.click);
    SetField(table, 1, "delta_score", c.delta);
    SetField(table, 1, "unseen_days", c.unseen);
    WithRow(table, 1, [&](const psctl_rows& row) {
      uint8_t chosen = 0;
      ASSERT_OK(accessor.Select(row, PSCTL_EXPORT_DELTA, &chosen));
      EXPECT_EQ(chosen != 0, c.in_delta);
      ASSERT_OK(accessor.Select(row, PSCTL_EXPORT_BASE, &chosen));
      EXPECT_EQ(chosen != 0, c.in_base);
      double score = 0;
      EXPECT_EQ(accessor.functions().score(accessor.self(), &row, &score), nullptr);
      EXPECT_NEAR(score, (c.show - c.click) * 0.1 + c.click, 1e-9);
    });
    // Only publishing resets the score gained, so an export that fails loses nothing.
    ExpectClose(AllRows(table)[1]["delta_score"], {c.delta});
    WithRow(table, 1, [&](const psctl_rows& row) {
      EXPECT_EQ(accessor.functions().published(accessor.self(), &row, PSCTL_EXPORT_BASE), nullptr);
    });
    ExpectClose(AllRows(table)[1]["delta_score"], {0});
  }
}

TEST(Accessor, KeepsEverythingByDefault) {
  SparseTable table(MakeAccessor("ctr", 2));
  PushOne(table, 1, 1, 0);
  for (uint32_t day = 0; day < 100; ++day) {
    ASSERT_OK(table.BeginEndDay(MakeStep(1, 1, day)).Complete());
  }
  ExpectClose(AllRows(table)[1]["show"], {1});
}

TEST(Accessor, CountsPastWhatAFloatCan) {
  SparseTable table(MakeAccessor("ctr", 0));
  PushOne(table, 1, 1 << 24, 1 << 24);
  PushOne(table, 1, 1, 1);
  EXPECT_EQ(AllRows(table)[1]["show"][0], (1 << 24) + 1);
  EXPECT_EQ(AllRows(table)[1]["click"][0], (1 << 24) + 1);
}

TEST(Accessor, TrainsWithoutCountingAndNeverDividesByZero) {
  SparseTable table(MakeAccessor("ctr", 0));
  PushOne(table, 1, 2, 1, {1}, /*add_counts=*/false);
  ExpectClose(PullOne(table, 1), {0, 0, -0.025});
  PushOne(table, 2, 0, 0, {1});
  ExpectClose(PullOne(table, 2), {0, 0, -0.05});

  SparseTable unscaled(MakeAccessor("ctr", 0, {{"show_scale", 0}}));
  PushOne(unscaled, 1, 2, 1, {1});
  ExpectClose(PullOne(unscaled, 1), {2, 1, -0.05});
}

TEST(Accessor, ClipsWeightsButDoesNotHideNan) {
  SparseTable table(MakeAccessor("sparse", 0, {}, "sgd"));
  PushOne(table, 1, 1, 0, {1e9});
  ExpectClose(PullOne(table, 1), {-10});
  PushOne(table, 1, 1, 0, {NAN});
  WithRow(table, 1, [&](const psctl_rows& row) {
    EXPECT_THAT(CheckFinite(table.layout(), row).message(), HasSubstr("\"weight\" of key 1"));
  });
}

TEST(Accessor, InitialValuesDependOnSeedAndKeyAlone) {
  const auto start = [](uint64_t seed, uint64_t key, uint64_t keys_before) {
    SparseTable table(MakeAccessor("sparse", 4, {{"zero_init", 0}}));
    for (uint64_t i = 0; i < keys_before; ++i) PushOne(table, 100 + i, 1, 0, {}, true, seed);
    PushOne(table, key, 1, 0, {}, true, seed);
    return PullOne(table, key);
  };
  EXPECT_EQ(start(1, 7, 0), start(1, 7, 50));
  EXPECT_NE(start(1, 7, 0), start(2, 7, 0));
  EXPECT_NE(start(1, 7, 0), start(1, 8, 0));
  for (const float w : start(1, 7, 0)) EXPECT_TRUE(w != 0 && std::abs(w) <= 1e-4);
}

TEST(Accessor, AddsDifferencesWithoutTheOptimizer) {
  SparseTable table(MakeAccessor("ctr", 2, {{"initial_range", 0}}));
  const Accessor& accessor = table.accessor();
  PushOne(table, 1, 1, 0);
  const psctl_step step = MakeStep(1, 2, 0);
  const uint32_t feature = 0;
  const std::vector<double> inputs = {3, 1};
  const std::vector<float> differences = {0.5, -1, 2};
  std::vector<float> weights(3);
  WithRow(table, 1, [&](const psctl_rows& row) {
    const psctl_push push = {sizeof push, 1, &step, &feature, inputs.data(), differences.data()};
    EXPECT_EQ(accessor.functions().add_differences(accessor.self(), &row, &push), nullptr);
    EXPECT_EQ(accessor.functions().read_weights(accessor.self(), &row, weights.data()), nullptr);
  });
  EXPECT_EQ(weights, differences);
  ExpectClose(AllRows(table)[1]["show"], {4});
  ExpectClose(AllRows(table)[1]["vector_state"], {0});
}

TEST(RowLayout, ReadsHalfFloatsAndRefusesFieldsOutsideTheRow) {
  const std::vector<uint16_t> bits = {0x3c00, 0xc100, 0x0001, 0x3fc0};
  const RowField half = {"h", PSCTL_FIELD_F16, 0, 0, 3};
  EXPECT_EQ(std::get<float>(ReadField(half, bits.data(), 0)), 1);
  EXPECT_EQ(std::get<float>(ReadField(half, bits.data(), 1)), -2.5);
  EXPECT_EQ(std::get<float>(ReadField(half, bits.data(), 2)), 0x1p-24);
  EXPECT_EQ(std::get<float>(ReadField({"b", PSCTL_FIELD_BF16, 0, 6, 1}, bits.data(), 0)), 1.5);
  RowLayout layout;
  layout.head_bytes = 5;
  layout.fields = {half};
  EXPECT_THAT(layout.Validate().message(), HasSubstr("\"h\" lies outside"));
}

}  // namespace
}  // namespace psctl::test
