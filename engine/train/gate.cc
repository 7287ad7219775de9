#include "engine/train/gate.h"

#include "engine/base/text.h"

namespace psctl {
namespace {

std::vector<std::string> FindFaults(const GateSpec& gate, const Scores& scores) {
  std::vector<std::string> faults;
  if (scores.examples < gate.min_rows.value_or(0)) {
    faults.push_back(
        fmt::format("{} rows, below publish.min_rows = {}", scores.examples, *gate.min_rows));
  }
  if (scores.examples == 0) return faults;
  const auto check = [&](const char* name, std::optional<double> value, std::optional<double> bound,
                         bool is_max) {
    if (!bound || (value && (is_max ? *value <= *bound : *value >= *bound))) return;
    faults.push_back(fmt::format("{} {} publish.{}_{} = {}", name,
                                 value
                                     ? fmt::format("{:.4f}, {}", *value, is_max ? "above" : "below")
                                     : "undefined, against",
                                 is_max ? "max" : "min", name, *bound));
  };
  check("auc", scores.auc, gate.min_auc, false);
  check("copc", scores.copc, gate.min_copc, false);
  check("copc", scores.copc, gate.max_copc, true);
  return faults;
}

}  // namespace

void JudgePass(const GateSpec& gate, const Report& report, proto::Publishing* record) {
  const std::vector<std::string> faults = FindFaults(gate, report.scores);
  if (!faults.empty()) {
    record->set_fault(
        fmt::format("{} had {}", NameOfPass(report.pass, report.split), Join(faults, ", and ")));
    record->set_good_passes(0);
    return;
  }
  // A pass without rows proves nothing.
  if (report.scores.examples > 0) record->set_good_passes(record->good_passes() + 1);
  if (record->good_passes() >= gate.recovery_passes) record->clear_fault();
}

}  // namespace psctl
