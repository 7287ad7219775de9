#include "engine/job/job.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/job/readers.h"

namespace psctl {
namespace {

constexpr size_t kMaxJobBytes = 4 << 20;
constexpr int64_t kMaxThreads = 1024;
constexpr int64_t kMaxBatchRows = 1 << 20;
constexpr int64_t kMaxPassRows = 1'000'000'000;
constexpr int64_t kMaxCount = INT32_MAX;

void ReadTrain(Section& section, Job* job) {
  TrainSpec& train = job->train;
  train.mode = section.Choice<TrainSpec::Mode>("mode", "async", {"async", "sync"});
  train.workers = section.Integer("workers", 1, 1, kMaxThreads);
  train.batch_size = section.Integer("batch_size", 128, 1, kMaxBatchRows);
  train.epochs = section.Integer("epochs", 1, 1, kMaxCount);
  train.shuffle = section.Boolean("shuffle", true);
  section.Choice<int>("precision", "fp32", {"fp32"});
  train.pass_rows = section.OptionalInteger("pass_rows", 1, kMaxPassRows);
  train.max_passes = section.OptionalInteger("max_passes", 1, INT64_MAX);
  train.passes_per_day = section.OptionalInteger("passes_per_day", 1, kMaxCount);
  train.eval_every_passes = section.OptionalInteger("eval_every_passes", 1, kMaxCount);
  if (train.eval_every_passes && job->data.eval.patterns.empty()) {
    section.Fail("eval_every_passes", "there is nothing to evaluate without data.eval");
  }
}

// The settings of [train] that speak of phases.
void ReadPhaseChoices(Section& section, Job* job) {
  std::vector<std::string> names;
  for (const Phase& phase : job->phases) names.push_back(phase.name);
  job->served_phase = section.Choice<size_t>("served_phase", names[0], names);

  const bool leak_allowed = section.Boolean("allow_label_leak", false);
  for (const Phase& phase : job->phases) {
    if (phase.counts && job->train.epochs > 1 && !leak_allowed) {
      section.Fail(
          "epochs",
          fmt::format("in a second epoch the counts that phase \"{}\" reads would hold its "
                      "own labels; use one epoch, or set train.allow_label_leak = true",
                      phase.name));
    }
  }
}

}  // namespace

void CheckName(Section& section, std::string_view key, const std::string& name) {
  constexpr size_t kMaxNameBytes = 100;
  if (!IsPlainName(name) || name.size() > kMaxNameBytes) {
    section.Fail(
        key, fmt::format("use letters, digits, _ and - in a name, and at most {}", kMaxNameBytes));
  }
}

bool Phase::TrainsAnyTable() const {
  return std::any_of(pushes.begin(), pushes.end(), [](Push push) { return push != Push::kNone; });
}

bool Job::LagsBehindTable(size_t phase) const {
  for (size_t table = 0; table < tables.size(); ++table) {
    for (size_t first = 0; first < phases.size(); ++first) {
      if (phases[first].pushes[table] == Phase::Push::kNone) continue;
      if (first > phase) return true;
      break;
    }
  }
  return false;
}

std::optional<std::string> Job::LagWarning(size_t phase, uint64_t passes, uint64_t examples) const {
  constexpr uint64_t kMinPasses = 4;
  if (passes >= kMinPasses || !LagsBehindTable(phase)) return std::nullopt;
  return fmt::format(
      "phase \"{}\" learns from the tables as they were before each pass, and {}, so its net "
      "will score badly; set train.pass_rows to {} or less",
      phases[phase].name,
      passes == 1 ? "with one pass it has only seen empty tables"
                  : fmt::format("{} passes are too few for that", passes),
      std::max<uint64_t>(examples / 10, 1));
}

Result<Job> ReadJob(Value document, const PluginLoader* plugins) {
  Job job;
  Faults faults;
  Section root(&document, "", &faults);
  job.seed = root.Integer("seed", 1, 0, INT64_MAX);
  ReadData(root.Table("data"), &job);

  // Plugins need to know whether days end, and some of [train] needs to know the phases.
  Section train = root.Table("train");
  ReadTrain(train, &job);
  ReadTables(root.Table("tables"), plugins, &job);
  ReadFeatures(root, &job);
  ReadPhases(root, plugins, &job);
  ReadPhaseChoices(train, &job);
  train.Finish();

  Section checkpoint = root.Table("checkpoint");
  job.checkpoint.every_passes = checkpoint.OptionalInteger("every_passes", 0, kMaxCount);
  job.checkpoint.keep = checkpoint.Integer("keep", 3, 1, kMaxCount);
  checkpoint.Finish();

  Section cluster = root.Table("cluster");
  job.servers = cluster.Integer("servers", 1, 1, kMaxThreads);
  cluster.Finish();

  root.Finish();
  PSCTL_TRY(faults.status());
  job.resolved = std::move(document);
  return job;
}

Result<Job> ReadStoredJob(std::string_view text, const std::string& name,
                          const PluginLoader* plugins) {
  auto document = ParseToml(text, name, "");
  auto job = document.ok() ? ReadJob(std::move(*document), plugins) : document.status();
  if (!job.ok()) return Failed("{}", job.status().message());
  return job;
}

Result<Job> LoadJob(FileSystem& files, const PluginLoader& plugins, const std::string& path,
                    const std::vector<std::string>& overrides) {
  auto text = ReadFile(files, path, kMaxJobBytes);
  if (!text.ok()) return InvalidArgument("{}", text.status().message());
  PSCTL_ASSIGN(const std::string job_directory, files.RealPath(DirName(path)));
  PSCTL_ASSIGN(Value document, ParseToml(*text, path, job_directory));
  for (const std::string& assignment : overrides) {
    PSCTL_ASSIGN(const std::string here, files.RealPath("."));
    PSCTL_TRY(Override(assignment, here, &document));
  }
  return ReadJob(std::move(document), &plugins);
}

}  // namespace psctl
