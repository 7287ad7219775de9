#include "engine/train/recovery.h"

namespace psctl {
namespace {

Result<StartingPoint> StartServers(const Environment& environment, const Job& job,
                                   const Plan& plan) {
  StartingPoint start;
  PSCTL_ASSIGN(start.servers,
               LocalServers::Start(environment.files, environment.transport, job, plan.shapes));
  PSCTL_ASSIGN(start.director, Director::Connect(start.servers->cluster()));
  return start;
}

Status FitJob(const Checkpoint& checkpoint, const Job& job, const Plan& plan, PassReader& reader) {
  PSCTL_TRY(checkpoint.CheckFits(job, plan.shapes));
  auto position = checkpoint.PositionIn(plan.train);
  PSCTL_TRY(position.status().At(job.data.train.place));
  return reader.Resume(*position).At(job.data.train.place);
}

Result<StartingPoint> StartFrom(const Environment& environment, const Job& job, const Plan& plan,
                                const std::string& path, PassReader& reader) {
  PSCTL_ASSIGN(Checkpoint checkpoint, Checkpoint::Open(environment.files, path));
  const Status fit = FitJob(checkpoint, job, plan, reader);
  if (fit.code() == Status::Code::kInvalidArgument) {
    return InvalidArgument("{}; to start over, use --restart or another --output", fit.message());
  }
  PSCTL_TRY(fit);
  PSCTL_ASSIGN(StartingPoint start, StartServers(environment, job, plan));
  PSCTL_TRY(start.director->Load(path));
  start.checkpoint = std::move(checkpoint);
  return start;
}

}  // namespace

Result<StartingPoint> StartAfresh(const Environment& environment, const Job& job,
                                  const Plan& plan) {
  PSCTL_ASSIGN(StartingPoint start, StartServers(environment, job, plan));
  for (size_t phase = 0; phase < job.phases.size(); ++phase) {
    PSCTL_TRY(start.director->SetNet(phase, plan.shapes[phase].InitialValues(job, phase)));
  }
  return start;
}

Result<StartingPoint> Recover(const Environment& environment, const Job& job, const Plan& plan,
                              RunDirectory& run, PassReader& reader) {
  PSCTL_ASSIGN(const auto checkpoints, ListCheckpoints(environment.files, run.path()));
  std::vector<std::pair<std::string, Status>> damaged;
  for (auto next = checkpoints.rbegin(); next != checkpoints.rend() && next->passes > 0; ++next) {
    auto start = StartFrom(environment, job, plan, next->path, reader);
    if (start.status().code() == Status::Code::kCorruption) {
      damaged.emplace_back(next->path, start.status());
      continue;
    }
    PSCTL_TRY(start.status());
    for (const auto& [path, damage] : damaged) {
      PSCTL_ASSIGN(const std::string kept, run.SetAside(path));
      environment.logger.Warning(
          fmt::format("{}; going back to an older checkpoint, and keeping this one as {}",
                      damage.message(), kept));
    }
    return start;
  }
  if (damaged.empty()) return StartAfresh(environment, job, plan);
  return Corruption("{}; no older checkpoint is whole, so restore the file or use --restart",
                    damaged[0].second.message());
}

}  // namespace psctl
