#include "engine/train/worker.h"

#include <algorithm>

#include "engine/base/cpu.h"
#include "engine/base/text.h"
#include "engine/model/net_graph.h"
#include "engine/train/schedule.h"

namespace psctl {
namespace {

// Returns advice to append to a divergence message if a dense feature is very large, or else "".
std::string DescribeLargestNumber(const Job& job, const Rows& batch) {
  constexpr float kLarge = 100;
  const auto largest =
      std::ranges::max_element(batch.dense, {}, [](float x) { return std::abs(x); });
  if (largest == batch.dense.end() || std::abs(*largest) < kLarge) return "";
  size_t position = (largest - batch.dense.begin()) % batch.dense_width;
  auto feature = job.dense.begin();
  for (; position >= feature->width; ++feature) position -= feature->width;
  return fmt::format(", or give column {}, which reaches {:.3g}, transform = \"auto\"",
                     Quote(feature->column), *largest);
}

// A numeric head is judged by its outputs and not by its loss, which one outlier can make huge.
double MeanNumericOutput(const Job& job, std::span<const float> outputs) {
  double sum = 0;
  for (size_t head = 0; head < job.heads.size(); ++head) {
    if (!job.heads[head].IsNumeric()) continue;
    for (size_t i = head; i < outputs.size(); i += job.heads.size()) sum += std::abs(outputs[i]);
  }
  return outputs.empty() ? 0 : sum / static_cast<double>(outputs.size());
}

// How many examples a trainer with that share of the pass has in the step.
size_t BatchSizeOf(const Job& job, size_t share, const Step& step) {
  return std::min(job.train.batch_size, share - std::min(share, step.first_row));
}

Status Divergence(const Job& job, const Phase& phase, const Rows& batch,
                  const std::string& symptom) {
  return Diverged("phase \"{}\" diverged: {}; lower the learning rate{}", phase.name, symptom,
                  DescribeLargestNumber(job, batch));
}

}  // namespace

Worker::Worker(const Job& job, std::unique_ptr<Device> device, TrainingBackend::WorkerLinks links)
    : job_(job),
      device_(std::move(device)),
      peers_(std::move(links.peers)),
      nets_(std::move(links.nets)),
      phases_(job.phases.size()),
      steps_{Step(job), Step(job)},
      later_(job),
      objective_(job),
      parameters_(std::move(links.parameters)) {
  const Partition rank =
      peers_ != nullptr ? Partition{peers_->rank(), peers_->size()} : Partition();
  for (size_t phase = 0; phase < phases_.size(); ++phase) {
    auto& [graph, executor, values, gradients, resident] = phases_[phase];
    graph = TrainingGraph(job, phase, rank);
    executor = std::make_unique<Executor>(graph, job, phase, device_.get(), peers_.get());
    values = graph.shape.Zeros();
    if (nets_ != nullptr) {
      resident =
          ResidentNet::New({job, phase, graph.shape, *device_, *executor, *nets_, peers_.get()});
    }
    if (resident == nullptr) gradients = values;
  }
}

bool Worker::PullsNet(const PhaseRun& phase_run) const {
  return phase_run.kind == PhaseRun::Kind::kTrain && job_.phases[phase_run.phase].trains_dense &&
         phases_[phase_run.phase].resident == nullptr;
}

Result<bool> Worker::Begin(const PhaseRun& phase_run, const NextTurn& next, Step* step) {
  const std::optional<Turn> turn = next();
  if (!turn) return false;
  const size_t size = job_.train.batch_size;
  step->earlier_steps = phase_run.earlier_steps;
  step->day = phase_run.day;
  step->number = phase_run.steps_before + turn->step;
  step->rate_scale = phase_run.rate_scale *
                     RateScale(job_.train.schedule, phase_run.phase_steps_before + turn->step);
  if (phase_run.steps > 0) {
    step->rate_scale *= CooldownScale(job_.train.schedule, turn->step, phase_run.steps);
  }
  step->first_row = turn->batch * size;
  step->first_of_all = turn->batch_of_all * size;
  PSCTL_TRY(phase_run.pass.Gather(step->first_row, size, &step->batch));
  step->NumberKeys(job_);
  step->rank_rows.clear();
  if (phases_[phase_run.phase].graph.shape.HasSplitLayers()) {
    for (const size_t share : phase_run.pass.shares()) {
      step->rank_rows.push_back(BatchSizeOf(job_, share, *step));
    }
  }
  PSCTL_TRY(parameters_->Request(step));
  if (phase_run.lookahead != nullptr) {
    PSCTL_TRY(AnnounceLaterKeys(*phase_run.lookahead, turn->batch));
  }
  return true;
}

// The lead builds up over the first steps, so that none of them takes long.
Status Worker::AnnounceLaterKeys(Lookahead& lookahead, size_t batch) {
  constexpr int kMostBatches = 3;
  for (int i = 0; i < kMostBatches; ++i) {
    const std::optional<Lookahead::Batch> next = lookahead.Next(batch);
    if (!next) break;
    PSCTL_TRY(next->pass->Gather(next->first_row, job_.train.batch_size, &later_.batch));
    later_.NumberKeys(job_);
    for (size_t table = 0; table < job_.tables.size(); ++table) {
      if (job_.tables[table].cache_bytes) parameters_->Prefetch(table, later_.tables[table].keys());
    }
  }
  return {};
}

Status Worker::Await(const PhaseRun& phase_run, bool first) {
  PhaseState& state = phases_[phase_run.phase];
  const bool pulls_net = PullsNet(phase_run);
  PSCTL_TRY(parameters_->Await(phase_run.phase, first || pulls_net ? &state.values : nullptr));
  if (!first || pulls_net || device_ == nullptr) return {};
  state.executor->device_values().Upload(state.values);
  PSCTL_TRY(device_->Wait());
  if (state.resident == nullptr || phase_run.kind != PhaseRun::Kind::kTrain) return {};
  return state.resident->Begin();
}

Result<std::span<const float>> Worker::Forward(const PhaseRun& phase_run, const Step& step) {
  PhaseState& state = phases_[phase_run.phase];
  const bool training = phase_run.kind == PhaseRun::Kind::kTrain;
  if (device_ != nullptr && !PullsNet(phase_run)) {
    return state.executor->ForwardResident(step, training);
  }
  return state.executor->Forward(step, state.values, training ? &state.gradients : nullptr);
}

Status Worker::Compute(const PhaseRun& phase_run, Step* step, std::vector<HeadMetrics>* metrics) {
  const Phase& phase = job_.phases[phase_run.phase];
  PhaseState& state = phases_[phase_run.phase];
  const bool training = phase_run.kind == PhaseRun::Kind::kTrain;
  PSCTL_ASSIGN(const std::span<const float> outputs, Forward(phase_run, *step));
  const std::span<const float> logits = objective_.Logits(
      outputs, phase_run.kind == PhaseRun::Kind::kEvaluate ? Objective::Rate::kTrue
                                                           : Objective::Rate::kSampled);
  if (!AllFinite(outputs) || !AllFinite(logits)) {
    return Divergence(job_, phase, step->batch, "a score is not finite");
  }
  const double loss = Measure(job_, step->batch, outputs, logits, metrics);
  if (training && loss > kMaxLoss) {
    return Divergence(job_, phase, step->batch,
                      fmt::format("the log loss of step {} is {:.3g}", step->number, loss));
  }
  if (training && MeanNumericOutput(job_, outputs) > kMaxLoss) {
    return Divergence(job_, phase, step->batch,
                      fmt::format("the predictions of step {} are far out of range", step->number));
  }
  if (phase_run.observer && !logits.empty()) PSCTL_TRY(phase_run.observer(*step, logits));
  if (!training) return {};
  PSCTL_TRY(state.executor->Backward(objective_.Gradients(step->batch, outputs), step));
  if (state.resident != nullptr) {
    PSCTL_TRY(state.resident->Regularize(step));
  } else {
    Regularize(job_, phase, state.graph.shape, state.values, step, &state.gradients);
  }
  step->MergeInputs(job_, phase);
  return {};
}

// The device updates the net while the host pushes the rows.
Status Worker::Push(const PhaseRun& phase_run, const Step& step) {
  PhaseState& state = phases_[phase_run.phase];
  if (state.resident != nullptr) {
    size_t examples = 0;
    for (const size_t share : phase_run.pass.shares()) examples += BatchSizeOf(job_, share, step);
    PSCTL_TRY(state.resident->Update(step, examples));
  }
  return parameters_->Push(phase_run.phase, step, state.gradients);
}

Status Worker::Run(const PhaseRun& phase_run, const NextTurn& next,
                   std::vector<HeadMetrics>* metrics) {
  const Phase& phase = job_.phases[phase_run.phase];
  PhaseState& state = phases_[phase_run.phase];
  const bool training = phase_run.kind == PhaseRun::Kind::kTrain;
  // In sync and collective mode, step N+1 must see step N's updates, so its rows can be prefetched
  // only if the tables are frozen.
  const bool pull_early = !training || !job_.train.InStep() || !phase.TrainsAnyTable();
  Step* step = &steps_.front();
  Step* following = &steps_.back();
  PSCTL_ASSIGN(bool more, Begin(phase_run, next, step));
  const bool updates_net = more && training && state.resident != nullptr;
  for (bool first = true; more; first = false, std::swap(step, following)) {
    PSCTL_TRY(Await(phase_run, first));
    if (pull_early) {
      PSCTL_ASSIGN(more, Begin(phase_run, next, following));
    }
    if (step->HasWork()) PSCTL_TRY(Compute(phase_run, step, metrics));
    if (training) PSCTL_TRY(Push(phase_run, *step));
    if (!pull_early) {
      PSCTL_ASSIGN(more, Begin(phase_run, next, following));
    }
  }
  PSCTL_TRY(parameters_->Flush());
  return updates_net ? state.resident->End(&state.values) : Status();
}

}  // namespace psctl
