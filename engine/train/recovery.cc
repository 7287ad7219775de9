#include "engine/train/recovery.h"

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/job/former_defaults.h"
#include "engine/job/subsets.h"
#include "engine/migrate/warm_start.h"
#include "engine/publish/gate.h"
#include "engine/saved_model/destination.h"
#include "engine/train/early_stopping.h"
#include "engine/train/pass_cut.h"

namespace psctl {
namespace {

std::set<std::string> FeatureColumns(const Job& job) {
  std::set<std::string> columns;
  for (const DenseFeature& feature : job.dense) columns.insert(feature.column);
  for (const Slot& slot : job.slots) {
    for (const IdSource& source : slot.sources) columns.insert(source.column);
  }
  return columns;
}

// The untrained checkpoint is normally ignored, so that any setting may still change. It is loaded
// only if it records a decision: a rewind to it, or permission to replace published versions.
bool HasRecord(const proto::Manifest& untrained) {
  return untrained.publishing().version() > 0 || untrained.online().skipped_size() > 0;
}

// Appends advice to a failure that the user can fix.
Status Advise(const Status& failure, std::string_view advice) {
  if (failure.code() != Status::Code::kInvalidArgument) return failure;
  return InvalidArgument("{}; {}", failure.message(), advice);
}

constexpr std::string_view kStartOver = "to start over, use --restart or another --output";

class Recovery {
 public:
  Recovery(const Environment& environment, const Job& job, const Plan& plan,
           TrainingBackend& backend, RunDirectory& run, const ResumeReading& resume,
           const StartOptions& options)
      : environment_(environment),
        job_(job),
        plan_(plan),
        backend_(backend),
        run_(run),
        resume_(resume),
        options_(options) {}

  Result<StartingPoint> Run() {
    if (options_.restart) {
      bool has_saved = false;
      PSCTL_TRY(EmptyServers(&has_saved).status());
      if (!has_saved) return StartAfresh();
    }
    PSCTL_ASSIGN(const auto checkpoints, ListCheckpoints(environment_.files, run_.path()));
    std::vector<std::pair<std::string, Status>> damaged;
    std::vector<std::pair<std::string, std::string>> unsuited;
    std::optional<StartingPoint> start;
    bool has_whole_pass = false;
    for (auto next = checkpoints.rbegin(); !start && next != checkpoints.rend(); ++next) {
      if (!next->id.is_trained()) break;
      has_whole_pass = has_whole_pass || next->id.passes > 0;
      const Status status = [&]() -> Status {
        PSCTL_ASSIGN(Checkpoint checkpoint, Checkpoint::Open(environment_.files, next->path));
        PSCTL_ASSIGN(const std::string obstacle, FindObstacleToCut(checkpoint));
        if (!obstacle.empty()) {
          unsuited.emplace_back(next->path, obstacle);
          return {};
        }
        PSCTL_ASSIGN(start, StartFrom(std::move(checkpoint)));
        return {};
      }();
      if (status.code() != Status::Code::kCorruption) PSCTL_TRY(status);
      if (!status.ok()) damaged.emplace_back(next->path, status);
    }
    if (!start && has_whole_pass && !damaged.empty()) {
      return Corruption("{}; no older checkpoint is sound, so restore the file or use --restart",
                        damaged[0].second.message());
    }
    if (!start) {
      PSCTL_ASSIGN(start, checkpoints.empty() ? StartAfresh() : StartUntrained());
    }
    if (options_.replace_published) PSCTL_TRY(CheckDestination());
    for (const auto& [path, obstacle] : unsuited) {
      PSCTL_TRY(SetCutAside(environment_.logger, run_, path, obstacle));
    }
    for (const auto& [path, damage] : damaged) {
      PSCTL_ASSIGN(const std::string kept, run_.SetAside(path, RunDirectory::Aside::kDamaged));
      environment_.logger.Warning(
          fmt::format("{}; going back to an older checkpoint, and keeping this one as {}",
                      damage.message(), kept));
    }
    return std::move(*start);
  }

