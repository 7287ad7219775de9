#include "engine/base/random.h"
#include "engine/job/subsets.h"
#include "tests/support/expect.h"
#include "tests/support/jobs.h"

namespace psctl::test {
namespace {

using ::testing::ElementsAre;

std::string Replace(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

std::string JobFault(const std::string& text, const Settings& settings = {}) {
  const Status status = ParseJob(text, settings).status();
  EXPECT_EQ(status.code(), Status::Code::kInvalidArgument);
  return status.message();
}

TEST(Job, AFaultNamesFileLineAndSetting) {
  const std::string job = TwoPhaseJob();
  EXPECT_EQ(JobFault(Replace(job, "workers", "wrokers")),
            "job.toml:25: train.wrokers: unknown setting; did you mean \"workers\"?");
  EXPECT_EQ(JobFault(Replace(job, "label =", "lable =")),
            "job.toml:2: data.lable: unknown setting; did you mean \"label\"?");
  EXPECT_EQ(JobFault(Replace(job, "[tables.ids]", "[tabels.ids]")),
            "job.toml:20: tabels: unknown setting; did you mean \"tables\"?");
  EXPECT_EQ(JobFault(Replace(job, "dim = 4", "dim = \"4\"")),
            "job.toml:21: tables.ids.dim: expected a whole number, not the string \"4\"");
  EXPECT_EQ(JobFault(Replace(job, "counts = true", "counts = 1")),
            "job.toml:32: phases.join.counts: expected true or false, not 1");
  EXPECT_EQ(JobFault(Replace(job, "\"mean\"", "\"maen\"")),
            "job.toml:18: features.2.pooling: expected one of sum, mean, not \"maen\"");
  EXPECT_THAT(JobFault(Replace(job, "dim = 4", "dim = = 4")),
              HasSubstr("job.toml:21: not valid TOML"));
  EXPECT_THAT(JobFault(""), HasSubstr("data.label: this setting is required"));
  EXPECT_THAT(JobFault(Replace(OnePhaseJob(), "[[phases]]", "[phases]")),
              HasSubstr("write [[phases]]"));
}

TEST(Job, TooFewPassesGetAdviceThatHelps) {
  const auto warning = [](const Settings& settings, uint64_t examples) {
    return Must(ParseJob(TwoPhaseJob(), settings)).LagWarning(0, 2, examples).value_or("");
  };
  EXPECT_THAT(warning({}, 5000), HasSubstr("set train.pass_rows to 500 or less"));
  EXPECT_THAT(warning({"train.max_passes=2"}, 5000), HasSubstr("raise train.max_passes"));
  EXPECT_THAT(warning({}, 2), ::testing::EndsWith("will score badly"));
}

TEST(Job, RefusesWhatItWouldNotHonour) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"train.workers=0", "train.workers: must be at least 1"},
      {"phases.join.optimizer.lr=1", "did you mean \"learning_rate\"?"},
      {"tables.ids.optimizer.plugin=adagrad", "did you mean \"ctr_adagrad\"?"},
      {"phases.join.batch_size=1", "unknown setting here, but known in train"},
      {"train.seed=1", "known at the top of the file"},
      {"phases.join.model.type=lr", "lr and fm have no hidden layers"},
      {"phases.join.model.cross_layers=3", "only dcn_v2"},
      {"phases.join.model={hidden=[], dropout=0.5}", "no hidden layers"},
      {"heads=[{label='a'}]", "each of [[heads]] has its own"},
      {"train.patience=2", "without data.eval"},
      {"train.decay=linear", "train.decay_steps"},
      {"train.decay_to=0.5", "set train.decay too"},
      {"dump.fields=a", "set dump.train or dump.eval too"},
      {"data.format=libsvm", "does not apply to the formats of tokens"},
      {"data.format=multislot", "list them in order"},
      {"features.1.buckets=[2, 1]", "ascending order"},
      {"features.2.kind=cross", "a cross has 2 to 8 columns"},
      {"train.batch_size=-1", "must be at least 1"},
      {"train.batch_size=6.5", "expected a whole number, not 6.5"},
      {"train.device=gpu", "expected one of cpu, cuda, not \"gpu\""},
      {"train.push_every=2", "in sync and collective mode"},
      {"cluster.addresses=host", "is not HOST:PORT"},
      {"updater={}", "only serves other trainers"},
      {"train.epochs=2", "train.allow_label_leak"},
      {"train.served_phase=jion", "expected one of join, update,"},
      {"train.eval_every_passes=1", "without data.eval"},
      {"features.0.pooling=mean", "only to sparse features"},
      {"features.0.separator=x", "its width is above 1"},
      {"features.1.transform=log1p", "only to dense features"},
      {"features.1.columns=clicked", "is the label"},
      {"features.1.columns=[\"a\", \"a\"]", "listed twice"},
      {"features.1.columns=C{9..1}", "a range must ascend"},
      {"features.1.columns=C{1..999}x{1..999}", "at most 65535 columns"},
      {"features.1.table=idz", "expected one of ids, not \"idz\""},
      {"data.columns=[\"clicked\", \"prize\"]", "data.columns has no \"price\"; did you mean"},
      {"tables.more.dim=2", "several tables (ids, more)"},
      {"tables.ids.accessor.plugin=sparse", "no table's accessor pulls counts"},
      {"tables.ids.accessor.plugin=ctx", "did you mean \"ctr\"?"},
      {"tables.ids.accessor.plugin=./missing.so", "/here/./missing.so"},
      {"tables.ids.accessor.plugin=" + TestPlugin("no_plugin"), "no psctl_plugin_v1"},
      {"tables.ids.optimizer.plugin=" + TestPlugin("probe1"), "not an optimizer"},
      {"tables.ids.accessor.embedx_treshold=1", "did you mean \"embedx_threshold\"?"},
      {"tables.ids.accessor.show_click_decay_rate=0.9", "set train.passes_per_day"},
      {"tables.ids.accessor.delta_threshold=1", "publishes none"},
      {"tables.ids.optimizer.beta1=0.5", "unknown setting"},
      {"phases.join.optimizer.learning_rate=nan", "must be from 0"},
      {"phases.join.optimizer.beta1=1", "must be from 0 to 0.9999999"},
      {"phases.join.trains=[]", "must train something"},
      {"phases.join.trains=id", "did you mean \"ids\"?"},
      {"phases.join.name=update", "two phases have this name"},
      {"phases.join.name=../x", "use letters"},
      {"phases.jion.counts=false", "did you mean \"join\"?"},
      {"phases.join.model.hidden=[64, 0]", "must be at least 1"},
      {"data.train=[a.csv]", "need quotes"},
      {"data.label=\xff", "not UTF-8"},
      {"seed.x=1", "expected a whole number"},
      {"train.workers.x=1", "workers is not a table"},
      {"workers", "expected KEY=VALUE"}};
  for (const auto& [setting, message] : cases) {
    EXPECT_THAT(JobFault(TwoPhaseJob(), {setting}), HasSubstr(message)) << setting;
  }
}

