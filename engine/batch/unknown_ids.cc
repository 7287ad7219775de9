#include "engine/batch/unknown_ids.h"

#include <algorithm>

#include "engine/base/text.h"

namespace psctl {

bool IdCount::IsFarAbove(double training_share) const {
  constexpr double kLeastExcessIds = 20;
  const double excess = share() - training_share;
  // If most ids are new even in training, the symptom is instead a collapse in the share of known
  // ids.
  const bool lost_the_known = 1 - share() < (1 - training_share) / 10;
  return excess * ids >= kLeastExcessIds && (excess >= 0.25 || lost_the_known);
}

void CountUnknownIds(const Job& job, const Step& step, IdCounts* counts) {
  counts->resize(job.slots.size());
  for (size_t table = 0; table < job.tables.size(); ++table) {
    const size_t width = job.tables[table].pull_width();
    const float* rows = step.tables[table].rows.data();
    step.ForEachUse(table, 0, step.batch.count, [&](const Step::Use& use) {
      const float* row = rows + use.number * width;
      IdCount& count = (*counts)[use.slot];
      ++count.ids;
      count.unknown += std::all_of(row, row + width, [](float x) { return x == 0; }) ? 1 : 0;
    });
  }
}

void AddIdCounts(const IdCounts& more, IdCounts* counts) {
  counts->resize(std::max(counts->size(), more.size()));
  for (size_t slot = 0; slot < more.size(); ++slot) {
    (*counts)[slot].ids += more[slot].ids;
    (*counts)[slot].unknown += more[slot].unknown;
  }
}

std::string DescribeUnknownIds(const Job& job, const IdCounts& counts) {
  std::vector<std::string> shares;
  for (size_t slot = 0; slot < counts.size(); ++slot) {
    if (counts[slot].unknown == 0 || !ReportsUnknownIds(job.slots[slot])) continue;
    shares.push_back(
        fmt::format("{} {:.1f}%", Printable(job.slots[slot].name), 100 * counts[slot].share()));
  }
  return shares.empty() ? "" : "unknown ids: " + Join(shares, ", ");
}

std::optional<std::string> WarnOfUnknownIds(const Job& job, const IdCounts& counts,
                                            const TrainingShares& training) {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> findings;
  for (size_t slot = 0; slot < counts.size(); ++slot) {
    const std::optional<double> usual = training[slot];
    if (!usual || !ReportsUnknownIds(job.slots[slot]) || !counts[slot].IsFarAbove(*usual)) continue;
    findings.push_back(fmt::format("{:.1f}% of those of {}, against {:.1f}% in training",
                                   100 * counts[slot].share(), Quote(job.slots[slot].name),
                                   100 * *usual));
  }
  if (findings.empty()) return std::nullopt;
  if (const size_t count = findings.size(); count > kMostNamed) {
    findings.resize(kMostNamed);
    findings.push_back(fmt::format("and so for {} more features", count - kMostNamed));
  }
  return fmt::format(
      "many ids are unknown to the model: {}; are they new, or spelt otherwise than in training{}?",
      Join(findings, "; "),
      job.data.encoding.empty() ? "" : ", or not in the model's data.encoding");
}

}  // namespace psctl