 private:
  // Returns why the job cannot go on from a checkpoint's cut, or "" if it can or there is none.
  Result<std::string> FindObstacleToCut(const Checkpoint& checkpoint) const {
    const proto::Manifest& manifest = checkpoint.manifest;
    if (!manifest.has_cut()) return std::string();
    PSCTL_ASSIGN(const Job saved, checkpoint.SavedJob(nullptr));
    if (saved.train.batch_size != job_.train.batch_size) {
      return fmt::format("train.batch_size was {}, and is now {}", saved.train.batch_size,
                         job_.train.batch_size);
    }
    if (manifest.cut().batching() != HashBatching(job_)) {
      return std::string(
          "the job now has another train.mode, train.shuffle or number of "
          "workers, or differs in whether it has dump.train or metrics by user or slice");
    }
    if (job_.train.max_passes.value_or(UINT64_MAX) <= manifest.passes() ||
        IsOutOfPatience(job_, manifest) ||
        (job_.online && manifest.online().next_minute() >= job_.online->end)) {
      return std::string("the job now ends before that pass");
    }
    if (!checkpoint.CheckFits(job_).ok()) return std::string("the model has changed");
    // Until a whole pass has been saved, any setting may change, and applies from the start.
    const std::vector<std::string> changed = ChangedTrainingSettings(saved, job_);
    return manifest.passes() > 0 || changed.empty() ? ""
                                                    : "the job has changed " + Join(changed, ", ");
  }

  // Each attempt gets a new admin client, because a client is unusable after a failure.
  Result<StartingPoint> EmptyServers(bool* has_saved = nullptr) {
    PSCTL_ASSIGN(AdminClient admin, backend_.ConnectAdmin());
    PSCTL_ASSIGN(const bool saved, admin.Reset(job_));
    if (has_saved != nullptr) *has_saved = saved;
    return StartingPoint{std::move(admin)};
  }

  // A trained run leaves this check to its VersionCopier, so that it can resume during an outage.
  Status CheckDestination() const {
    if (!job_.publish || !job_.publish->to) return {};
    Destination destination(environment_.files, run_.path(), *job_.publish->to);
    PSCTL_ASSIGN(const std::optional<VersionName> foreign, destination.FindForeignVersion());
    if (!foreign) return {};
    if (options_.replace_published) return destination.AllowReplacing();
    return InvalidArgument(
        "publish.to: another run has published {}, and this one would put a barely trained model "
        "in its place on the servers; choose another folder, or add --replace-published",
        destination.PathOf(*foreign));
  }

  // `allowed` is the newest version that an untrained model has been allowed to follow.
  Status CheckMayReplace(uint64_t allowed) const {
    PSCTL_TRY(CheckDestination());
    const std::string folder = ExportsFolder(run_.path());
    PSCTL_ASSIGN(const auto versions, ListVersions(environment_.files, folder));
    if (versions.empty() || versions.back().number <= allowed || options_.replace_published) {
      return {};
    }
    return InvalidArgument(
        "{} has published {}, and {} would put a barely trained model in its place on the servers; "
        "{}use another --output, or add --replace-published",
        run_.path(), JoinPath(folder, versions.back().ToString()),
        options_.restart ? "--restart" : "has no trained checkpoint. Starting over",
        options_.restart ? "go on with --migrate, " : "restore its checkpoints, ");
  }

  Result<StartingPoint> StartUntrained() {
    auto untrained = Checkpoint::Open(environment_.files, run_.CheckpointPath({}));
    if (untrained.status().code() == Status::Code::kCorruption) return StartAfresh();
    PSCTL_TRY(untrained.status());
    if (!HasRecord(untrained->manifest)) return StartAfresh();
    PSCTL_TRY(CheckMayReplace(untrained->manifest.publishing().version()));
    return StartFrom(std::move(*untrained));
  }

