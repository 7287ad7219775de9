// What a PassLoop does before its first pass: it restores the run, meets the other trainers, and
// fits the numbers.
#include <algorithm>

#include "engine/base/packing.h"
#include "engine/base/path.h"
#include "engine/checkpoint/stored_features.h"
#include "engine/job/subsets.h"
#include "engine/train/fitting.h"
#include "engine/train/pass_loop.h"

namespace psctl {
namespace {

uint64_t HashFiles(const std::vector<DataFile>& files) {
  uint64_t hash = 0;
  for (const DataFile& file : files) hash = Hash(BaseName(file.path), hash + file.bytes);
  return hash;
}

}  // namespace

// Restores the servers and the input to where the run resumes, and creates the Chief.
Status PassLoop::BecomeChief(TrainingBackend& backend) {
  const auto resume = [this](const proto::Manifest& saved) { return input_->Resume(saved); };
  PSCTL_ASSIGN(StartingPoint start,
               Recover(environment_, job_, plan_, backend, *run_, resume, history_.start));
  chief_ = std::make_unique<Chief>(environment_, job_, plan_, *run_, std::move(start));
  manifest_ = chief_->first_manifest();
  return TakeFits();
}

Status PassLoop::Start(TrainingBackend& backend, const std::function<void()>& ready) {
  environment_.status.Begin(TrainerStatus::Activity::kLoading);
  // A transient error of the run's disk must not end a wait for time splits.
  const auto check = [this, &backend]() -> Status {
    Status held = run_ != nullptr ? run_->CheckHeld() : Status();
    if (held.code() == Status::Code::kFailed) return held;
    PSCTL_TRY(chief_ != nullptr ? chief_->CheckWrites() : Status());
    return backend.Check();
  };
  input_ = std::make_unique<TrainingInput>(environment_, job_, plan_, check);
  if (run_ != nullptr) {
    PSCTL_TRY(BecomeChief(backend));
    ready();
  }
  PSCTL_ASSIGN(groups_, TrainerGroups::Connect(backend));
  PSCTL_TRY(CheckSameJob());
  PSCTL_ASSIGN(WorkerPool worker_pool, WorkerPool::Connect(backend, job_, options_.process));
  runner_ = std::make_unique<PhaseRunner>(environment_, job_, plan_, options_.output, groups_,
                                          std::move(worker_pool));

  bool discards = false;
  if (chief_ != nullptr) {
    // A restart sets the existing run aside only after the first pass has been read, so that bad
    // data leaves that run in place.
    discards = history_.start.restart && chief_->starts_over();
    if (!discards) PSCTL_TRY(chief_->Begin());
    if (job_.NeedsFits()) PSCTL_TRY(Fit(check));
    PSCTL_TRY(ShareManifest());
    PSCTL_TRY(TakeFits());
  } else {
    PSCTL_TRY(ShareManifest());
    PSCTL_TRY(TakeFits());
    if (manifest_.passes() > 0 || job_.online) PSCTL_TRY(input_->Resume(manifest_));
  }
  ShowPosition();
  fraction_ = Fraction(input_->progress(), manifest_.passes());
  feed_ = std::make_unique<PassFeed>(input_->source(), job_, *groups_.training_rows);
  StartReading(manifest_.passes() + 1, manifest_.examples());

  PSCTL_ASSIGN(const bool restarts, ShareDecision(discards));
  if (restarts && WantsPass(1)) PSCTL_TRY(NextPass().status());
  if (discards) PSCTL_TRY(chief_->Begin());
  history_.start.restart = history_.start.replace_published = false;
  return {};
}

Status PassLoop::CheckSameJob() {
  if (groups_.main->size() == 1) return {};
  const std::pair files(HashFiles(plan_.train), HashFiles(plan_.eval));
  std::string message;
  Pack(&message, DescribeFor(Peer::kTrainer, job_), files.first, files.second);
  PSCTL_ASSIGN(message, groups_.main->Broadcast(0, message));
  std::string_view rest = message;
  std::string settings;
  std::pair<uint64_t, uint64_t> theirs;
  PSCTL_TRY(Unpack(&rest, &settings, &theirs.first, &theirs.second));
  PSCTL_TRY(CheckSameSettings(Peer::kTrainer, job_, settings, "trainer 0"));
  if (theirs == files) return {};
  return InvalidArgument(
      "{}: trainer 0 sees other files, or other sizes; all trainers name the same files, and "
      "divide them",
      (theirs.first != files.first ? job_.data.train : job_.data.eval).place);
}

// Copies the manifest's fits to the job, and drops from the manifest those that the job does not
// use.
Status PassLoop::TakeFits() {
  if (!LoadFits(manifest_.fits(), &job_)) {
    return Corruption("the stored fit of a number is damaged");
  }
  *manifest_.mutable_fits() = StoreFits(job_);
  return {};
}

Status PassLoop::Fit(const TimeSplitWatcher::Check& check) {
  environment_.status.Begin(TrainerStatus::Activity::kReading);
  const auto fit_on_next_rows = [&](const auto& fit) -> Status {
    TrainingInput sample(environment_, job_, plan_, check, Purpose::kProfiling);
    if (manifest_.passes() > 0 || job_.online) PSCTL_TRY(sample.Resume(manifest_));
    return fit(sample, &job_);
  };
  if (std::ranges::any_of(job_.dense, &DenseFeature::NeedsFit)) {
    PSCTL_TRY(fit_on_next_rows(FitNumbers));
  }
  if (std::ranges::any_of(job_.heads, &Head::NeedsFit)) {
    PSCTL_TRY(fit_on_next_rows([this](TrainingInput& input, Job* job) {
      return FitLabels(input, environment_.logger, job);
    }));
  }
  *manifest_.mutable_fits() = StoreFits(job_);
  return {};
}

}  // namespace psctl
