#include "engine/train/trainer.h"

#include "engine/model/net_graph.h"
#include "engine/ps/server_backend.h"
#include "engine/ranks/rank_backend.h"
#include "engine/train/pass_loop.h"
#include "engine/train/stop_relay.h"

namespace psctl {
namespace {

// Limits recoveries without progress, so that a process that always fails at the same point cannot
// keep the job alive for ever.
constexpr int kMaxSetbacks = 20;

Status WithWayOn(const Status& failure, const History& history) {
  if (failure.code() != Status::Code::kStopped || !history.checkpoint) return failure;
  return Stopped("{}; the same command resumes from {}", failure.message(), *history.checkpoint);
}

// The loop over generations.
class Trainer {
 public:
  Trainer(const Environment& environment, const Job& job, const Plan& plan,
          const TrainOptions& options, RunDirectory* run, ClusterNode& node)
      : environment_(environment),
        job_(job),
        plan_(plan),
        options_(options),
        run_(run),
        node_(node),
        history_{options.start} {}

  Result<TrainSummary> Run() {
    MembershipClient& membership = node_.membership();
    Status loss;
    for (int setbacks = 0;;) {
      auto admission = membership.Join([this] { return environment_.stop.load(); });
      if (!admission.ok()) return End(admission.status());
      if (!admission->has_value()) return TrainSummary();
      if (!loss.ok()) {
        environment_.logger.Warning(loss.message() +
                                    "; all are back, so the job goes on from its last checkpoint");
      }

      const CheckpointId reached = history_.reached;
      auto summary = RunGeneration((*admission)->cluster);
      if (std::exchange(history_.goes_back, false) &&
          summary.status().code() == Status::Code::kUnavailable) {
        loss = {};
        membership.Leave(summary.status());
        continue;
      }
      if (summary.ok() && run_ != nullptr) membership.End({});
      // The other trainers wait for the chief to end the job. If it is lost first, it will need
      // them again.
      loss = summary.ok() ? membership.AwaitEnd() : summary.status();
      if (summary.ok() && (loss.ok() || run_ != nullptr)) return summary;
      if (!summary.ok() && loss.code() != Status::Code::kUnavailable) return End(loss);
      setbacks = history_.reached > reached ? 0 : setbacks + 1;
      if (setbacks == kMaxSetbacks || job_.cluster.IsAlone()) {
        return End(Failed("{}{}", loss.message(),
                          setbacks == kMaxSetbacks
                              ? fmt::format("; that is {} failures without progress", setbacks)
                              : ""));
      }
      if (environment_.stop) return End(environment_.CheckNotStopped());
      environment_.status.Begin(TrainerStatus::Activity::kRecovering, loss.message());
      environment_.logger.Warning(loss.message() + "; waiting for all processes to join again");
      membership.Leave(loss);
    }
  }

 private:
  // Another process's stop is reported as its loss.
  Result<TrainSummary> RunGeneration(const Cluster& cluster) {
    MembershipClient& membership = node_.membership();
    const auto backend = NewServerBackend(cluster, job_, options_.process.launch.rank);
    std::optional<StopRelay> relay;
    if (!job_.cluster.IsAlone()) {
      relay.emplace(environment_, run_ != nullptr,
                    StopRelay::Peers{[&] { membership.AnnounceStop(); },
                                     [&] { return !membership.StoppingPeer().empty(); },
                                     [&] { return !membership.Check().ok(); }});
    }
    auto summary =
        PassLoop(relay ? relay->environment() : environment_, job_, plan_, options_, run_, history_)
            .Run(*backend, [&membership] { membership.Ready(); });
    if (summary.status().code() != Status::Code::kStopped || environment_.stop || !relay ||
        !relay->environment().stop) {
      return summary;
    }
    const std::string peer = membership.StoppingPeer();
    return Unavailable("{} was stopped", peer.empty() ? "another process" : peer);
  }

