#include "engine/train/trainer.h"

#include "engine/train/pass_loop.h"

namespace psctl {
namespace {

// A process that fails at the same point each time must not keep the job alive for ever.
constexpr int kMaxSetbacks = 20;

// The loop over generations.
class Trainer {
 public:
  Trainer(const Environment& environment, const Job& job, const Plan& plan,
          const TrainOptions& options, RunDirectory* run, Site& site)
      : environment_(environment),
        job_(job),
        plan_(plan),
        options_(options),
        run_(run),
        site_(site),
        history_{options.restart} {}

  Result<TrainSummary> Run() {
    Session& session = site_.session();
    Status loss;
    for (int setbacks = 0;;) {
      auto admission = session.Join([this] { return environment_.stop.load(); });
      if (!admission.ok()) return End(admission.status());
      if (!admission->has_value()) return TrainSummary();
      if (!loss.ok()) {
        environment_.logger.Warning(loss.message() +
                                    "; all are back, so the job goes on from its last checkpoint");
      }

      const uint64_t passes = history_.passes;
      auto summary = PassLoop(environment_, job_, plan_, options_, run_, history_)
                         .Run((*admission)->cluster, [&session] { session.Ready(); });
      if (summary.ok() && run_ != nullptr) session.End({});
      // If the first trainer is lost before it has ended the job, it will need the others again.
      loss = summary.ok() ? session.AwaitEnd() : summary.status();
      if (summary.ok() && (loss.ok() || run_ != nullptr)) return summary;
      if (!summary.ok() && loss.code() != Status::Code::kUnavailable) return End(loss);
      setbacks = history_.passes > passes ? 0 : setbacks + 1;
      if (setbacks == kMaxSetbacks || job_.cluster.IsAlone()) {
        return End(Failed("{}{}", loss.message(),
                          setbacks == kMaxSetbacks
                              ? fmt::format("; that is {} failures without progress", setbacks)
                              : ""));
      }
      session.Leave(loss);
      PSCTL_TRY(site_.PublishAddresses());
    }
  }

 private:
  Status End(const Status& failure) {
    const size_t rank = options_.seat.launch.rank;
    const bool stopped = failure.code() == Status::Code::kStopped;
    const bool by_own_stop = stopped && environment_.stop;
    site_.session().End(by_own_stop ? Stopped("trainer {} was stopped", rank)
                                    : failure.At(fmt::format("trainer {}", rank)));
    if (!stopped || !history_.checkpoint) return failure;
    return Stopped("{}; the same command resumes from {}", failure.message(), *history_.checkpoint);
  }

  const Environment& environment_;
  const Job& job_;
  const Plan& plan_;
  const TrainOptions& options_;
  RunDirectory* const run_;
  Site& site_;
  History history_;
};

}  // namespace

Result<TrainSummary> Train(const Environment& environment, const Job& job,
                           const TrainOptions& options) {
  std::optional<RunDirectory> run;  // Locked until the servers have stopped.
  // Heartbeats begin first, because even a look at the data may take long.
  PSCTL_ASSIGN(const std::vector<NetShape> shapes, NetShape::OfAll(job));
  PSCTL_ASSIGN(const auto site,
               Site::Start(environment.transport, environment.logger,
                           {environment.files, job, shapes, {}, options.output}, options.seat));
  PSCTL_ASSIGN(const Plan plan,
               Plan::Of(environment.reader_world(), job, environment.memory_bytes));
  if (options.seat.launch.rank == 0) {
    PSCTL_ASSIGN(run, RunDirectory::Open(environment.files, options.output));
    PSCTL_TRY(CheckOutput(environment.files, job, options.output));
    for (const std::string& warning : plan.warnings) environment.logger.Warning(warning);
  }
  return Trainer(environment, job, plan, options, run ? &*run : nullptr, *site).Run();
}

}  // namespace psctl