TEST(Job, SetTakesTomlOrBareText) {
  const Job job =
      Must(ParseJob(TwoPhaseJob(), {"phases.join.model.hidden=[64]", "train.mode=async",
                                    "data.label=2024", "data.eval=a=b #1.csv",
                                    "phases.1.optimizer={plugin=\"sgd\", learning_rate=1}"}));
  EXPECT_EQ(FormatValue(*job.ResolvedModel(0).Find("hidden")), "[64]");
  EXPECT_EQ(job.train.mode, TrainSpec::Mode::kAsync);
  EXPECT_EQ(job.targets[0].column, "2024");
  EXPECT_THAT(job.phases[1].optimizer->choice().numbers, ElementsAre(1));
  // A path starts from where it was written.
  EXPECT_THAT(job.data.train.patterns, ElementsAre("/train.csv"));
  EXPECT_THAT(job.data.eval.patterns, ElementsAre("/here/a=b #1.csv"));
}

TEST(Job, ALonePhaseNeedsNoNameWhereverItIsWritten) {
  const Job job = Must(ParseJob(TwoPhaseJob(), {"phases=[{}]", "phases.train.model.hidden=[7]"}));
  EXPECT_EQ(FormatValue(*job.ResolvedModel(0).Find("hidden")), "[7]");
}

TEST(Job, ExpandsRanges) {
  const Job job =
      Must(ParseJob(OnePhaseJob(), {R"(features.0.columns=["I{9..10}", "d{08..09}{x}"])"}));
  std::vector<std::string> columns;
  for (const DenseFeature& feature : job.dense) columns.push_back(feature.column);
  EXPECT_THAT(columns, ElementsAre("I9", "I10", "d08{x}", "d09{x}"));
}

TEST(Job, OnlyTheLastPhaseThatTrainsATablePushesCounts) {
  const Job job =
      Must(ParseJob(TwoPhaseJob(), {"tables.a.dim=1", "features.1.table=ids", "features.2.table=a",
                                    "phases.join.trains=sparse", "phases.update.trains=ids"}));
  using enum Phase::Push;
  EXPECT_THAT(job.phases[0].pushes, ElementsAre(kGradientsAndCounts, kGradients));
  EXPECT_THAT(job.phases[1].pushes, ElementsAre(kNone, kGradientsAndCounts));
}

TEST(Job, TheScalarMayHaveItsOwnOptimizer) {
  const Job job = Must(ParseJob(OnePhaseJob(), {"tables.ids.scalar_optimizer.plugin=ftrl"}));
  EXPECT_EQ(job.tables[0].accessor->scalar_optimizer().choice().plugin->name(), "ftrl");
  EXPECT_EQ(job.tables[0].accessor->vector_optimizer().choice().plugin->name(), "rowwise_adagrad");
}

TEST(Job, TheResolvedJobResolvesToItself) {
  const Job job = Must(ParseJob(TwoPhaseJob(), {"features.2.separator=\"\\t\\\"\\\\é\""}));
  const std::string resolved = FormatDocument(job.resolved);
  const Job again = Must(ParseJob(resolved));
  EXPECT_EQ(FormatDocument(again.resolved), resolved);
  EXPECT_EQ(again.slots.back().sources[0].separator, "\t\"\\é");
  ASSERT_OK(CheckSameModel(job, again));
}

TEST(Job, AnyDamageToTheTextGivesAJobOrOneLine) {
  const std::string job = FormatDocument(Must(ParseJob(TwoPhaseJob())).resolved);
  constexpr std::string_view kNoise = "[]{}=\".,\n#-09ae \\";
  Random random(1);
  for (int round = 0; round < 600; ++round) {
    std::string text = job;
    for (size_t edits = 1 + random.Below(3); edits > 0; --edits) {
      text.replace(random.Below(text.size()), random.Below(2) * random.Below(30), random.Below(2),
                   kNoise[random.Below(kNoise.size())]);
    }
    const Status status = ParseJob(text).status();
    if (status.ok()) continue;
    EXPECT_EQ(status.code(), Status::Code::kInvalidArgument);
    EXPECT_THAT(status.message(), ::testing::MatchesRegex("job.toml:[0-9]+: [^\n]+"));
  }
}

}  // namespace
}  // namespace psctl::test
