#include "engine/html_report/run_summary.h"

#include <set>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_layout.h"
#include "engine/checkpoint/table_growth.h"
#include "engine/html_report/curves.h"
#include "engine/html_report/sample_analysis.h"
#include "engine/html_report/slicing.h"
#include "engine/html_report/test_rows.h"
#include "engine/job/former_defaults.h"
#include "engine/report/evaluate_model.h"

namespace psctl {
namespace {

// Tells whether two runs are scored on the same rows, whatever features they read from them.
uint32_t HashRows(const RowSample::Source& source, const RowSample& sample) {
  uint64_t hash = sample.Fingerprint();
  for (const DataFile& file : source.files) hash = Hash(BaseName(file.path), hash + file.bytes);
  return static_cast<uint32_t>(hash);
}

class RunSummarizer {
 public:
  RunSummarizer(const ReaderEnv& env, const PluginLoader& plugins, const std::string& run)
      : env_(env), plugins_(plugins), run_(run) {}

  Result<RunSummary> Summarize(const std::vector<DataFile>& eval, const AnalysisOptions& options) {
    PageData& data = summary_.data;
    for (const char* list : {"curves", "tables", "heads"}) data[list] = PageData::array();
    data["problems"] = PageData::object();
    Note("curves", AddCurves());
    Note("tables", WithCheckpoint(env_.files, run_, Pick::kNewest,
                                  [this](const Checkpoint& newest) { return AddState(newest); }));
    if (summary_.settings.empty()) Note("settings", AddResolvedJob());
    if (options.sample.rows == 0U) {
      data["problems"]["model"] = "--rows 0 asked for no scores";
      return std::move(summary_);
    }
    Status scored = WithCheckpoint(env_.files, run_, Pick::kBest, [&](const Checkpoint& best) {
      return AddAnalysis(best, eval, options);
    });
    if (scored.code() == Status::Code::kStopped) return scored;
    Note("model", scored);
    return std::move(summary_);
  }

 private:
  // The page may be passed on, so it gets no message that can quote a row.
  void Note(const char* part, const Status& status) {
    if (status.ok()) return;
    if (warnings_.insert(status.message()).second) {
      env_.logger->Warning(
          fmt::format("the report of {} is incomplete: {}", run_, status.message()));
    }
    summary_.data["problems"][part] =
        status.code() == Status::Code::kBadRow || status.code() == Status::Code::kBadData
            ? "the data is malformed, or does not fit the model; psctl report printed where"
            : WithoutUrlSecrets(status.message());
  }

  Status AddCurves() {
    const std::string path = JoinPath(run_, kMetricsName);
    PSCTL_ASSIGN(Curves curves, ReadCurves(env_.files, path));
    summary_.data["curves"] = std::move(curves.series);
    if (curves.unreadable_lines == 0) return {};
    return Failed("{}: {} of its lines cannot be read", path, curves.unreadable_lines);
  }

  Status AddSettings(std::string_view text, const std::string& name) {
    PSCTL_ASSIGN(Value settings, ParseToml(text, name, ""));
    PSCTL_ASSIGN(const Job job, ReadStoredJob(text, name, nullptr));
    AddImpliedSettings(&settings);
    summary_.settings = FlattenSettings(settings);
    if (job.is_updater) return {};
    const Phase& served = job.phases[job.served_phase];
    summary_.data.update({{"served_phase", served.name}, {"model", served.model.type}});
    summary_.data["heads"] = PageData::array();
    for (const Head& head : job.heads) summary_.data["heads"].push_back(head.name);
    // The log calls held-out rows "eval" unless the job has both.
    summary_.data["eval_is_held_out"] = job.data.eval.patterns.empty();
    return {};
  }

  Status AddResolvedJob() {
    const std::string path = JoinPath(run_, kResolvedJobName);
    PSCTL_ASSIGN(const std::string text, ReadFile(env_.files, path, size_t{64} << 20));
    return AddSettings(text, path);
  }

