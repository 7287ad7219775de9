#include "engine/train/worker.h"

#include "engine/base/cpu.h"

namespace psctl {
namespace {

Status Diverged(const Phase& phase, const std::string& symptom) {
  return Failed(
      "phase \"{}\" diverged: {}; lower the learning rate, or scale large dense values with "
      "transform = \"log1p\"",
      phase.name, symptom);
}

}  // namespace

Worker::Worker(const Job& job, const std::vector<NetShape>& shapes,
               std::unique_ptr<Parameters> parameters)
    : job_(job), steps_{Step(job), Step(job)}, parameters_(std::move(parameters)) {
  for (size_t phase = 0; phase < shapes.size(); ++phase) {
    phases_.push_back(
        {NewCpuNet(job, phase, shapes[phase]), shapes[phase].Zeros(), shapes[phase].Zeros()});
  }
}

Result<bool> Worker::Begin(const Sweep& sweep, const NextTurn& next, Step* step) {
  const std::optional<Turn> turn = next();
  if (!turn) return false;
  const size_t size = job_.train.batch_size;
  step->number = turn->step;
  PSCTL_TRY(sweep.pass.Gather(turn->batch * size, size, &step->batch));
  step->NumberKeys(job_);
  PSCTL_TRY(parameters_->Request(step));
  return true;
}

Status Worker::Compute(const Sweep& sweep, Step* step, std::vector<Metrics>* metrics) {
  const Phase& phase = job_.phases[sweep.phase];
  PhaseState& state = phases_[sweep.phase];
  const bool training = sweep.kind == Sweep::Kind::kTrain;
  const std::span<const float> logits =
      state.net->Forward(*step, state.values, training ? &state.gradients : nullptr);
  if (!AllFinite(logits)) return Diverged(phase, "a score is not finite");

  double loss = 0;
  logit_gradients_.resize(logits.size());
  for (size_t row = 0, i = 0; row < step->batch.count; ++row) {
    for (size_t head = 0; head < phase.heads.size(); ++head, ++i) {
      const float label = step->batch.Target(row, phase.heads[head].target);
      const Metrics::Example example = (*metrics)[head].Add(logits[i], label != 0);
      loss += example.loss;
      logit_gradients_[i] = static_cast<float>(example.probability - label);
    }
  }
  loss /= static_cast<double>(logits.size());
  if (training && loss > kMaxLoss) {
    return Diverged(phase, fmt::format("the log loss of step {} is {:.3g}", step->number, loss));
  }
  if (sweep.observer) PSCTL_TRY(sweep.observer(step->batch, logits));
  if (!training) return {};
  state.net->Backward(logit_gradients_, state.values, step, &state.gradients);
  step->MergeInputs(job_, phase);
  return {};
}

Status Worker::Run(const Sweep& sweep, const NextTurn& next, std::vector<Metrics>* metrics) {
  const Phase& phase = job_.phases[sweep.phase];
  PhaseState& state = phases_[sweep.phase];
  const bool training = sweep.kind == Sweep::Kind::kTrain;
  // A sync step must see the one before it, so it can pull early only if no row changes.
  const bool pull_early =
      !training || job_.train.mode == TrainSpec::Mode::kAsync || !phase.TrainsAnyTable();
  Step* step = &steps_.front();
  Step* following = &steps_.back();
  PSCTL_ASSIGN(bool more, Begin(sweep, next, step));
  for (bool first = true; more; first = false, std::swap(step, following)) {
    const bool net_changes = training && phase.trains_dense;
    PSCTL_TRY(parameters_->Await(sweep.phase, first || net_changes ? &state.values : nullptr));
    if (pull_early) {
      PSCTL_ASSIGN(more, Begin(sweep, next, following));
    }
    if (step->batch.count > 0) PSCTL_TRY(Compute(sweep, step, metrics));
    if (training) PSCTL_TRY(parameters_->Push(sweep.phase, *step, state.gradients));
    if (!pull_early) {
      PSCTL_ASSIGN(more, Begin(sweep, next, following));
    }
  }
  return parameters_->Flush();
}

}  // namespace psctl
