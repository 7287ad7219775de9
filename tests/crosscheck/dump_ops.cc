// Writes each case of the ops' suite as an ONNX model, and prints as JSON its weights, a batch and
// the scores that psctl gives it, for ops.py to run.
//
//   dump_ops DIRECTORY
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>

#include "engine/export/onnx_graph.h"
#include "engine/graph/executor.h"
#include "tests/devices/op_cases.h"

namespace psctl::test {
namespace {

using Json = nlohmann::json;

// For each table: its rows, and for each row of the batch and each slot, [row, weight] pairs.
Json DescribeTables(const Job& job, const Step& step) {
  const Rows& batch = step.batch;
  Json tables;
  for (size_t index = 0; index < job.tables.size(); ++index) {
    Json& table = tables[job.tables[index].name];
    table = {{"rows", step.tables[index].rows}, {"width", job.tables[index].pull_width()}};
    for (size_t row = 0; row < batch.count; ++row) {
      Json& slots = table["ids"].emplace_back(Json::array());
      for (size_t slot = 0; slot < job.slots.size(); ++slot) {
        if (job.slots[slot].table != index) continue;
        Json& ids = slots.emplace_back(Json::array());
        for (size_t i = batch.KeysBegin(row, slot); i < batch.KeysBegin(row, slot + 1); ++i) {
          ids.push_back({step.key_numbers[i], batch.key_weights[i]});
        }
      }
    }
  }
  return tables;
}

Status DumpOps(const std::string& directory) {
  const Job job = OpJob();
  const Step step = RandomStep(job, 0, 33);
  Json json = {{"tables", DescribeTables(job, step)}, {"dense", step.batch.dense}};
  for (const OpCase& each : OpCases()) {
    const Graph graph = each.Build(job);
    const DenseValues values = RandomValues(job, graph.shape);
    const std::string path = fmt::format("{}/{}.onnx", directory, json["cases"].size());
    std::ofstream file(path, std::ios::binary);
    file << BuildOnnxModel(job, 0, graph, values).SerializeAsString() << std::flush;
    if (!file) return IoError("{}: cannot write", path);
    Executor executor(graph, job, 0);
    PSCTL_ASSIGN(const std::span<const float> logits, executor.Forward(step, values));
    Json described = {
        {"op", each.op}, {"model", path}, {"logits", std::vector(logits.begin(), logits.end())}};
    for (const Tensor& tensor : graph.shape.tensors) {
      const float* first = &values.weights[tensor.offset];
      described["tensors"][tensor.name] = {{"columns", tensor.columns},
                                           {"values", std::vector(first, first + tensor.size())}};
    }
    json["cases"].push_back(described);
  }
  std::puts(json.dump().c_str());
  return {};
}

}  // namespace
}  // namespace psctl::test

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const psctl::Status status = argc != 2 ? psctl::InvalidArgument("usage: dump_ops DIRECTORY")
                                         : psctl::test::DumpOps(argv[1]);
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message().c_str());
  return status.ok() ? 0 : 1;
}
