#include "engine/publish/retention.h"

#include "engine/checkpoint/shared_layers.h"

namespace psctl {
namespace {

constexpr int64_t kHourMinutes = 60;

// Counts the leading entries of day_ends that the job no longer keeps.
int CountExpiredDays(const Job& job, const proto::Manifest& manifest) {
  return std::max(0, manifest.day_ends_size() - static_cast<int>(job.checkpoint.keep_days));
}

// Counts the leading entries of hour_starts that the job no longer keeps.
int CountExpiredHours(const Job& job, const proto::OnlinePosition& online) {
  if (job.checkpoint.keep_hours == 0) return online.hour_starts_size();
  // Rewinding to the earliest allowed minute needs a checkpoint from before that minute.
  const int64_t earliest = online.next_minute() - job.checkpoint.keep_hours * kHourMinutes;
  int expired = 0;
  while (expired + 1 < online.hour_starts_size() &&
         online.hour_starts(expired + 1).minute() <= earliest) {
    ++expired;
  }
  return expired;
}

std::set<uint64_t> RestorePoints(const Job& job, const proto::Manifest& manifest) {
  std::set<uint64_t> points(manifest.day_ends().begin() + CountExpiredDays(job, manifest),
                            manifest.day_ends().end());
  const proto::OnlinePosition& online = manifest.online();
  for (int i = CountExpiredHours(job, online); i < online.hour_starts_size(); ++i) {
    points.insert(online.hour_starts(i).passes());
  }
  return points;
}

}  // namespace

void NoteRestorePoints(const Job& job, Period period, bool ends_day, proto::Manifest* manifest) {
  if (ends_day) manifest->add_day_ends(manifest->passes());
  auto& days = *manifest->mutable_day_ends();
  days.erase(days.begin(), days.begin() + CountExpiredDays(job, *manifest));
  if (!job.online) return;

  auto& hours = *manifest->mutable_online()->mutable_hour_starts();
  const auto add = [&hours](uint64_t passes, int64_t minute) {
    proto::OnlinePosition::HourStart* start = hours.Add();
    start->set_passes(passes);
    start->set_minute(minute);
  };
  // Rewinding a run's first hour needs the untrained checkpoint.
  if (manifest->passes() == 1) add(0, period.begin);
  if (period.end / kHourMinutes > period.begin / kHourMinutes) add(manifest->passes(), period.end);
  hours.DeleteSubrange(0, CountExpiredHours(job, manifest->online()));
}

bool IsRestorePoint(const Job& job, const proto::Manifest& manifest) {
  return RestorePoints(job, manifest).contains(manifest.passes());
}

std::set<uint64_t> SparedPasses(const Job& job, const proto::Manifest& manifest,
                                const proto::Publishing& published) {
  std::set<uint64_t> spared = RestorePoints(job, manifest);
  for (const uint64_t passes : {manifest.early_stopping().best_pass(),
                                manifest.best_epoch().best_pass(), published.passes()}) {
    if (passes > 0) spared.insert(passes);
  }
  // Damage to a shared file takes all checkpoints that share it, so one that does not is kept too.
  if (SharesLayers(manifest) && job.checkpoint.keep > 1 && manifest.independent_pass() > 0) {
    spared.insert(manifest.independent_pass());
  }
  return spared;
}

}  // namespace psctl
