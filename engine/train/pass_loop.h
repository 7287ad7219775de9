#pragma once

#include <optional>

#include "engine/train/chief.h"
#include "engine/train/pass_feed.h"
#include "engine/train/pass_labels.h"
#include "engine/train/phase_runner.h"
#include "engine/train/trainer.h"
#include "engine/train/training_input.h"

namespace psctl {

// What a trainer remembers from one generation to the next.
struct History {
  StartOptions start;  // Each flag is cleared once it has been acted on.
  bool trained = false;
  // The path of the newest checkpoint. Only the chief knows it.
  std::optional<std::string> checkpoint = std::nullopt;
  CheckpointId reached = {};  // The furthest that training has got.
  // Set when a generation ends only so that the next can begin from an older checkpoint.
  bool goes_back = false;
};

// The main loop of training, over passes and phases, for one generation. Every trainer runs one, in
// lockstep with the others. Trainer 0 also has a Chief, and broadcasts its decisions.
class PassLoop {
 public:
  // The references must outlive the loop. `run` is null on all trainers but the chief.
  PassLoop(const Environment& environment, Job job, const Plan& plan, const TrainOptions& options,
           RunDirectory* run, History& history);
  ~PassLoop();

  // Trains to the end of the job. Fails with kUnavailable if the generation is lost. The chief
  // calls `ready` once the other trainers may use the servers.
  Result<TrainSummary> Run(TrainingBackend& backend, const std::function<void()>& ready);

 private:
  // On the chief, calls that method of Chief. On the other trainers, does nothing.
  template <typename Duty, typename... Arguments>
  Status OnChief(Duty duty, Arguments&&... arguments) {
    if (chief_ == nullptr) return {};
    return (chief_.get()->*duty)(std::forward<Arguments>(arguments)...);
  }

  // Like OnChief, but the other trainers wait until the chief has finished.
  template <typename Duty, typename... Arguments>
  Status AwaitChief(Duty duty, Arguments&&... arguments) {
    PSCTL_TRY(OnChief(duty, std::forward<Arguments>(arguments)...));
    return groups_.main->Barrier();
  }

  // Returns the chief's `decision` on every trainer.
  Result<bool> ShareDecision(bool decision);

  Status Start(TrainingBackend& backend, const std::function<void()>& ready);
  Status BecomeChief(TrainingBackend& backend);
  Status CheckSameJob();
  Status TakeFits();
  Status Fit(const TimeSplitWatcher::Check& check);
  Status ShareManifest();
  bool WantsPass(uint64_t number) const;
  void StartReading(uint64_t number, uint64_t examples_before);
  Result<bool> HasNextPass();
  Result<const Pass*> NextPass();
  Status ProfileData(const Pass& pass);
  Status TrainAllPasses();
  Status KeepAndFail(const Status& failure);
  Result<bool> AtBoundary(Result<bool> has_next);
  proto::Manifest CopyManifest();
  Result<bool> Screen(const Pass& pass, proto::Manifest* after);
  Status CheckModel(const Pass& pass, const Scores& served, proto::Manifest* after);
  Status TrainPass(const Pass& read);
  Status CheckCutFits(const Pass& pass);
  Status TrainPhases(const Pass& pass, const proto::Cut& resumed, bool checks_model, bool ends_day,
                     proto::Manifest* after);
  Status SaveCut(const Pass& pass, const proto::Manifest& after, const Scores& served,
                 proto::Cut cut);
  void ShowPosition();
  bool EndsEpoch();
  Status Evaluate();
  double Fraction(double of_input, uint64_t passes) const;
  TrainSummary Summarize();

  const Environment& environment_;
  Job job_;  // A copy, because Start adds the fits of the dense features and the labels.
  const Plan& plan_;
  const TrainOptions& options_;
  RunDirectory* const run_;
  History& history_;

  TrainerGroups groups_;
  // Null on all but trainer 0. The reader's thread uses it, so it comes before the feed.
  std::unique_ptr<Chief> chief_;
  std::unique_ptr<TrainingInput> input_;
  std::unique_ptr<PassFeed> feed_;
  std::unique_ptr<PhaseRunner> runner_;

  proto::Manifest manifest_;  // Its counters and position are those of the last complete pass.
  bool is_in_pass_ = false;   // Whether the weights have moved on from there.
  double fraction_ = 0;
  std::vector<Report> evaluation_;

  // A profile of the first rows, collected until there are enough to draw conclusions.
  DataProfile data_profile_;
  bool profile_done_ = false;
  uint64_t profile_pass_ = 0;
};

}  // namespace psctl
