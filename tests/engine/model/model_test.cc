#include "engine/base/random.h"
#include "engine/graph/executor.h"
#include "engine/model/net_graph.h"
#include "engine/model/objective.h"
#include "engine/table/dense_table.h"
#include "tests/support/click_log.h"
#include "tests/support/expect.h"
#include "tests/support/jobs.h"

namespace psctl::test {
namespace {

constexpr const char* kOneSlot = R"(
data.label = "y"
features = [{ columns = "ids", kind = "sparse", separator = "|" }]
tables.ids.dim = 2
phases = [{ name = "train" }]
)";

// Runs one node of a graph on the host, with its input and gradients in plain view.
struct LoneNode {
  LoneNode(const Job& job, const Node& node, Step* step)
      : op(*node.op),
        context{job, job.phases[0], *device},
        input{node.shape.width(), nullptr, true},
        output{node.shape.width(), nullptr, true},
        call(context, std::vector(node.inputs.size(), &input), &output) {
    context.step = step;
    context.tables = step->tables;
  }

  std::vector<float> Forward() {
    EXPECT_TRUE(IsOk(op.Forward(call)));
    return {output.values, output.values + call.output_size()};
  }

  void Backward(std::span<float> gradient) {
    output.gradient = gradient.data();
    EXPECT_TRUE(IsOk(op.Backward(call)));
  }

  const Op& op;
  const std::unique_ptr<Device> device = NewHostDevice();
  StepContext context;
  Activations input;
  Activations output;
  OpCall call;
};

// A batch of one slot, whose distinct keys have been pulled as `rows`.
struct Pooled {
  Pooled(const Settings& settings, const std::string& text, const std::vector<float>& rows)
      : job(Must(ParseJob(kOneSlot, settings))), graph(TrainingGraph(job, 0)), step(job) {
    step.batch = Must(ParseRows(job, "y,ids\n" + text));
    step.NumberKeys(job);
    EXPECT_EQ(step.tables[0].rows.size(), rows.size());
    step.tables[0].rows = rows;
    input = LoneNode(job, graph.nodes[0], &step).Forward();
  }

  const TableStep& Push(std::vector<float> gradient) {
    step.tables[0].gradients.assign(step.tables[0].keys().size() * 3, 0);
    LoneNode(job, graph.nodes[0], &step).Backward(gradient);
    step.MergeInputs(job, job.phases[0]);
    return step.tables[0];
  }

  Job job;
  Graph graph;
  Step step;
  std::vector<float> input;
};

// The norm of a net with two dense features, and a batch of that many rows.
struct Normalized {
  explicit Normalized(size_t rows) { step.batch.count = rows; }

