// [online] and [publish]: following folders of logs, and handing models to servers.
#include "engine/base/path.h"
#include "engine/base/s3_url.h"
#include "engine/base/text.h"
#include "engine/job/readers.h"

namespace psctl {
namespace {

std::optional<int64_t> ReadDay(Section& section, std::string_view key) {
  section.Allow(key);
  if (!section.Has(key)) return std::nullopt;
  const std::string text = section.HasInteger(key)
                               ? std::to_string(section.Integer(key, 0, INT64_MIN, INT64_MAX))
                               : section.String(key, "");
  const std::optional<int64_t> day = ParseDay(text);
  if (!day) section.Fail(key, fmt::format("expected a day such as 20141021, not {}", Quote(text)));
  return day;
}

void ReadFolders(Section& root, Section& section, Job* job) {
  OnlineSpec& online = *job->online;
  const std::vector<std::string>& folders = job->data.train.patterns;
  const bool is_url = folders.size() == 1 && IsUrl(folders[0]);
  if (folders.size() > 1 || (is_url && !CheckS3Url(folders[0]).ok())) {
    root.Table("data").Fail(
        "train", "with [online], name one mounted directory or s3:// URL, which holds the days");
  }
  if (job->data.validation) {
    root.Table("data").Fail("validation",
                            "with [online], each pass is scored before it is trained on");
  }
  online.done_marker = section.String("done_marker", "_SUCCESS");
  if (online.done_marker.find('/') != std::string::npos ||
      (!online.done_marker.empty() &&
       online.done_marker.find_first_not_of('.') == std::string::npos)) {
    section.Fail("done_marker", "expected the name of a file");
  }
  // An object store charges for each request.
  online.poll_seconds = section.Number("poll_seconds", is_url ? 5 : 1, 0.01, 3600);
  online.missing_after_seconds = section.OptionalNumber("missing_after_seconds", 0, 1e9);
  online.grace_seconds = section.Number("grace_seconds", 30, 0, 1e9);
}

std::vector<Period> ReadPeriods(Section& section, std::string_view key) {
  std::vector<Period> periods;
  for (const std::string& text : section.Strings(key, {})) {
    const std::optional<Period> period = Period::Parse(text);
    if (!period) {
      section.Fail(key, fmt::format("{} is not like {}", Quote(text), Period::kExamples));
    }
    periods.push_back(period.value_or(Period()));
  }
  return periods;
}

// The default covers six hours, which is longer than most logging faults last. The passes of a job
// without [online] have no duration, so each counts as an hour.
int64_t DefaultPassesToAccept(const Job& job) {
  constexpr int64_t kMinutes = 360;
  constexpr int64_t kLeastPasses = 3;
  return std::max(kLeastPasses, kMinutes / (job.online ? job.online->pass_minutes : 60));
}

GateSpec ReadGate(Section& section, const Job& job) {
  GateSpec gate;
  gate.uses_history = section.Boolean("gate", true);
  if (gate.uses_history) {
    gate.accept_after_passes =
        section.Integer("accept_after_passes", DefaultPassesToAccept(job), 1, kMaxCount);
  } else {
    section.Refuse("accept_after_passes", "publish.gate is false");
  }
  if (gate.uses_history && job.online) {
    gate.accept = ReadPeriods(section, "accept");
  } else {
    section.Refuse("accept", "this needs [online] and publish.gate");
  }

  gate.min_rows = section.OptionalInteger("min_rows", 1, INT64_MAX);
  if (job.heads[0].IsNumeric()) {
    section.Refuse("min_auc", "the first head predicts a number; use publish.max_rmse");
  }
  gate.max_rmse = section.OptionalNumber("max_rmse", 0, 1e19);
  gate.min_auc = section.OptionalNumber("min_auc", 0, 1);
  gate.min_copc = section.OptionalNumber("min_copc", 0, kMaxPenalty);
  gate.max_copc = section.OptionalNumber("max_copc", gate.min_copc.value_or(0), kMaxPenalty);
  if (gate.HasBounds()) {
    gate.recovery_passes = section.Integer(
        "recovery_passes", std::max<int64_t>(job.publish->every_passes, 1), 1, INT64_MAX);
  } else {
    section.Refuse("recovery_passes", "set min_rows, min_auc, min_copc, max_copc or max_rmse too");
  }
  return gate;
}

}  // namespace

void ReadOnline(Section& root, Job* job) {
  root.Allow("online");
  if (!root.Has("online")) return;
  Section section = root.Table("online");
  OnlineSpec& online = job->online.emplace();
  online.start = ReadDay(section, "start_day");
  if (const std::optional<int64_t> last = ReadDay(section, "end_day")) {
    online.end = *last + kDayMinutes;
    if (*last < online.start.value_or(0)) {
      section.Fail("end_day", "this is before online.start_day");
    }
  }
  online.split_minutes = section.Integer("split_minutes", 5, 1, kDayMinutes);
  online.pass_minutes =
      online.split_minutes * section.Integer("splits_per_pass", 1, 1, kDayMinutes);
  online.skip = ReadPeriods(section, "skip");
  if (root.Table("train").Has("init_from")) {
    online.replay = section.Boolean("replay", false);
  } else {
    section.Refuse("replay", "set train.init_from too");
  }
  ReadFolders(root, section, job);
  section.Finish();

  Section train = root.Table("train");
  train.Refuse("pass_rows", "with [online], a pass is online.splits_per_pass folders");
  train.Refuse("passes_per_day", "with [online], days end at midnight");
  train.Refuse("plateau", "with [online], the model must keep up with new logs");
  if (job->train.epochs > 1) train.Fail("epochs", "with [online], each row is trained on once");
}

void ReadPublish(Section& root, Job* job) {
  root.Allow("publish");
  if (!job->online && !root.Has("publish")) return;
  Section section = root.Table("publish");
  PublishSpec& publish = job->publish.emplace();
  publish.every_passes = section.Integer("every_passes", 1, 0, kMaxCount);
  publish.keep = section.Integer("keep", 24, 1, kMaxCount);
  publish.to = section.OptionalPath("to");
  if (publish.to) CheckUrl(section, "to", *publish.to);
  publish.gate = ReadGate(section, *job);
  section.Allow("after_phase");
  section.Finish();
  root.Table("train").Refuse("patience",
                             "a job that publishes serves its newest model, not its best");
}

void ReadPublishingPhase(Section& root, Job* job) {
  if (!job->publish) return;
  Section section = root.Table("publish");
  std::vector<std::string> names;
  for (const Phase& phase : job->phases) names.push_back(phase.name);
  job->publish->after_phase = job->phases.size() - 1;
  if (!section.Has("after_phase")) return;
  job->publish->after_phase = section.Choice<size_t>("after_phase", std::nullopt, names);
  if (job->publish->after_phase < job->served_phase) {
    section.Fail("after_phase", "this comes before train.served_phase");
  }
  if (job->publish->every_passes == 0) section.Fail("after_phase", "there are no deltas to take");
}

}  // namespace psctl
