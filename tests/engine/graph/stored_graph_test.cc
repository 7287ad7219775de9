#include "engine/base/random.h"
#include "engine/graph/executor.h"
#include "engine/model/net_graph.h"
#include "tests/support/click_log.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/jobs.h"

namespace psctl::test {
namespace {

// Whatever is changed in a stored graph, it is refused, or it runs within its arrays.
TEST(StoredGraph, SurvivesAnyChangeOfANumber) {
  const Job job =
      Must(ParseJob(Read(PSCTL_SOURCE_DIR "/tests/crosscheck/every_feature.toml"),
                    {"phases.join.model.layers=" + EveryBlock(), "features.7.transform=none"}));
  const std::string text = Must(ScoringGraph(job, 0)).ToText();
  ASSERT_EQ(Must(StoredGraph(text, "graph", job, 0)).ToText(), text);
  Step step(job);
  step.batch = Must(ParseRows(job, ClickLog(5, 1, true)));
  step.NumberKeys(job);
  Random random(1);
  size_t accepted = 0;
  for (int round = 0; round < 400; ++round) {
    std::string changed = text;
    const size_t at = changed.find_first_of("0123456789", random.Below(text.rfind("[[")));
    changed.replace(at, 1, std::array{"0", "1", "7", "23", "-1", "99999999999"}[random.Below(6)]);
    auto graph = StoredGraph(changed, "graph", job, 0);
    if (!graph.ok()) continue;
    ++accepted;
    const DenseValues values = graph->shape.InitialValues(job, 0);
    EXPECT_EQ(Must(Executor(*graph, job, 0).Forward(step, values)).size(), 5 * job.heads.size());
  }
  EXPECT_GT(accepted, 10);
  EXPECT_LT(accepted, 200);
}

}  // namespace
}  // namespace psctl::test
