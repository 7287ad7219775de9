#include "engine/report/head_metrics.h"

#include "engine/model/loss.h"

namespace psctl {

double Measure(const Job& job, const Rows& batch, std::span<const float> outputs,
               std::span<const float> logits, std::vector<HeadMetrics>* metrics) {
  constexpr size_t kRowsAhead = 8;
  double loss = 0;
  for (size_t row = 0, i = 0; row < batch.count; ++row) {
    for (size_t head = 0; head < job.heads.size(); ++head, ++i) {
      const size_t later = i + kRowsAhead * job.heads.size();
      if (later < logits.size()) (*metrics)[head].all.Expect(logits[later]);
      loss += (*metrics)[head].all.AddRow(job, head, batch, row, &logits[i - head]);
      const Head& spec = job.heads[head];
      if (!spec.given) continue;
      if (const std::optional<double> label = ConditionalLabelOf(job, head, batch, row)) {
        const double score = spec.IsNumeric() ? ApplyLink(spec, outputs[i]) : outputs[i];
        (*metrics)[head].conditional.Add(spec, score, *label, ExampleWeight(job, batch, row));
      }
    }
  }
  return logits.empty() ? 0 : loss / static_cast<double>(logits.size());
}

Status GatherMetrics(Group& group, std::vector<HeadMetrics>* metrics) {
  std::string own;
  for (size_t head = 0; head < metrics->size() && group.rank() > 0; ++head) {
    (*metrics)[head].all.PackInto(&own);
    (*metrics)[head].conditional.PackInto(&own);
  }
  PSCTL_ASSIGN(const Group::Messages messages, group.Gather(std::move(own)));
  for (size_t from = 1; from < messages.size(); ++from) {
    std::string_view rest = messages[from];
    for (HeadMetrics& head : *metrics) {
      PSCTL_TRY(head.all.MergePacked(&rest));
      PSCTL_TRY(head.conditional.MergePacked(&rest));
    }
  }
  return {};
}

}  // namespace psctl
