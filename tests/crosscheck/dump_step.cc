// Takes a job's first batch through its first phase with random weights, and prints as JSON all
// that went in and came out, for models.py and blocks.py to compute again.
//
//   dump_step JOB [KEY=VALUE]...
#include <cstdio>
#include <nlohmann/json.hpp>

#include "engine/base/random.h"
#include "engine/graph/executor.h"
#include "engine/input/job_loader.h"
#include "engine/input/pass_reader.h"
#include "engine/model/net_graph.h"
#include "engine/model/objective.h"

namespace psctl {
namespace {

using Json = nlohmann::json;

template <typename T>
Json Matrix(const T* values, size_t rows, size_t columns) {
  Json matrix = Json::array();
  for (size_t row = 0; row < rows; ++row) {
    matrix.push_back(std::vector<T>(values + row * columns, values + (row + 1) * columns));
  }
  return matrix;
}

Json Tensors(const NetShape& shape, std::span<const float> values) {
  Json tensors;
  for (const Tensor& tensor : shape.tensors) {
    tensors[tensor.name] = Matrix(&values[tensor.offset], tensor.rows, tensor.columns);
  }
  return tensors;
}

Json Norms(const NetShape& shape, const DenseValues& values) {
  Json norms = Json::object();
  for (const NormBuffer& norm : shape.norms) {
    norms[norm.name] = Matrix(norm.In(values.norm_stats).data(), 3, norm.width);
  }
  return norms;
}

Json DescribeBatch(const Job& job, const Step& step) {
  const Rows& batch = step.batch;
  Json json = {{"dense", Matrix(batch.dense.data(), batch.count, batch.dense_width)},
               {"slots", Json::array()}};
  for (size_t row = 0; row < batch.count; ++row) {
    json["example_weights"].push_back(ExampleWeight(job, batch, row));
    for (const Head& head : job.heads) {
      json["labels"][head.name].push_back(batch.Target(row, head.target));
    }
  }
  for (size_t slot = 0; slot < job.slots.size(); ++slot) {
    Json ids = Json::array();  // For each row: [position in the table's rows, weight] pairs.
    for (size_t row = 0; row < batch.count; ++row) {
      Json& pairs = ids.emplace_back(Json::array());
      for (size_t i = batch.KeysBegin(row, slot); i < batch.KeysBegin(row, slot + 1); ++i) {
        pairs.push_back({step.key_numbers[i], batch.weighted ? batch.key_weights[i] : 1});
      }
    }
    json["slots"].push_back(
        {{"table", job.tables[job.slots[slot].table].name},
         {"pooling", job.slots[slot].pooling == Slot::Pooling::kSum ? "sum" : "mean"},
         {"ids", ids}});
  }
  return json;
}

DenseValues Randomize(const Job& job, const NetShape& shape, Step* step) {
  Random random(job.seed);
  for (size_t index = 0; index < job.tables.size(); ++index) {
    std::vector<float>& rows = step->tables[index].rows;
    for (size_t i = 0; i < rows.size(); ++i) {
      const bool count = i % job.tables[index].pull_width() < job.tables[index].count_columns;
      rows[i] = count ? static_cast<float>(random.Below(20)) : 0.6F * (random.Uniform() - 0.5F);
    }
  }
  DenseValues values = shape.InitialValues(job, 0);
  for (float& weight : values.weights) weight += 0.1F * (random.Uniform() - 0.5F);
  for (double& statistic : values.norm_stats) statistic += 5000 * random.Uniform();
  return values;
}

Status Dump(const std::string& path, const std::vector<std::string>& overrides) {
  const std::unique_ptr<FileSystem> files = NewPosixFileSystem();
  const PluginLoader plugins(*files, PSCTL_BUILD_DIR "/lib/psctl");
  PSCTL_ASSIGN(const Job job, LoadJob({*files}, plugins, path, overrides));
  PSCTL_TRY(ScoringGraph(job, 0).status());
  const Graph graph = TrainingGraph(job, 0);
  const NetShape& shape = graph.shape;
  PSCTL_ASSIGN(const auto inputs, ListFiles(*files, job.data.train.patterns));
  Pass pass(job);
  PSCTL_TRY(PassReader({*files}, job, inputs).Read({job.train.batch_size}, &pass));
  Step step(job);
  PSCTL_TRY(pass.Gather(0, pass.size(), &step.batch));
  step.NumberKeys(job);
  const DenseValues values = Randomize(job, shape, &step);

  Executor executor(graph, job, 0);
  DenseValues gradients = shape.Zeros();
  Objective objective(job);
  Json json = DescribeBatch(job, step);
  PSCTL_ASSIGN(const std::span<const float> outputs, executor.Forward(step, values, &gradients));
  json["served_logits"] = Matrix(objective.Logits(outputs, Objective::Rate::kTrue).data(),
                                 pass.size(), job.heads.size());
  json["training_logits"] = Matrix(objective.Logits(outputs, Objective::Rate::kSampled).data(),
                                   pass.size(), job.heads.size());
  PSCTL_TRY(executor.Backward(objective.Gradients(step.batch, outputs), &step));
  Regularize(job, job.phases[0], shape, values, &step, &gradients);

  json["job"] = FormatDocument(job.resolved);
  json["weights"] = Tensors(shape, values.weights);
  json["gradients"] = Tensors(shape, gradients.weights);
  json["norms"] = Norms(shape, values);
  json["norm_increments"] = Norms(shape, gradients);
  PSCTL_ASSIGN(const std::span<const float> scores, executor.Forward(step, values));
  json["scoring_outputs"] = Matrix(scores.data(), pass.size(), job.heads.size());
  for (size_t index = 0; index < job.tables.size(); ++index) {
    const TableSpec& table = job.tables[index];
    const TableStep& part = step.tables[index];
    json["tables"][table.name] = {
        {"count_columns", table.count_columns},
        {"rows", Matrix(part.rows.data(), part.keys().size(), table.pull_width())},
        {"gradients", Matrix(part.gradients.data(), part.gradients.size() / table.weight_width(),
                             table.weight_width())}};
  }
  std::puts(json.dump().c_str());
  return {};
}

}  // namespace
}  // namespace psctl

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const psctl::Status status = argc < 2
                                   ? psctl::InvalidArgument("usage: dump_step JOB [KEY=VALUE]...")
                                   : psctl::Dump(argv[1], {argv + 2, argv + argc});
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message().c_str());
  return status.ok() ? 0 : 1;
}