  const Job job =
      Must(ParseJob(kOneSlot, {"features=[{columns=['a', 'b'], kind='dense', transform='none'}]",
                               "tables={}", "phases.0.data_norm=true"}));
  const Graph graph = TrainingGraph(job, 0);
  Step step{job};
  LoneNode norm{job, graph.nodes[1], &step};
};

TEST(Pooling, WorkedExample) {
  const std::vector<float> rows = {9, 2, 0.1, 0.2, -0.3, 3, 1, 0.4, -0.1, 0.5};
  ExpectClose(Pooled({}, "1,a|b\n", rows).input, {0.5, 0.1, 0.2});
  Pooled counts({"phases.0.counts=true"}, "1,a|b\n", rows);
  ExpectClose(counts.input, {2.5649494, -1.178655, 0.5, 0.1, 0.2});
  // A net's gradients are each example's own: here four times those of a mean over four.
  const TableStep& push = counts.Push({7, 7, 0.04, -0.08, 0.12});
  ExpectClose(push.gradients, {0.04, -0.08, 0.12, 0.04, -0.08, 0.12});
  ExpectClose(push.inputs, {1, 1, 1, 1});
}

TEST(Pooling, EmptySlotsAreZerosAndRepeatsCountTwice) {
  const std::vector<float> rows = {0, 0, 3, 6, 9, 0, 0, 30, 60, 90};
  const std::vector<float> gradient = {5, 5, 5, 3, 6, 9, 1, 1, 1};
  Pooled sum({}, "0,\n1,a|b|a\n0,b\n", rows);
  ExpectClose(sum.input, {0, 0, 0, 36, 72, 108, 30, 60, 90});
  ExpectClose(sum.Push(gradient).gradients, {6, 12, 18, 4, 7, 10});
  ExpectClose(sum.Push(gradient).inputs, {2, 2, 2, 1});

  Pooled mean({"features.0.pooling=mean"}, "0,\n1,a|b|a\n0,b\n", rows);
  ExpectClose(mean.input, {0, 0, 0, 12, 24, 36, 30, 60, 90});
  ExpectClose(mean.Push(gradient).gradients, {2, 4, 6, 2, 3, 4});
  ExpectClose(mean.Push(gradient).inputs, {2, 2, 2, 1});
}

TEST(Pooling, AWholeBatchMayLackASlot) {
  for (const char* pooling : {"features.0.pooling=sum", "features.0.pooling=mean"}) {
    Pooled pooled({pooling, "phases.0.counts=true"}, "0,\n1,\n", {});
    ExpectClose(pooled.input, std::vector<double>(10, 0));
    EXPECT_TRUE(pooled.Push(std::vector<float>(10, 1)).gradients.empty());
  }
}

TEST(DataNorm, WorkedExample) {
  DenseTable table(MakeOptimizer("sgd"), 0, NetShape{{}, 0, {{"norm", 0, 2}}, 6, {}}.NormDecays(),
                   {});
  table.UpdateNormStats(0, std::vector<double>{10, 10, 20, 0, 40, 2.5});
  const std::vector<float> x = {1, 0.5, 5, -1.5, 0, 2};
  std::vector<double> increments(6);
  Normalized three_rows(3);
  LoneNode& norm = three_rows.norm;
  norm.context.training = true;
  norm.context.norm_stats = table.norm_stats();
  norm.context.norm_increments = increments;
  norm.input.values = x.data();
  ExpectClose(norm.Forward(), {-0.5, 1, 1.5, -3, -1, 4});
  ExpectClose(increments, {3, 3, 6, 1, 14.0003, 6.5003}, 1e-9);
  table.UpdateNormStats(0, increments);
  ExpectClose(table.norm_stats(), {12.999999, 12.999999, 25.999998, 1, 54.000296, 9.00029975}, 1e-9,
              0);
  std::vector<float> gradient(6, 1);
  norm.Backward(gradient);
  ExpectClose(std::span(norm.input.gradient, 6), {0.5, 2, 0.5, 2, 0.5, 2});
}

TEST(DataNorm, StartsAsTheIdentity) {
  Normalized one_row(1);
  const DenseValues values = one_row.graph.shape.InitialValues(one_row.job, 0);
  const std::vector<float> x = {3, -4};
  one_row.norm.context.norm_stats = values.norm_stats;
  one_row.norm.input.values = x.data();
  ExpectClose(one_row.norm.Forward(), {3, -4});
}

// Checks the gradient for every dense weight and every pulled weight, against that of the
// objective's tangent, sum(direction * logits).
void ExpectTrueGradients(const Settings& settings) {
  const Job job = Must(ParseJob(OnePhaseJob(), settings));
  const Graph graph = TrainingGraph(job, 0);
  const NetShape& shape = graph.shape;
  Random random(3);
  Step step(job);
  step.batch = Must(ParseRows(job, ClickLog(19, 1)));
  for (float& weight : step.batch.key_weights) weight = 2 * random.Uniform() - 0.5F;
  step.NumberKeys(job);
  for (TableStep& table : step.tables) {
    for (float& value : table.rows) value = random.Uniform();
  }
  DenseValues values = shape.InitialValues(job, 0);
  for (float& weight : values.weights) weight += 0.1F * (random.Uniform() - 0.5F);
  for (double& statistic : values.norm_stats) statistic += 5000 * random.Uniform();

  Executor net(graph, job, 0);
  DenseValues gradients = shape.Zeros();
  Objective loss(job);
  const auto direction = loss.Gradients(step.batch, Must(net.Forward(step, values, &gradients)));
  ASSERT_OK(net.Backward(direction, &step));

  DenseValues scratch = shape.Zeros();
  const auto objective = [&] {
    const std::span<const float> logits = Must(net.Forward(step, values, &scratch));
    double sum = 0;
    for (size_t i = 0; i < logits.size(); ++i) sum += double{direction[i]} * logits[i];
    return sum;
  };
  const double here = objective();
  size_t checked = 0;
  size_t kinks = 0;
  const auto check = [&](float& weight, float gradient) {
    constexpr float kDelta = 1.0F / 256;
    const float original = std::exchange(weight, weight + kDelta);
    const double up = (objective() - here) / kDelta;
    weight = original - kDelta;
    const double down = (here - objective()) / kDelta;
    weight = original;
    // The objective is piecewise linear. Where a ReLU switches within the step, it has no one
    // slope.
    if (std::abs(up - down) > 1e-3) {
      ++kinks;
      return;
    }
    ++checked;
    EXPECT_NEAR(gradient, (up + down) / 2, 1e-3);
  };
  for (size_t i = 0; i < values.weights.size(); ++i) check(values.weights[i], gradients.weights[i]);
  for (size_t index = 0; index < job.tables.size(); ++index) {
    const TableSpec& spec = job.tables[index];
    TableStep& table = step.tables[index];
    for (size_t i = 0; i < table.keys().size() * spec.weight_width(); ++i) {
      const size_t key = i / spec.weight_width();
      check(table.rows[i + (key + 1) * spec.count_columns], table.gradients[i]);
    }
  }
  EXPECT_GT(checked, 4 * kinks);
}

TEST(Net, GradientsMatchFiniteDifferences) {
  ExpectTrueGradients({"phases.0.model.hidden=[]"});
  ExpectTrueGradients({"phases.0.model.hidden=[7, 5, 3]"});
}

TEST(Net, GradientsMatchForEveryTypeWithWeightedIdsAndSeveralHeads) {
  for (const std::string model :
       {"type='lr'", "type='fm'", "type='wide_deep', hidden=[5]",
        "type='deepfm', hidden=[6, 4], dropout=0.25", "type='dcn_v2', hidden=[5]",
        "type='dcn_v2', hidden=[], cross_rank=3"}) {
    SCOPED_TRACE(model);
    const std::string tower = model.find("hidden") != std::string::npos ? "[3]" : "[]";
    ExpectTrueGradients(
        {"phases.0.model={" + model + "}", "phases.0.counts=true", "phases.0.data_norm=true",
         "tables.ids.dim=2", "features.2.weight_separator=:", "data={}",
         "heads=[{label='clicked'}, {name='other', label='clicked', hidden=" + tower + "}]"});
  }
}

TEST(Objective, GradientsMatchFiniteDifferences) {
  const Job job =
      Must(ParseJob(OnePhaseJob(), {"data={weight='position', negative_sample_rate=0.25}",
                                    "features=[{columns='x', kind='sparse'}]",
                                    "heads=[{label='a'}, {label='b', given='a', weight=2}, "
                                    "{label='c', given='b'}, {label='d', weight=0.5}]"}));
  const Rows batch =
      Must(ParseRows(job, "a,b,c,d,position,x\n1,1,1,0,1,\n1,0,1,1,2,\n0,1,0,1,3,\n"));
  Objective objective(job);
  std::vector<float> outputs = {0.5, -1, 2, 0.25, -3, 1, 0, 1, 2, 2, -2, -1};
  const auto weight = [&](size_t row, size_t head) { return LossWeight(job, head, batch, row); };
  const auto loss = [&] {
    const std::span<const float> logits = objective.Logits(outputs, Objective::Rate::kSampled);
    double sum = 0;
    for (size_t i = 0; i < logits.size(); ++i) {
      sum += weight(i / 4, i % 4) *
             std::log1p(std::exp(LabelOf(job, i % 4, batch, i / 4) == 1 ? -logits[i] : logits[i]));
    }
    return sum;
  };
  std::vector<double> expected;
  for (float& output : outputs) {
    output += 0.0078125F;
    const double up = loss();
    output -= 0.015625F;
    expected.push_back((up - loss()) * 64);
    output += 0.0078125F;
  }
  ExpectClose(objective.Gradients(batch, outputs), expected, 1e-4, 2e-4);
  EXPECT_EQ(weight(2, 3), 0.5 * 3 * 4);
}

TEST(Objective, PenalisesThenClips) {
  const auto regularize = [](const std::string& clip) {
    Pooled pooled({"tables.ids.l2=0.5", "phases.0.l2=0.25", "phases.0.model.hidden=[]", clip},
                  "1,a|a\n0,\n", {9, 9, 1, 0, 2});
    pooled.Push(std::vector<float>(6));
    DenseValues gradients = pooled.graph.shape.Zeros();
    Regularize(pooled.job, pooled.job.phases[0], pooled.graph.shape, {{4, 0, 0, 7}, {}},
               &pooled.step, &gradients);
    const std::vector<float>& sparse = pooled.step.tables[0].gradients;
    gradients.weights.insert(gradients.weights.end(), sparse.begin(), sparse.end());
    return std::vector<float>(gradients.weights.begin(), gradients.weights.end());
  };
  // The norm of the mean over two rows is 1.5.
  ExpectClose(regularize("phases.0.clip_norm=2"), {2, 0, 0, 0, 1, 0, 2});
  ExpectClose(regularize("phases.0.clip_norm=0.75"), {1, 0, 0, 0, 0.5, 0, 1});
}

TEST(Net, PairsAreThoseOfAllIds) {
  Pooled pooled({"phases.0.model.type=fm", "features.0.weight_separator=:"}, "1,a|b:2|c\n",
                {0, 0, 1, 1, 2, 0, 0, 2, 3, 4, 0, 0, 3, 5, 6});
  const double pairs = 2 * (1 * 3 + 2 * 4) + (1 * 5 + 2 * 6) + 2 * (3 * 5 + 4 * 6);
  ExpectClose(Must(Executor(pooled.graph, pooled.job, 0).Forward(pooled.step, {{0.5}, {}})),
              {0.5 + 1 + 2 * 2 + 3 + pairs});
}

TEST(Net, DropoutKeepsTheMeanAndIsForTrainingAlone) {
  Pooled pooled({"phases.0.model={hidden=[4000], dropout=0.25}"}, "1,\n", {});
  DenseValues values = pooled.graph.shape.Zeros();
  std::fill(values.weights.begin(), values.weights.end() - 1, 1);
  DenseValues gradients = pooled.graph.shape.Zeros();
  Executor net(pooled.graph, pooled.job, 0);
  EXPECT_EQ(Must(net.Forward(pooled.step, values))[0], 4000);
  const float first = Must(net.Forward(pooled.step, values, &gradients))[0];
  EXPECT_NEAR(first, 4000, 120);
  ++pooled.step.number;
  EXPECT_NE(Must(net.Forward(pooled.step, values, &gradients))[0], first);
}

TEST(Net, GradientsMatchWithCountsDataNormAndSeveralTables) {
  ExpectTrueGradients({"phases.0.model.hidden=[9, 4]", "phases.0.counts=true",
                       "phases.0.data_norm=true",
                       "tables.tags={dim=1, accessor={plugin=\"sparse\"}}", "features.1.table=ids",
                       "features.2.table=tags"});
}

}  // namespace
}  // namespace psctl::test