  Status End(const Status& failure) {
    const size_t rank = options_.process.launch.rank;
    const bool stopped = failure.code() == Status::Code::kStopped;
    const bool by_own_stop = stopped && environment_.stop;
    // A stop is often an eviction by a scheduler, so the others wait for this trainer as if it had
    // crashed. That is pointless under MPI, which cannot readmit a rank.
    if (by_own_stop && !options_.process.launch.is_mpi) return WithWayOn(failure, history_);
    node_.membership().End(by_own_stop ? Stopped("trainer {} was stopped", rank)
                                       : failure.At(fmt::format("trainer {}", rank)));
    return WithWayOn(failure, history_);
  }

  const Environment& environment_;
  const Job& job_;
  const Plan& plan_;
  const TrainOptions& options_;
  RunDirectory* const run_;
  ClusterNode& node_;
  History history_;
};

// REQUIRES: heartbeats have begun, because even inspecting the data may take a long time.
Result<Plan> Prepare(const Environment& environment, const Job& job, const TrainOptions& options,
                     std::optional<RunDirectory>* run) {
  PSCTL_ASSIGN(Plan plan, Plan::Of(environment.reader_env(), job, environment.memory_bytes));
  if (options.process.launch.rank != 0) return plan;
  PSCTL_ASSIGN(*run, RunDirectory::Open(environment.files, options.output));
  PSCTL_TRY(CheckOutput(environment.files, job, options.output));
  for (const std::string& warning : plan.warnings) environment.logger.Warning(warning);
  return plan;
}

// MPI cannot readmit a lost rank, so collective mode has only one generation.
Result<TrainSummary> TrainAsRank(const Environment& environment, const Job& job,
                                 const std::vector<NetShape>& shapes, const TrainOptions& options,
                                 std::optional<RunDirectory>* run) {
  const ProcessInfo& process = options.process;
  RankBackend backend({environment.files, job, shapes, options.output, process.mpi, process.cuda,
                       process.GpuOf(job, 0)});
  History history = {options.start};
  std::unique_ptr<Monitor> monitor;
  auto summary = [&]() -> Result<TrainSummary> {
    PSCTL_TRY(backend.Start());
    if (process.monitor) {
      PSCTL_ASSIGN(monitor, Monitor::Start(*process.monitor, job, {}, &environment.status));
    }
    PSCTL_ASSIGN(const Plan plan, Prepare(environment, job, options, run));
    std::optional<StopRelay> relay;
    if (RankHeartbeat* ranks = backend.heartbeat()) {
      relay.emplace(environment, run->has_value(),
                    StopRelay::Peers{[ranks] { ranks->AnnounceStop(); },
                                     [ranks] { return ranks->StoppingRank().has_value(); },
                                     [ranks] { return !ranks->Check().ok(); }});
    }
    for (;;) {
      auto trained = PassLoop(relay ? relay->environment() : environment, job, plan, options,
                              *run ? &**run : nullptr, history)
                         .Run(backend, [] {});
      if (!std::exchange(history.goes_back, false) || !backend.Check().ok() ||
          trained.status().code() != Status::Code::kUnavailable) {
        return trained;
      }
    }
  }();
  PSCTL_TRY(WithWayOn(backend.End(summary.status()), history));
  return summary;
}

}  // namespace

Result<TrainSummary> Train(const Environment& environment, Job job, const TrainOptions& options) {
  if (!options.start.restart) {
    PSCTL_ASSIGN(job.data.optional_columns,
                 FindAddedColumns(environment.files, job, options.output));
  }
  std::optional<RunDirectory> run;  // Locked until the servers have stopped.
  PSCTL_ASSIGN(const std::vector<NetShape> shapes, NetShapes(job));
  if (job.train.mode == TrainSpec::Mode::kCollective) {
    return TrainAsRank(environment, job, shapes, options, &run);
  }
  PSCTL_ASSIGN(const auto node,
               ClusterNode::Start(environment.transport, environment.logger,
                                  {environment.files, job, shapes, {}, options.output},
                                  options.process, environment.status));
  PSCTL_ASSIGN(const Plan plan, Prepare(environment, job, options, &run));
  return Trainer(environment, job, plan, options, run ? &*run : nullptr, *node).Run();
}

}  // namespace psctl
