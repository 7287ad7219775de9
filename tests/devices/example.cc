#include "tests/devices/example.h"

#include <thread>

#include "engine/base/random.h"

#pragma weak PsctlCudaModule

namespace psctl::test {
namespace {

void AddTable(size_t dim, size_t count_columns, Job* job) {
  TableSpec& table = job->tables.emplace_back();
  table.dim = dim;
  table.count_columns = count_columns;
  job->phases[0].pushes.push_back(Phase::Push::kGradients);
}

void AddSlot(size_t table, Slot::Pooling pooling, Job* job) {
  Slot& slot = job->slots.emplace_back();
  slot.sources.emplace_back();
  slot.table = table;
  slot.pooling = pooling;
}

void AddHead(const std::string& name, Job* job) {
  Head& head = job->heads.emplace_back();
  head.name = name;
  head.target = job->targets.size();
  job->targets.emplace_back();
}

}  // namespace

Result<const CudaModule*> FindCuda() {
  if (PsctlCudaModule == nullptr) return Failed("this was built without the CUDA Toolkit");
  PSCTL_TRY(PsctlCudaModule()->list_gpus().status());
  return PsctlCudaModule();
}

Job PlainJob(ModelSpec::Type type, size_t slots, size_t dim) {
  Job job;
  ModelSpec& model = job.phases.emplace_back().model;
  model.type = type;
  if (model.IsDeep()) model.hidden = {37, 10};
  if (type == ModelSpec::Type::kDcnV2) model.cross_layers = 2;
  job.dense.resize(3);
  AddHead("click", &job);
  AddTable(dim, 2, &job);
  while (job.slots.size() < slots) AddSlot(0, Slot::Pooling::kSum, &job);
  return job;
}

Job RichJob(ModelSpec::Type type) {
  Job job = PlainJob(type, 2, 5);
  AddTable(5, 3, &job);
  AddTable(0, 0, &job);
  for (const size_t table : {1, 2, 0}) AddSlot(table, Slot::Pooling::kMean, &job);
  job.slots[1].sources[0].weight_separator = ":";
  AddHead("buy", &job);
  AddHead("like", &job);
  job.heads[1].given = 0;
  job.heads[2].weight = 0.5;
  job.data.weight = job.targets.size();
  job.targets.push_back({"weight", Target::Kind::kAmount, {}});
  job.data.negative_sample_rate = 0.25;
  Phase& phase = job.phases[0];
  phase.counts = phase.data_norm = true;
  if (type == ModelSpec::Type::kDcnV2) phase.model.cross_rank = 6;
  if (!phase.model.IsDeep()) return job;
  phase.model.dropout = 0.3F;
  job.heads[1].hidden = {7, 3};
  return job;
}

Step RandomStep(const Job& job, size_t first, size_t count, LogShape shape) {
  Step step(job);
  step.number = 7;
  step.first_of_all = first;
  Rows& rows = step.batch;
  for (; rows.count < count; ++rows.count) {
    Random random(1, first + rows.count);
    for (size_t i = 0; i < rows.dense_width; ++i) rows.dense.push_back(2 * random.Uniform());
    for (const Target& target : job.targets) {
      const float draw = random.Uniform();
      rows.targets.push_back(target.kind == Target::Kind::kLabel ? std::round(draw) : 2 * draw);
    }
    for (size_t slot = 0; slot < job.slots.size(); ++slot) {
      for (size_t n = shape.most_ids == 1 ? 1 : random.Below(shape.most_ids + 1); n > 0; --n) {
        // Small ids are far more common.
        rows.keys.push_back(random.Below(1 + random.Below(1 + random.Below(shape.vocabulary))));
        if (rows.weighted) rows.key_weights.push_back(2 * random.Uniform() - 0.5F);
      }
      rows.offsets.push_back(static_cast<uint32_t>(rows.keys.size()));
    }
  }
  step.NumberKeys(job);
  for (size_t index = 0; index < job.tables.size(); ++index) {
    const TableSpec& spec = job.tables[index];
    float* value = step.tables[index].rows.data();
    for (const uint64_t key : step.tables[index].keys()) {
      Random random(2, index, key);
      for (size_t i = 0; i < spec.pull_width(); ++i) {
        *value++ = i < spec.count_columns ? 9 * random.Uniform() : (random.Uniform() - 0.5F) / 2;
      }
    }
  }
  return step;
}

DenseValues RandomValues(const Job& job, const NetShape& shape) {
  Random random(3);
  DenseValues values = shape.InitialValues(job, 0);
  for (float& weight : values.weights) weight += 0.1F * (random.Uniform() - 0.5F);
  for (double& statistic : values.norm_stats) statistic += 5000 * random.Uniform();
  return values;
}

void OnEachRank(size_t ranks, const std::function<void(size_t rank)>& work) {
  std::vector<std::jthread> threads;
  for (size_t rank = 0; rank < ranks; ++rank) threads.emplace_back(work, rank);
}

}  // namespace psctl::test