  Result<StartingPoint> StartAfresh() {
    PSCTL_TRY(CheckMayReplace(0));
    std::optional<StartingPoint> start;
    if (job_.train.init_from) {
      PSCTL_TRY(WarmStart::With(environment_.files, job_, plan_.shapes,
                                [&](const WarmStart& warm) -> Status {
                                  PSCTL_ASSIGN(start, StartWarm(warm));
                                  return {};
                                }));
    } else {
      PSCTL_ASSIGN(start, EmptyServers());
      start->manifest = NewManifest(job_, plan_.shapes);
      for (size_t phase = 0; phase < job_.phases.size(); ++phase) {
        PSCTL_TRY(start->admin.SetNet(phase, plan_.shapes[phase].InitialValues(job_, phase)));
      }
    }
    PSCTL_ASSIGN(*start->manifest.mutable_early_stopping(), ResumeRecord(job_, plan_, {}));
    return std::move(*start);
  }

  // `checkpoint` is as for AdminClient::Inherit.
  Result<StartingPoint> Transfer(const WarmStart& warm, const std::string& checkpoint,
                                 proto::Manifest manifest) {
    PSCTL_ASSIGN(StartingPoint start, EmptyServers());
    PSCTL_TRY(start.admin.Inherit(checkpoint, manifest.origin().steps()));
    for (size_t phase = 0; phase < job_.phases.size(); ++phase) {
      PSCTL_ASSIGN(const DenseValues values, warm.NetValues(environment_.files, phase));
      PSCTL_TRY(start.admin.SetNet(phase, values));
    }
    start.manifest = std::move(manifest);
    return start;
  }

  void DescribeTransfer(const char* verb, const WarmStart& warm) const {
    Logger& logger = environment_.logger;
    const proto::Manifest& source = warm.source().manifest;
    logger.Info(fmt::format(
        "{} from {}{}", verb, warm.source().directory,
        source.imported() ? "" : fmt::format(", after {} examples", source.examples())));
    for (const std::string& line : warm.Describe()) logger.Info("  " + line);
    for (const std::string& warning : warm.Warnings(plan_.eval)) logger.Warning(warning);
  }

  // Continues where the earlier run stopped. Training on its time splits again would count them
  // twice, and would include those that it was told to skip.
  Status InheritPosition(const WarmStart& warm, proto::Manifest* manifest) const {
    const proto::Manifest& source = warm.source().manifest;
    const int64_t minute = source.online().next_minute();
    const std::optional<OnlineSpec>& earlier = warm.earlier_job().online;
    if (!job_.online || job_.online->replay || !earlier || minute == 0) return {};
    if (minute >= job_.online->end) {
      return InvalidArgument(
          "that run has trained up to {}, which is past online.end_day; to train on the same days "
          "again, set online.replay",
          TimeSplitName(minute));
    }
    std::vector<Period> skipped = SkippedPeriods(source);
    skipped.insert(skipped.end(), earlier->skip.begin(), earlier->skip.end());
    StoreSkippedPeriods(skipped, manifest);
    manifest->mutable_online()->set_next_minute(minute);
    return resume_(*manifest);
  }

  Result<StartingPoint> StartWarm(const WarmStart& warm) {
    PSCTL_TRY(warm.CheckNoLabelLeak(plan_.train));
    proto::Manifest manifest = NewManifest(job_, plan_.shapes);
    *manifest.mutable_origin() = warm.origin();
    manifest.set_days(warm.days());
    // Keep the earlier fits, because the inherited weights assume the same scaling and bins.
    *manifest.mutable_fits() = warm.source().manifest.fits();
    PSCTL_TRY(InheritPosition(warm, &manifest));
    PSCTL_ASSIGN(StartingPoint start, Transfer(warm, warm.source().directory, manifest));
    DescribeTransfer("starting", warm);
    if (const int64_t minute = manifest.online().next_minute(); minute > 0) {
      environment_.logger.Info("  logs: what lies before " + TimeSplitName(minute) +
                               " has been trained");
    }
    return start;
  }

