#include "engine/report/report.h"

#include <fmt/core.h>

#include "engine/base/text.h"

namespace psctl {

const char* Report::event_name() const {
  return event == Event::kTrain ? "train" : event == Event::kEval ? "eval" : "validation";
}

std::string FormatScores(const Report& report) {
  const auto number = [](std::optional<double> value, int digits) {
    return value ? fmt::format("{:.{}f}", *value, digits) : "undefined";
  };
  const Scores& scores = report.scores;
  std::string text =
      fmt::format("auc {}  logloss {}  copc {}  examples {}", number(scores.auc, 4),
                  number(scores.logloss, 4), number(scores.copc, 3), scores.examples);
  if (report.users) {
    text += fmt::format("  uauc {}  wuauc {}", number(report.users->mean, 4),
                        number(report.users->weighted, 4));
  }
  if (report.skipped.value_or(0) > 0) text += fmt::format("  skipped {}", *report.skipped);
  return text;
}

std::string NameOfPass(uint64_t pass, const std::string& time_split) {
  return fmt::format("pass {}{}", pass, time_split.empty() ? "" : " (" + time_split + ")");
}

std::string DescribeFaults(uint64_t pass, const std::string& time_split,
                           std::vector<std::string> faults) {
  constexpr size_t kMaxNamed = 4;
  if (const size_t count = faults.size(); count > kMaxNamed) {
    faults.resize(kMaxNamed);
    faults.push_back(fmt::format("{} more such faults", count - kMaxNamed));
  }
  return fmt::format("{} had {}", NameOfPass(pass, time_split), Join(faults, "; and "));
}

}  // namespace psctl
