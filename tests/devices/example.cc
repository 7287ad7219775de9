#include "tests/devices/example.h"

#include <thread>

#include "engine/base/random.h"

#pragma weak PsctlCudaModule

namespace psctl::test {
namespace {

constexpr const char* kPlainJob = R"(
  data.label = "click"
  features = [{columns = "s", kind = "sparse"},
              {columns = "x", kind = "dense", transform = "none", width = 3}]
  phases = [{}])";

constexpr const char* kRichJob = R"(
  data = {weight = "weight", negative_sample_rate = 0.25}
  heads = [{label = "click"}, {label = "buy", given = "click"}, {label = "like", weight = 0.5}]
  features = [{columns = "s0", kind = "sparse", table = "a"},
              {columns = "s1", kind = "sparse", table = "a", weight_separator = ":"},
              {columns = "s2", kind = "sparse", table = "b", pooling = "mean"},
              {columns = "s3", kind = "sparse", table = "c", pooling = "mean"},
              {columns = "s4", kind = "sparse", table = "a", pooling = "mean"},
              {columns = "x", kind = "dense", transform = "none", width = 3}]
  tables = {a.dim = 5, b.dim = 5, c.dim = 0}
  phases = [{counts = true, data_norm = true}])";

// Every job here has the slot s1 and the table a.
constexpr const char* kHistory =
    "{columns = ['h0', 'h1'], kind = 'sequence', target = ['s1', ''], table = 'a'}";

// `own` are overrides too, and come first.
Job JobWithoutPlugins(const char* text, const std::string& type, std::vector<std::string> own,
                      const std::vector<std::string>& overrides) {
  own.push_back("phases.0.model.type=" + type);
  if (HasHiddenLayers(type)) own.emplace_back("phases.0.model.hidden=[37, 10]");
  own.insert(own.end(), overrides.begin(), overrides.end());
  auto document = ParseJobFile(text, "job.toml", "/", own, "/");
  if (document.ok() && (type == "din" || type == "bst")) {
    const Value history = *ParseToml(fmt::format("feature = {}", kHistory), "job.toml", "/");
    document->Find("features")->items.push_back(history.items.front());
  }
  auto job = document.ok() ? ReadJob(*document, nullptr) : document.status();
  if (!job.ok()) throw std::runtime_error(job.status().message());
  for (size_t i = 0; i < job->tables.size(); ++i) job->tables[i].count_columns = i < 2 ? 2 + i : 0;
  return std::move(*job);
}

}  // namespace

Result<const CudaModule*> FindCuda() {
  if (PsctlCudaModule == nullptr) return Failed("this was built without the CUDA Toolkit");
  PSCTL_TRY(PsctlCudaModule()->list_gpus().status());
  return PsctlCudaModule();
}

bool HasHiddenLayers(const std::string& type) {
  return type != "lr" && type != "fm" && type != "ffm";
}

Job PlainJob(const std::string& type, size_t slots, size_t dim,
             const std::vector<std::string>& overrides) {
  return JobWithoutPlugins(
      kPlainJob, type,
      {fmt::format("features.0.columns='s{{1..{}}}'", slots), fmt::format("tables.a.dim={}", dim)},
      overrides);
}

Job RichJob(const std::string& type, const std::vector<std::string>& overrides) {
  std::vector<std::string> own;
  if (type == "dcn_v2") own.emplace_back("phases.0.model.cross_rank=6");
  if (HasHiddenLayers(type)) {
    own.insert(own.end(), {"phases.0.model.dropout=0.3", "heads.1.hidden=[7, 3]"});
  }
  return JobWithoutPlugins(kRichJob, type, own, overrides);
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
    size_t length = 0;
    for (size_t slot = 0; slot < job.slots.size(); ++slot) {
      const std::optional<size_t> sequence = job.slots[slot].sequence;
      if (!sequence || job.sequences[*sequence].first_slot == slot) {
        length = shape.most_ids == 1 ? 1 : random.Below(shape.most_ids + 1);
      }
      for (size_t n = length; n > 0; --n) {
        // Small ids are far more common.
        rows.keys.push_back(random.Below(1 + random.Below(1 + random.Below(shape.vocabulary))));
        if (rows.weighted) rows.key_weights.push_back(sequence ? 1 : 2 * random.Uniform() - 0.5F);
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
