#include "engine/publish/rewind.h"

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_directory.h"
#include "engine/export/exporter.h"
#include "engine/publish/publisher.h"
#include "engine/report/metrics_log.h"

namespace psctl {
namespace {

// Parses "12" or "pass-00000012". A bare number of eight digits is a date, not a pass.
std::optional<uint64_t> ParsePass(std::string_view text) {
  constexpr std::string_view kPrefix = "pass-";
  if (text.starts_with(kPrefix)) return ParseUnsigned(text.substr(kPrefix.size()));
  return text.size() < 8 ? ParseUnsigned(text) : std::nullopt;
}

// Finds the time of a pass by stepping through the timetable from a checkpoint's position.
Result<Period> FindPass(const OnlineSpec& online, const proto::Manifest& from, uint64_t pass) {
  constexpr uint64_t kMaxDistance = 10'000'000;
  int64_t minute = from.online().next_minute();
  if (minute == 0 || pass == 0 || pass > from.passes() + kMaxDistance) {
    return InvalidArgument("--skip: the time of pass {} is not known; name its split", pass);
  }
  for (uint64_t at = from.passes() + 1; at < pass; ++at) minute = online.PassAt(minute).end;
  for (uint64_t at = from.passes() + 1; at > pass; --at) minute = online.PassAt(minute - 1).begin;
  return Period{minute, minute + 1};
}

Result<std::vector<Period>> ParseSkips(const Checkpoint& newest,
                                       const std::vector<std::string>& texts) {
  std::vector<Period> periods;
  PSCTL_ASSIGN(const Job job, newest.SavedJob(nullptr));
  for (const std::string& text : texts) {
    if (!job.online) {
      return InvalidArgument("--skip: this run is not online; take the files out of data.train");
    }
    if (const std::optional<uint64_t> pass = ParsePass(text)) {
      PSCTL_ASSIGN(periods.emplace_back(), FindPass(*job.online, newest.manifest, *pass));
    } else if (const std::optional<Period> period = Period::Parse(text)) {
      periods.push_back(*period);
    } else {
      return InvalidArgument("--skip: {} is neither a pass's number, nor like {}", Quote(text),
                             Period::kExamples);
    }
  }
  return periods;
}

// Chooses the checkpoint to rewind to. `kept` is sorted oldest first.
Result<Checkpoint> Choose(const std::vector<Checkpoint>& kept, const std::optional<std::string>& to,
                          const std::vector<Period>& skips) {
  const auto is_before_skips = [&skips](const Checkpoint& checkpoint) {
    return checkpoint.manifest.passes() == 0 ||
           !Period{0, checkpoint.manifest.online().next_minute()}.OverlapsAny(skips);
  };
  std::vector<std::string> names;
  for (size_t i = kept.size(); i-- > 0;) {
    const Checkpoint& each = kept[i];
    if (to ? ParsePass(BaseName(*to)) == each.manifest.passes() : is_before_skips(each)) {
      if (is_before_skips(each)) return each;
      return InvalidArgument("--to: {} has trained on what --skip names; choose an earlier one",
                             each.directory);
    }
    const int64_t minute = each.manifest.online().next_minute();
    names.push_back(std::to_string(each.manifest.passes()) +
                    (minute > 0 ? fmt::format(" (before {})", TimeSplitName(minute)) : ""));
  }
  return InvalidArgument(
      "{}; the run has those of passes {}",
      to ? fmt::format("--to: no checkpoint from the end of a pass is {}", Quote(*to))
         : "--skip: no checkpoint from before that is kept",
      Join(names, ", "));
}

Result<std::vector<Checkpoint>> OpenAll(FileSystem& files,
                                        const std::vector<CheckpointName>& names) {
  std::vector<Checkpoint> kept;
  for (const CheckpointName& name : names) {
    if (name.id.is_cut()) continue;
    auto checkpoint = Checkpoint::Open(files, name.path);
    if (checkpoint.status().code() == Status::Code::kCorruption) continue;
    PSCTL_ASSIGN(kept.emplace_back(), std::move(checkpoint));
  }
  return kept;
}

Result<proto::ModelManifest> StageBase(FileSystem& files, const PluginLoader& plugins,
                                       const Checkpoint& checkpoint, uint64_t number,
                                       const RewindOptions& options, Staging& staging) {
  ExportOptions base = {{checkpoint.directory}, ""};
  base.source.overrides = options.overrides;
  base.version = number;
  PSCTL_ASSIGN(base.to, staging.Begin({base.version, false}));
  PSCTL_TRY(ExportModel(files, plugins, base).status());
  PSCTL_ASSIGN(const StoredModel model, StoredModel::Open(files, base.to));
  return model.manifest;
}

// Returns the path of the base in the destination.
Result<std::string> CopyBase(Destination& destination, VersionName base) {
  const Status status = destination.CopyNewVersions([](VersionName) {}).status();
  if (status.ok()) return destination.PathOf(base);
  return Status(status.code(), status.message() + "; the run is rewound, and psctl train copies " +
                                   base.ToString() + " when it resumes");
}

}  // namespace

Result<RewindSummary> Rewind(FileSystem& files, const PluginLoader& plugins,
                             const RewindOptions& options) {
  if ((options.to || !options.skip.empty()) == options.attempt.has_value()) {
    return InvalidArgument("give --to, --skip or both; or --attempt alone");
  }
  PSCTL_ASSIGN(const bool is_run, IsRunDirectory(files, options.run));
  if (!is_run) {
    return NotFound("{}: this is not a psctl run", options.run);
  }
  auto run = RunDirectory::Open(files, options.run);
  if (run.status().code() == Status::Code::kUnavailable) {
    return Unavailable("{}; stop it first", run.status().message());
  }
  PSCTL_TRY(run.status());
  RewindSummary summary;
  if (options.attempt) {
    PSCTL_ASSIGN(const std::optional<std::string> aside, run->BringBack(*options.attempt));
    if (aside) summary.set_aside.push_back(*aside);
  }
  PSCTL_ASSIGN(const auto names, ListCheckpoints(files, options.run));
  PSCTL_ASSIGN(const std::vector<Checkpoint> kept, OpenAll(files, names));
  if (kept.empty() || (kept.back().manifest.passes() == 0 && !kept.back().manifest.has_online())) {
    if (names.empty() || !names.back().id.is_cut()) {
      return NotFound("{}: this run has no checkpoint yet", options.run);
    }
    if (!options.attempt) return NotFound("{}: this run has not ended a pass yet", options.run);
    summary.checkpoint = names.back().path;
    return summary;
  }
  const proto::Manifest& newest = kept.back().manifest;
  PSCTL_ASSIGN(const std::vector<Period> skips, ParseSkips(kept.back(), options.skip));
  PSCTL_ASSIGN(const Checkpoint target, Choose(kept, options.to, skips));
  const std::string& fault = target.manifest.publishing().fault();
  const bool is_held = !fault.empty() && !options.to;
  if (is_held && !options.attempt) {
    return InvalidArgument(
        "--skip: the gate holds {} back, because {}; skip that pass too, or publish it all the "
        "same with --to {}",
        target.directory, fault, target.manifest.passes());
  }
  // A skip that lies before the run's first pass would otherwise discard all training for nothing.
  if (const auto& hours = newest.online().hour_starts();
      target.manifest.passes() == 0 && !options.to && !hours.empty() && hours[0].passes() == 0 &&
      !Period{hours[0].minute(), INT64_MAX}.OverlapsAny(skips)) {
    return InvalidArgument("--skip: the run began at {}", TimeSplitName(hours[0].minute()));
  }
  PSCTL_TRY(target.Verify(files));

  summary.checkpoint = target.directory;
  summary.skipped = SkippedPeriods(newest);
  for (const Period skip : skips) {
    if (std::count(summary.skipped.begin(), summary.skipped.end(), skip) == 0) {
      summary.skipped.push_back(skip);
    }
  }
  proto::Manifest manifest = target.manifest;
  StoreSkippedPeriods(summary.skipped, &manifest);
  PSCTL_ASSIGN(const bool has_best,
               Exists(files, run->CheckpointPath({manifest.early_stopping().best_pass()})));
  if (!has_best) {
    manifest.clear_early_stopping();
  }
  PSCTL_ASSIGN(const bool has_best_epoch,
               Exists(files, run->CheckpointPath({manifest.best_epoch().best_pass()})));
  if (!has_best_epoch) manifest.clear_best_epoch();

  Staging staging(files, options.run);
  std::optional<Publication> base;
  PSCTL_ASSIGN(const Job job, kept.back().SavedJob(nullptr));
  PSCTL_ASSIGN(const auto versions, ListVersions(files, staging.folder()));
  const std::optional<std::string> to = job.publish ? job.publish->to : std::nullopt;
  Destination destination(files, options.run, to.value_or(""));
  PSCTL_ASSIGN(const uint64_t replaced, destination.LastReplacedNumber());
  const uint64_t last_version = std::max(
      {newest.publishing().version(), versions.empty() ? 0 : versions.back().number, replaced});
  if (manifest.examples() == 0) {
    // There is no model to publish. The first that is trained will follow the last version.
    manifest.clear_publishing();
    manifest.mutable_publishing()->set_version(last_version);
  } else if (job.publish && !is_held) {
    PSCTL_ASSIGN(const proto::ModelManifest model,
                 StageBase(files, plugins, target, last_version + 1, options, staging));
    *manifest.mutable_publishing() = RecordOf(model);
    base = Describe(model);
  }

  // If this is interrupted after the later checkpoints have been set aside, the next start of
  // training completes the remaining steps.
  PSCTL_TRY(run->Amend(manifest));
  for (auto later = names.rbegin(); later->id > CheckpointId::Of(manifest); ++later) {
    PSCTL_ASSIGN(summary.set_aside.emplace_back(),
                 run->SetAside(later->path, RunDirectory::Aside::kRewound));
  }
  PSCTL_ASSIGN(MetricsLog log, MetricsLog::Open(files, run->metrics_path(), manifest.passes(),
                                                MetricsLog::LastEvaluation::kKeep));
  if (!base) return summary;
  PSCTL_TRY(log.Add(*base));
  PSCTL_TRY(log.Sync());
  PSCTL_TRY(staging.Release({base->version, false}));
  summary.published = staging.PathOf({base->version, false});
  if (to) {
    PSCTL_ASSIGN(summary.published, CopyBase(destination, {base->version, false}));
  }
  return summary;
}

}  // namespace psctl