  // Once a run has begun, it no longer needs its origin, which may have been moved or deleted.
  Status CheckOrigin(const proto::Manifest& saved) const {
    const std::optional<std::string>& path = job_.train.init_from;
    if (!path) return {};
    const std::string& origin = saved.origin().checkpoint();
    if (origin.empty()) {
      return InvalidArgument("{}: this run began without it", job_.train.init_from_place);
    }
    auto real = environment_.files.RealPath(*path);
    if (real.ok() && origin != *real && DirName(DirName(origin)) != *real) {
      environment_.logger.Warning(
          fmt::format("{}: this run began from {}, and goes on from its own checkpoint; to begin "
                      "again from {}, "
                      "use --restart",
                      job_.train.init_from_place, origin, *real));
    }
    return {};
  }

  // Combines the saved counters, position and records with the current job, tables and nets.
  Result<proto::Manifest> CarryOver(proto::Manifest saved) const {
    PSCTL_ASSIGN(*saved.mutable_early_stopping(),
                 ResumeRecord(job_, plan_, saved.early_stopping()));
    saved.clear_tables();
    saved.clear_nets();
    saved.clear_publishing();  // The Publisher holds that record.
    saved.clear_optional_columns();
    saved.MergeFrom(NewManifest(job_, plan_.shapes));
    return saved;
  }

  // The checkpoint is not changed, so a migration that is interrupted before the next save is
  // simply repeated.
  Result<StartingPoint> Migrate(const Checkpoint& checkpoint) {
    PSCTL_ASSIGN(const WarmStart warm,
                 WarmStart::Of(environment_.files, checkpoint, job_, plan_.shapes));
    proto::Manifest saved = checkpoint.manifest;
    // The best pass of the old model is no longer a candidate for export.
    saved.clear_early_stopping();
    saved.clear_best_epoch();
    // The new parts of the model need the full learning rates.
    saved.clear_plateau();
    PSCTL_ASSIGN(proto::Manifest manifest, CarryOver(saved));
    if (job_.train.patience) {
      manifest.mutable_early_stopping()->set_evaluated_pass(saved.passes());
    }
    // Rescale the step count, so that each phase keeps its place in its schedule even if the number
    // of phases has changed. The origin makes up the rest, so that plugins never see a step number
    // decrease.
    manifest.set_steps(saved.steps() / saved.nets_size() * job_.phases.size());
    const uint64_t all_steps = warm.origin().steps();
    manifest.mutable_origin()->set_steps(all_steps - std::min(all_steps, manifest.steps()));
    Gate::NoteMigration(job_, manifest.mutable_gate());
    PSCTL_ASSIGN(StartingPoint start, Transfer(warm, BaseName(checkpoint.directory), manifest));
    DescribeTransfer("migrating", warm);
    return start;
  }

  Result<StartingPoint> Load(const Checkpoint& checkpoint) {
    PSCTL_ASSIGN(proto::Manifest manifest, CarryOver(checkpoint.manifest));
    PSCTL_ASSIGN(StartingPoint start, EmptyServers());
    PSCTL_TRY(start.admin.Load(checkpoint));
    start.manifest = std::move(manifest);
    environment_.logger.Info("resuming from " + checkpoint.directory);
    return start;
  }

  Result<StartingPoint> StartFrom(Checkpoint checkpoint) {
    PSCTL_TRY(Advise(CheckOrigin(checkpoint.manifest), kStartOver));
    const Status fit = checkpoint.CheckFits(job_);
    const bool migrates = options_.migrate && fit.code() == Status::Code::kInvalidArgument;
    if (!migrates) {
      PSCTL_TRY(
          Advise(fit, fmt::format("to go on with what still fits, use --migrate; {}", kStartOver)));
    }
    PSCTL_TRY(Advise(resume_(checkpoint.manifest), kStartOver));
    PSCTL_ASSIGN(StartingPoint start, migrates ? Migrate(checkpoint) : Load(checkpoint));
    start.migrates = migrates;
    // Converted rows do not show how they differ from the newest version.
    if (migrates && checkpoint.manifest.has_publishing()) {
      checkpoint.manifest.mutable_publishing()->clear_tracked_settings();
    }
    start.checkpoint = std::move(checkpoint);
    return start;
  }

