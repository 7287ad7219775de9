// The suite that every op must pass.
#include <set>

#include "engine/base/random.h"
#include "engine/ops/registry.h"
#include "tests/devices/backend.h"
#include "tests/devices/op_cases.h"

namespace psctl::test {
namespace {

// The slope of sum(direction * outputs) along one weight, or none if a ReLU switches nearby.
std::optional<double> Slope(const std::function<double()>& objective, float& weight) {
  const float original = weight;
  const auto over = [&](float delta, float sign) {
    weight = original + sign * delta;
    const double moved = objective();
    weight = original;
    return sign * (moved - objective()) / delta;
  };
  constexpr float kDelta = 1.0F / 128;
  // Curvature makes the two sides differ in proportion to the step. A kink does not.
  const double wide = over(kDelta, 1) - over(kDelta, -1);
  const double narrow = over(kDelta / 2, 1) - over(kDelta / 2, -1);
  if (std::abs(wide - 2 * narrow) > 1e-3) return std::nullopt;
  // Richardson's extrapolation removes the error that a norm's sharp curves give each difference.
  const auto central = [&](float delta) { return (over(delta, 1) + over(delta, -1)) / 2; };
  return (4 * central(kDelta / 2) - central(kDelta)) / 3;
}

void ExpectTrueSlopes(const Job& job, const Graph& graph) {
  Executor executor(graph, job, 0);
  DenseValues values = RandomValues(job, graph.shape);
  Step step = RandomStep(job, 0, 4, {3, 6});
  const std::vector<float> direction = {0.5, -1, 0.25, 0.75};
  DenseValues gradients = graph.shape.Zeros();
  Must(executor.Forward(step, values, &gradients));
  ASSERT_OK(executor.Backward(direction, &step));

  DenseValues scratch = graph.shape.Zeros();
  const auto objective = [&] {
    const std::span<const float> outputs = Must(executor.Forward(step, values, &scratch));
    return std::inner_product(outputs.begin(), outputs.end(), direction.begin(), 0.0);
  };
  size_t checked = 0;
  size_t kinks = 0;
  const auto check = [&](float& weight, float gradient) {
    const std::optional<double> slope = Slope(objective, weight);
    ++(slope ? checked : kinks);
    EXPECT_NEAR(gradient, slope.value_or(gradient), 1e-3 * (1 + std::abs(gradient)));
  };
  for (size_t i = 0; i < values.weights.size(); ++i) check(values.weights[i], gradients.weights[i]);
  for (size_t index = 0; index < job.tables.size(); ++index) {
    const TableSpec& spec = job.tables[index];
    TableStep& table = step.tables[index];
    for (size_t i = 0; i < table.gradients.size(); ++i) {
      const size_t key = i / spec.weight_width();
      check(table.rows[i + (key + 1) * spec.count_columns], table.gradients[i]);
    }
  }
  EXPECT_GT(checked, 10 * kinks);
}

TEST(Ops, EachHasACase) {
  std::set<std::string> tested;
  for (const OpCase& each : OpCases()) {
    for (const Node& node : each.Build(OpJob()).nodes) {
      if (node.type->name == each.op) tested.insert(each.op);
    }
  }
  for (const OpType& type : AllOpTypes()) EXPECT_TRUE(tested.contains(type.name)) << type.name;
}

TEST(Ops, GradientsMatchFiniteDifferences) {
  const Job job = OpJob();
  for (const OpCase& each : OpCases()) {
    SCOPED_TRACE(::testing::PrintToString(each.nodes));
    ExpectTrueSlopes(job, each.Build(job));
  }
}

// A phase that trains only a part makes ops skip the gradients that nothing needs.
TEST_P(Backend, EachOpAgreesWithTheHost) {
  for (const char* trains : {"['dense', 'sparse']", "['dense']", "['b']"}) {
    const Job job = OpJob({fmt::format("phases.0.trains={}", trains)});
    for (const OpCase& each : OpCases()) {
      SCOPED_TRACE(trains + ::testing::PrintToString(each.nodes));
      ExpectAsOnHost(job, each.Build(job), {1, 67, 32});
    }
  }
}

// What a phase does train must get the same gradient as if it trained everything.
TEST(Ops, FrozenPartsLeaveTheOtherGradientsAsTheyAre) {
  const Job all = OpJob();
  for (const char* trains : {"['dense']", "['b']"}) {
    const Job job = OpJob({fmt::format("phases.0.trains={}", trains)});
    for (const OpCase& each : OpCases()) {
      // In a frozen net, a batch norm is meant to compute something else.
      if (each.op == "batch_norm" && !job.phases[0].trains_dense) continue;
      SCOPED_TRACE(trains + ::testing::PrintToString(each.nodes));
      const Outcome whole = OnHost(all, each.Build(all), 9);
      for (const auto& [name, numbers] : OnHost(job, each.Build(job), 9)) {
        EXPECT_TRUE(numbers == whole.at(name)) << name;
      }
    }
  }
}

}  // namespace
}  // namespace psctl::test
