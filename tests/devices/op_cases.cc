#include "tests/devices/op_cases.h"

#include "engine/model/net_graph.h"

namespace psctl::test {

Job OpJob(std::vector<std::string> overrides) {
  overrides.emplace_back("heads=[{label='click'}]");
  // This type brings a sequence. Its lists lie in different tables here.
  Job job = RichJob("din", overrides);
  job.slots.back().table = 1;
  return job;
}

Graph OpCase::Build(const Job& job) const {
  std::string text = R"(nodes = [{op = "pool"},
      {op = "linear", inputs = [0], weights = "first.weights", bias = "first.bias", outputs = 12},)";
  for (const std::string& node : nodes) text += "{" + node + "},\n";
  text += fmt::format(
      R"({{op = "linear", inputs = [{}], weights = "w", bias = "b", role = "output", head = 0}}])",
      nodes.size() + 1);
  auto graph = StoredGraph(text, op, job, 0);
  if (!graph.ok()) throw std::runtime_error(graph.status().message());
  return std::move(*graph);
}

std::vector<OpCase> OpCases() {
  const std::string second = "op='linear', inputs=[0], weights='second', outputs=12";
  const std::string relu = "op='activation', inputs=[1], function='relu'";
  const std::string three_fields = "op='select', inputs=[1], columns=[0,1,2,3,4,5,6,7,8], fields=3";
  const std::string items = "op='sequence', sequence=0";
  const std::string three_items = "op='unstack', inputs=[1], items=3";
  const auto scores_of = [](int node) {
    return fmt::format("op='linear', inputs=[{}], weights='scores'", node);
  };
  const auto pooled = [](int node) {
    return fmt::format("op='softmax_pool', inputs=[{}, {}]", node + 1, node);
  };
  return {
      {"pool", {"op='concat', inputs=[0, 1]"}},
      {"data_norm", {"op='data_norm', inputs=[0], name='norm'"}},
      {"data_norm",
       {"op='data_norm', inputs=[0], name='first'", "op='data_norm', inputs=[1], name='second'",
        "op='concat', inputs=[2, 3]"}},
      {"pair_sum", {"op='pair_sum', slots=[0, 1, 2, 4]", "op='concat', inputs=[1, 2]"}},
      {"pair_sum",
       {"op='pair_sum', slots=[1]", "op='pair_sum', slots=[2, 4]",
        "op='concat', inputs=[1, 2, 3]"}},
      {"linear", {"op='linear', inputs=[1], weights='only', outputs=7"}},
      {"linear", {"op='linear', inputs=[1], weights='up', bias='up.bias', columns_of=0"}},
      {"linear", {"op='linear', bias='only', outputs=12", "op='add', inputs=[2, 1]"}},
      {"activation", {relu}},
      {"activation",
       {"op='activation', inputs=[0], function='relu'", "op='concat', inputs=[1, 2]"}},
      {"activation", {relu, "op='concat', inputs=[1, 2]"}},
      {"activation", {"op='activation', inputs=[1], function='sigmoid'"}},
      {"activation", {"op='activation', inputs=[1], function='tanh'"}},
      {"dropout", {"op='dropout', inputs=[1], rate=0.25, stream='s'"}},
      {"dropout", {relu, "op='dropout', inputs=[2], rate=0.25, stream='first.weights'"}},
      {"add", {second, "op='add', inputs=[1, 2]"}},
      {"add", {second, "op='add', inputs=[1, 2, 1, 1]"}},
      {"multiply", {second, "op='multiply', inputs=[1, 2]"}},
      {"multiply", {"op='multiply', inputs=[1, 1]"}},
      {"concat", {second, "op='concat', inputs=[2, 1, 2], fields=3"}},
      {"select", {"op='select', inputs=[1], columns=[0, 3, 4, 11]"}},
      {"select",
       {three_fields, "op='select', inputs=[1], columns=[2]", "op='concat', inputs=[2, 3]"}},
      {"sum", {"op='sum', inputs=[1], columns=[1, 2, 9]"}},
      {"sum",
       {"op='sum', inputs=[0], columns=[0, 3, 20], weights='mix'", "op='concat', inputs=[1, 2]"}},
      {"dot", {three_fields, "op='dot', inputs=[2, 2]"}},
      {"dot",
       {three_fields, "op='select', inputs=[0], columns=[2,3,4,5,6,7], fields=2",
        "op='dot', inputs=[2, 3]"}},
      {"column_products", {"op='column_products', inputs=[1], left=[0,0,5,11], right=[3,5,5,0]"}},
      {"batch_norm", {"op='batch_norm', inputs=[1], name='norm'", "op='concat', inputs=[1, 2]"}},
      {"layer_norm", {"op='layer_norm', inputs=[1]"}},
      {"affine", {"op='affine', inputs=[1], gain='gain', bias='shift'"}},
      {"leak", {relu, "op='leak', inputs=[1, 2], slope='slope'"}},
      {"leak", {second, "op='leak', inputs=[1, 2], slope='slope'"}},
      {"sequence", {items, scores_of(2), pooled(2), "op='concat', inputs=[1, 4]"}},
      {"positions",
       {items, "op='positions', inputs=[2], weights='ages'", scores_of(3), pooled(3),
        "op='concat', inputs=[1, 5]"}},
      {"repeat",
       {items, "op='repeat', inputs=[1, 2]", "op='concat', inputs=[2, 3]", scores_of(4),
        pooled(4)}},
      {"dropout",
       {items, "op='dropout', inputs=[2], rate=0.25, stream='s'", scores_of(3), pooled(3),
        "op='concat', inputs=[1, 5]"}},
      {"softmax_pool", {three_items, scores_of(2), pooled(2)}},
      {"unstack", {three_items, "op='layer_norm', inputs=[2]", "op='stack', inputs=[3, 1]"}},
      {"stack", {three_items, scores_of(2), "op='stack', inputs=[3, 1]"}},
      {"attention",
       {three_items, "op='linear', inputs=[2], weights='keys', outputs=4",
        "op='attention', inputs=[2, 3, 2], heads=2", "op='stack', inputs=[4, 1]"}},
      {"attention",
       {items, "op='linear', inputs=[2], weights='keys', outputs=10",
        "op='linear', inputs=[2], weights='values', outputs=10",
        "op='attention', inputs=[2, 3, 4], heads=1", scores_of(5), pooled(5),
        "op='concat', inputs=[1, 7]"}},
  };
}

}  // namespace psctl::test