  const Environment& environment_;
  const Job& job_;
  const Plan& plan_;
  TrainingBackend& backend_;
  RunDirectory& run_;
  const ResumeReading& resume_;
  const StartOptions& options_;
};

}  // namespace

Status SetCutAside(Logger& logger, RunDirectory& run, const std::string& cut,
                   std::string_view why) {
  PSCTL_ASSIGN(const std::string kept, run.SetAside(cut, RunDirectory::Aside::kRewound));
  logger.Warning(fmt::format(
      "{} is from inside a pass, and {}; going back to the checkpoint before it, and keeping this "
      "one as {}",
      cut, why, kept));
  return {};
}

Status CheckOutput(FileSystem& files, const Job& job, const std::string& output) {
  if (job.train.init_from) {
    PSCTL_ASSIGN(const std::string origin, RealPathIfPresent(files, *job.train.init_from));
    PSCTL_ASSIGN(const std::string run, files.RealPath(output));
    if (origin == run || DirName(origin) == CheckpointsFolder(run)) {
      return InvalidArgument(
          "{}: a run cannot start from itself; use --migrate, or another --output",
          job.train.init_from_place);
    }
  }
  PSCTL_ASSIGN(const auto checkpoints, ListCheckpoints(files, output));
  if (checkpoints.empty()) return {};
  auto newest = Checkpoint::Open(files, checkpoints.back().path);
  if (newest.status().code() == Status::Code::kIoError) return newest.status();
  if (!newest.ok() || !newest->manifest.imported()) return {};
  return InvalidArgument(
      "{}: this holds imported tables; name it in train.init_from, and choose another --output",
      output);
}

Result<std::set<std::string>> FindAddedColumns(FileSystem& files, const Job& job,
                                               const std::string& output) {
  std::set<std::string> added;
  PSCTL_ASSIGN(const std::optional<Job> saved, NewestSavedJob(files, output));
  if (!saved) return added;
  const std::set<std::string> before = FeatureColumns(*saved);
  for (const std::string& column : FeatureColumns(job)) {
    if (!before.contains(column) || saved->data.optional_columns.contains(column)) {
      added.insert(column);
    }
  }
  // A label column is never optional, even if it has also become a feature.
  for (const Target& target : job.targets) added.erase(target.column);
  return added;
}

Result<std::optional<Job>> NewestSavedJob(FileSystem& files, const std::string& run) {
  PSCTL_ASSIGN(const auto checkpoints, ListCheckpoints(files, run));
  for (auto next = checkpoints.rbegin(); next != checkpoints.rend() && next->id.passes > 0;
       ++next) {
    auto checkpoint = Checkpoint::Open(files, next->path);
    if (checkpoint.status().code() == Status::Code::kCorruption) continue;
    PSCTL_TRY(checkpoint.status());
    if (checkpoint->manifest.imported()) break;
    PSCTL_ASSIGN(Job saved, checkpoint->SavedJob(nullptr));
    return std::optional(std::move(saved));
  }
  return std::optional<Job>();
}

Result<Job> WithFormerDefaults(FileSystem& files, const PluginLoader& plugins, Job job,
                               const std::optional<std::string>& run) {
  if (run) {
    PSCTL_ASSIGN(const std::optional<Job> saved, NewestSavedJob(files, *run));
    if (saved) return KeepFormerDefaults(job, *saved, Continuation::kResume, plugins);
  }
  if (!job.train.init_from) return job;
  const Status status = WithCheckpoint(
      files, *job.train.init_from, Pick::kBest, [&](const Checkpoint& origin) -> Status {
        PSCTL_ASSIGN(const Job earlier, origin.SavedJob(nullptr));
        PSCTL_ASSIGN(job, KeepFormerDefaults(job, earlier, Continuation::kWarmStart, plugins));
        return {};
      });
  // The warm start will report any other failure, with a better message.
  if (status.code() == Status::Code::kIoError) return status;
  return job;
}

Result<StartingPoint> Recover(const Environment& environment, const Job& job, const Plan& plan,
                              TrainingBackend& backend, RunDirectory& run,
                              const ResumeReading& resume, const StartOptions& options) {
  return Recovery(environment, job, plan, backend, run, resume, options).Run();
}

}  // namespace psctl
