// Stored weights keep their meaning only if each released model type computes what it always has.
// tests/samples/v1/nets.txt has a line for each array that a step gave: its case, its name and its
// values.
#include <map>
#include <sstream>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/graph/executor.h"
#include "engine/model/net_graph.h"
#include "engine/model/objective.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/jobs.h"

namespace psctl::test {
namespace {

using NamedArrays = std::map<std::string, std::vector<double>>;

constexpr const char* kPlainNetJob = R"(
data.label = "y"
features = [{ columns = ["a", "b"], kind = "sparse" },
            { columns = "x", kind = "dense", transform = "none" }]
tables.ids.dim = 2
phases = [{ name = "train" }]
)";

// Tables of three layouts, weighted ids, means, counts, data_norm, example weights, sampled
// negatives, and three heads of which one is given.
constexpr const char* kRichNetJob = R"(
data = { weight = "w", negative_sample_rate = 0.25 }
heads = [{ label = "y" }, { label = "z", given = "y" }, { name = "again", label = "z", weight = 0.5 }]
features = [{ columns = "a", kind = "sparse", table = "ids" },
            { columns = "tags", kind = "sparse", table = "tags", separator = "|", weight_separator = ":", pooling = "mean" },
            { columns = "b", kind = "sparse", table = "flat" },
            { columns = "tags", kind = "sparse", table = "ids", separator = "|", weight_separator = ":" },
            { columns = ["x", "v"], kind = "dense", transform = "none" }]
tables = { ids.dim = 2, tags = { dim = 2, accessor.plugin = "sparse" }, flat.dim = 0 }
phases = [{ name = "train", counts = true, data_norm = true }]
)";

constexpr const char* kNetRows = R"(y,z,w,a,b,tags,x,v
1,1,1,p,q,s:1|t:0.5,0.5,-1
0,0,2,p,,s:2|s:-1|u:1,1.5,0
1,0,0.5,,r,,-0.25,2
0,1,1,o,q,t:0,0,0.75
1,1,3,n,r,u:1.5,1,1
)";

NamedArrays ArraysOfStep(const Job& job) {
  Random random(5);
  Step step(job);
  step.number = 3;
  step.batch = Must(ParseRows(job, kNetRows));
  step.NumberKeys(job);
  for (TableStep& table : step.tables) {
    for (float& value : table.rows) value = random.Uniform() - 0.125F;
  }
  const Graph graph = TrainingGraph(job, 0);
  const NetShape& shape = graph.shape;
  DenseValues values = shape.InitialValues(job, 0);
  NamedArrays arrays;
  const auto add = [&arrays](const std::string& name, const auto& numbers) {
    arrays[name].assign(numbers.begin(), numbers.end());
  };
  add("initial", values.weights);
  for (float& weight : values.weights) weight += 0.2F * (random.Uniform() - 0.25F);
  for (double& statistic : values.norm_stats) statistic += 5000 * random.Uniform();

  Executor executor(graph, job, 0);
  add("scores", Must(executor.Forward(step, values)));
  DenseValues gradients = shape.Zeros();
  const std::span<const float> outputs = Must(executor.Forward(step, values, &gradients));
  add("outputs", outputs);
  EXPECT_TRUE(IsOk(executor.Backward(Objective(job).Gradients(step.batch, outputs), &step)));
  add("norm_stats", gradients.norm_stats);
  for (const Tensor& tensor : shape.tensors) {
    add(fmt::format("{}@{}", tensor.name, tensor.offset),
        std::span(gradients.weights).subspan(tensor.offset, tensor.size()));
  }
  for (size_t i = 0; i < job.tables.size(); ++i) {
    add("table." + job.tables[i].name, step.tables[i].gradients);
  }
  return arrays;
}

NamedArrays RecordedArrays(const std::string& of_case) {
  const std::string text = Read(PSCTL_SOURCE_DIR "/tests/samples/v1/nets.txt");
  NamedArrays arrays;
  for (const std::string_view line : Split(text, '\n')) {
    std::istringstream words{std::string(line)};
    std::string first;
    std::string name;
    if (!(words >> first >> name) || first != of_case) continue;
    arrays[name].assign(std::istream_iterator<double>(words), {});
  }
  return arrays;
}

void ExpectAsRecorded(const std::string& name, const Job& job) {
  SCOPED_TRACE(name);
  const NamedArrays actual = ArraysOfStep(job);
  const NamedArrays expected = RecordedArrays(name);
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [array, numbers] : expected) {
    SCOPED_TRACE(array);
    ASSERT_TRUE(actual.contains(array));
    ExpectClose(actual.at(array), numbers, 2e-5, 2e-6);
  }
}

TEST(ReleasedNets, EachTypeGivesItsRecordedScoresAndGradients) {
  for (const std::string type : {"lr", "fm", "dnn", "wide_deep", "deepfm", "dcn_v2"}) {
    Settings plain = {"phases.0.model.type=" + type};
    Settings rich = plain;
    if (type != "lr" && type != "fm") {
      plain.emplace_back("phases.0.model.hidden=[5, 3]");
      rich = rich + Settings{"phases.0.model.hidden=[6, 4]", "phases.0.model.dropout=0.25",
                             "heads.1.hidden=[5]"};
    }
    if (type == "dcn_v2") rich.emplace_back("phases.0.model.cross_rank=2");
    ExpectAsRecorded(type, Must(ParseJob(kPlainNetJob, plain)));
    ExpectAsRecorded(type + "+", Must(ParseJob(kRichNetJob, rich)));
  }
}

}  // namespace
}  // namespace psctl::test
