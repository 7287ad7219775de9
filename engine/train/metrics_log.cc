#include "engine/train/metrics_log.h"

#include <nlohmann/json.hpp>

#include "engine/base/text.h"

namespace psctl {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMaxLogBytes = size_t{4} << 30;

bool IsKept(std::string_view line, uint64_t passes, bool evaluate_again) {
  const Json report = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!report.is_object() || !report.contains("event") || !report.contains("pass")) return false;
  return report["pass"] < passes ||
         (report["pass"] == passes && !(evaluate_again && report["event"] == "eval"));
}

}  // namespace

std::string FormatScores(const Scores& scores) {
  const auto number = [](std::optional<double> value, int digits) {
    return value ? fmt::format("{:.{}f}", *value, digits) : "undefined";
  };
  return fmt::format("auc {}  logloss {}  copc {}  examples {}", number(scores.auc, 4),
                     number(scores.logloss, 4), number(scores.copc, 3), scores.examples);
}

Result<MetricsLog> MetricsLog::Open(FileSystem& files, const std::string& path, uint64_t passes,
                                    LastEvaluation last) {
  std::string kept;
  if (files.Stat(path).exists()) {
    PSCTL_ASSIGN(const std::string text, ReadFile(files, path, kMaxLogBytes));
    for (const std::string_view line : Split(text, '\n')) {
      if (IsKept(line, passes, last == LastEvaluation::kDrop)) kept.append(line) += '\n';
    }
  }
  PSCTL_TRY(WriteFileAtomically(files, path, kept));
  PSCTL_ASSIGN(auto file, files.OpenOutput(path, FileSystem::Mode::kAppend));
  return MetricsLog(std::move(file));
}

Status MetricsLog::Add(const Report& report) {
  const auto or_null = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  const Scores& scores = report.scores;
  const Json line = {{"event", report.event == Report::Event::kTrain ? "train" : "eval"},
                     {"phase", report.phase},
                     {"head", report.head},
                     {"pass", report.pass},
                     {"epoch", report.epoch},
                     {"examples", scores.examples},
                     {"auc", or_null(scores.auc)},
                     {"logloss", or_null(scores.logloss)},
                     {"mae", or_null(scores.mae)},
                     {"rmse", or_null(scores.rmse)},
                     {"actual_ctr", or_null(scores.actual_ctr)},
                     {"predicted_ctr", or_null(scores.predicted_ctr)},
                     {"copc", or_null(scores.copc)},
                     {"bucket_error", or_null(scores.bucket_error)},
                     {"seconds", report.seconds}};
  return file_->Append(line.dump() + "\n");
}

}  // namespace psctl
