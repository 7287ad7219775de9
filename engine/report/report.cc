#include "engine/report/report.h"

#include <fmt/core.h>

#include "engine/base/text.h"

namespace psctl {

const char* Report::event_name() const {
  return event == Event::kTrain ? "train" : event == Event::kEval ? "eval" : "validation";
}

std::string FormatMetric(std::string_view name, std::optional<double> value) {
  if (!value) return fmt::format("{} undefined", name);
  const bool has_unit = name == "rmse" || name == "mae" || name == "loss";
  if (has_unit) return fmt::format("{} {:.6g}", name, *value);
  return fmt::format("{} {:.{}f}", name, *value, name == "copc" ? 3 : 4);
}

std::string FormatScores(const Report& report) {
  const Scores& scores = report.scores;
  std::string text;
  const auto add = [&text](std::string_view name, std::optional<double> value) {
    text += (text.empty() ? "" : "  ") + FormatMetric(name, value);
  };
  if (scores.numeric) {
    add("rmse", scores.rmse);
    add("mae", scores.mae);
    add("r2", scores.r2);
    add("loss", scores.loss);
    if (scores.copc) add("copc", scores.copc);
  } else {
    add("auc", scores.auc);
    add("logloss", scores.logloss);
    add("copc", scores.copc);
  }
  text += fmt::format("  examples {}", scores.examples);
  if (report.users) {
    add("uauc", report.users->mean);
    add("wuauc", report.users->weighted);
  }
  if (report.ranking) {
    add(fmt::format("ndcg@{}", report.ranking->top_k), report.ranking->ndcg);
    add(fmt::format("hit_rate@{}", report.ranking->top_k), report.ranking->hit_rate);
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