  // Checkpoints of psctl 0.1.0 have no record of growth, but those that are left give some points.
  Result<StoredGrowth> ReadGrowth(const proto::Manifest& newest) const {
    if (!newest.growth().empty()) return newest.growth();
    proto::Manifest record;
    PSCTL_ASSIGN(const auto names, ListCheckpoints(env_.files, run_));
    for (const CheckpointName& name : names) {
      auto checkpoint = Checkpoint::Open(env_.files, name.path);
      if (checkpoint.ok()) *record.mutable_growth() = ExtendGrowth(record, checkpoint->manifest);
    }
    return record.growth();
  }

  Status AddState(const Checkpoint& newest) {
    const proto::Manifest& manifest = newest.manifest;
    PSCTL_ASSIGN(const StoredGrowth growth, ReadGrowth(manifest));
    PageData tables = PageData::array();
    for (const proto::StoredTable& table : manifest.tables()) {
      PageData data = {{"name", table.name()},
                       {"dim", table.dim()},
                       {"keys", CountKeys(table)},
                       {"bytes", CountBytes(table)},
                       {"growth", PageData::array()}};
      for (const proto::TableGrowth& record : growth) {
        if (record.table() != table.name()) continue;
        for (const proto::TableGrowth::Point& point : record.points()) {
          data["growth"].push_back(
              {{"pass", point.passes()}, {"rows", point.examples()}, {"keys", point.keys()}});
        }
      }
      tables.push_back(std::move(data));
    }
    summary_.data.update(
        {{"tables", tables}, {"passes", manifest.passes()}, {"rows", manifest.examples()}});
    return AddSettings(manifest.job(), "the job in " + newest.directory);
  }

  Status AddAnalysis(const Checkpoint& best, const std::vector<DataFile>& eval,
                     const AnalysisOptions& options) {
    if (best.manifest.examples() == 0) return Failed("no checkpoint has a trained pass yet");
    PSCTL_ASSIGN(Job saved, best.SavedJob(nullptr));
    PSCTL_TRY(FindMovedFrames(env_.files, run_, &saved.data));
    ReaderEnv quiet = env_;
    quiet.logger = nullptr;  // Training has warned of these files.
    PSCTL_ASSIGN(const TestRows rows, ChooseTestRows(quiet, run_, best, saved, eval));

    Model::Reading reading = {{}, true};
    if (!options.slice_by.empty()) reading.overrides = {SliceBySetting(options.slice_by)};
    PSCTL_ASSIGN(const auto model,
                 Model::Load(env_.files, rows.checkpoint, reading, &plugins_, options.placement));
    Job job = model->job();
    job.data.max_bad_rows = saved.data.max_bad_rows;
    if (rows.are_the_jobs) {
      job.data.format = saved.data.format;
      job.data.command = saved.data.command;
      job.data.command_directory = saved.data.command_directory;
    }
    AddSliceCandidates(&job);
    const size_t most = options.sample.rows.value_or(RowSample::kDefaultRows);
    PSCTL_ASSIGN(const RowSample sample, RowSample::Draw(rows.are_the_jobs ? quiet : env_, job,
                                                         rows.source, most, options.sample.seed));
    PSCTL_ASSIGN(PageData analysis, AnalyzeSample(env_, *model, job, sample, options.sample));
    analysis.update({{"pass", model->version()->manifest.passes()},
                     {"source", rows.description},
                     {"trained_on", rows.are_trained_on},
                     {"rows", sample.size()},
                     {"rows_hash", HashRows(rows.source, sample)},
                     {"rows_read", sample.rows_read()},
                     {"read_all", sample.read_all()}});
    summary_.data["analysis"] = std::move(analysis);
    if (rows.are_trained_on) {
      env_.logger->Warning(fmt::format(
          "{} is scored on rows that it trained on, which flatters it; give others with --eval",
          run_));
    }
    return {};
  }

  const ReaderEnv& env_;
  const PluginLoader& plugins_;
  const std::string& run_;
  RunSummary summary_;
  std::set<std::string> warnings_;
};

}  // namespace

Result<RunSummary> SummarizeRun(const ReaderEnv& env, const PluginLoader& plugins,
                                const std::string& run, const std::vector<DataFile>& eval,
                                const AnalysisOptions& options) {
  return RunSummarizer(env, plugins, run).Summarize(eval, options);
}

}  // namespace psctl
