#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "engine/graph/executor.h"
#include "engine/input/pass.h"
#include "engine/model/objective.h"
#include "engine/model/resident_net.h"
#include "engine/report/head_metrics.h"
#include "engine/store/training_backend.h"
#include "engine/train/lookahead.h"

namespace psctl {

// One pass of data through one phase's net, for training or scoring. All workers share it.
struct PhaseRun {
  enum class Kind {
    kTrain,
    kEvaluate,
    kScore,  // Like kEvaluate, but on training rows, whose negatives may have been sampled.
  };

  // Receives each batch with its logits, before the batch is trained on. The workers' threads call
  // it concurrently. A failure ends the phase run.
  using Observer = std::function<Status(const Step& step, std::span<const float> logits)>;

  Kind kind;
  size_t phase;
  const Pass& pass;
  uint64_t steps_before = 0;        // Steps before this phase run, in all phases.
  uint64_t phase_steps_before = 0;  // Steps before this phase run, in this phase only.
  uint64_t earlier_steps = 0;       // As in Step.
  uint32_t day = 0;                 // As in Step.
  uint64_t steps = 0;               // The steps in this phase run, if it trains.
  double rate_scale = 1;            // Multiplies the learning rates, besides their schedule.
  size_t stride = 1;                // Runs only every stride-th step. Not for training.
  Observer observer = nullptr;
  Lookahead* lookahead = nullptr;
};

// Takes batches through a net: distinct keys, pull, forward, backward, push.
class Worker {
 public:
  // A batch's mean log loss is below 1 for any useful model. Past this, training has diverged, even
  // if every number is still finite. The same holds for the mean size of a numeric head's output.
  static constexpr double kMaxLoss = 1e4;

  // `job` must outlive the worker. Without `device` it computes on the CPU.
  // REQUIRES: ScoringGraph accepts the job's nets.
  Worker(const Job& job, std::unique_ptr<Device> device, TrainingBackend::WorkerLinks links);

  // One batch for a worker to process: the rows of the pass from batch * batch_size on. It may be
  // empty.
  struct Turn {
    size_t batch;
    size_t batch_of_all;  // The batch's index among the batches of all trainers.
    uint64_t step;        // From 1 in the phase run.
  };
  using NextTurn = std::function<std::optional<Turn>()>;

  // Processes batches until `next` returns none, and returns once its pushes have been applied
  // and the stored net is current. Adds each example to the metrics of each head. After a failure,
  // only the destructor may be called.
  Status Run(const PhaseRun& phase_run, const NextTurn& next, std::vector<HeadMetrics>* metrics);

 private:
  struct PhaseState {
    Graph graph;  // With this rank's slices of split layers.
    std::unique_ptr<Executor> executor;
    DenseValues values;
    DenseValues gradients;                  // Empty if the net is resident.
    std::unique_ptr<ResidentNet> resident;  // Null unless the device updates the net.
  };

  // Fills `step` with the next batch, and requests its rows. Returns false if there is none.
  Result<bool> Begin(const PhaseRun& phase_run, const NextTurn& next, Step* step);

  Status AnnounceLaterKeys(Lookahead& lookahead, size_t batch);

  // Awaits the step's rows, and as much of the net as the step needs.
  Status Await(const PhaseRun& phase_run, bool first);

  Result<std::span<const float>> Forward(const PhaseRun& phase_run, const Step& step);
  Status Compute(const PhaseRun& phase_run, Step* step, std::vector<HeadMetrics>* metrics);
  Status Push(const PhaseRun& phase_run, const Step& step);

  // Whether each step of the phase run pulls the net, and pushes its gradients.
  bool PullsNet(const PhaseRun& phase_run) const;

  const Job& job_;
  std::unique_ptr<Device> device_;
  const std::unique_ptr<Collective> peers_;
  const std::unique_ptr<NetStore> nets_;
  std::vector<PhaseState> phases_;
  std::array<Step, 2> steps_;  // One step is computed while the other's rows are being pulled.
  Step later_;                 // A batch whose keys are being announced.
  Objective objective_;
  // Declared last, so that it is destroyed first: it may point into the other members.
  const std::unique_ptr<Parameters> parameters_;
};

}  // namespace psctl
