// The tests that run every model type cover dlrm too. These hold it to the paper's formula.
#include "engine/graph/executor.h"
#include "engine/model/net_graph.h"
#include "tests/support/expect.h"
#include "tests/support/jobs.h"

namespace psctl::test {
namespace {

constexpr const char* kDlrmJob = R"(
data.label = "y"
features = [{ columns = ["a", "b"], kind = "sparse" },
            { columns = "x", kind = "dense", transform = "none" }]
tables.ids = { dim = 2, accessor.plugin = "sparse" }
phases = [{ model = { type = "dlrm", bottom = [], hidden = [] } }]
)";

TEST(Dlrm, WorkedExample) {
  const Job job = Must(ParseJob(kDlrmJob));
  Step step(job);
  step.batch = Must(ParseRows(job, "y,a,b,x\n1,p,q,2\n"));
  step.NumberKeys(job);
  step.tables[0].rows = {9, 1, 2, 9, 3, 4};  // Each has a scalar, which dlrm does not read.
  // The bottom layer gives relu(2 * (3, -1) + (1, 1)) = (7, 0).
  const DenseValues values = {{3, -1, 1, 1, 1, 10, 100, 1000, 10'000, 0.5}, {}};
  const double ab = 1 * 3 + 2 * 4;
  const Graph graph = Must(ScoringGraph(job, 0));
  ASSERT_EQ(graph.shape.weight_count, values.weights.size());
  ExpectClose(Must(Executor(graph, job, 0).Forward(step, values)),
              {7 + 100 * ab + 1000 * (1 * 7) + 10'000 * (3 * 7) + 0.5});
}

TEST(Dlrm, NeedsAVectorAndNothingMore) {
  EXPECT_THAT(ParseJob(kDlrmJob, {"tables.ids.dim=0"}).status().message(),
              HasSubstr("dim above 0"));
  const Job lone = Must(ParseJob(kDlrmJob, {"features=[{columns='a', kind='sparse'}]"}));
  EXPECT_EQ(Must(ScoringGraph(lone, 0)).shape.weight_count, 3);
  const Job no_numbers =
      Must(ParseJob(kDlrmJob, {"features=[{columns=['a', 'b'], kind='sparse'}]"}));
  EXPECT_EQ(Must(ScoringGraph(no_numbers, 0)).shape.weight_count, 2);
}

}  // namespace
}  // namespace psctl::test
