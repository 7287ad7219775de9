#include "engine/train/metrics_log.h"

#include <nlohmann/json.hpp>

#include "engine/base/text.h"

namespace psctl {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMaxLogBytes = size_t{4} << 30;

// Sums differ in their last bits with the order of addition, but these fields do not.
std::string Summary(Json line) {
  return Json{line["event"], line["head"], line["pass"], line["examples"], line["auc"]}.dump();
}

Json OrNull(std::optional<double> value) { return value ? Json(*value) : Json(); }

Json ToJson(const Scores& scores) {
  Json json = {{"examples", scores.examples}};
  for (const auto& [name, value] : scores.Named()) json[name] = OrNull(value);
  return json;
}

Json ToJson(const Report& report) {
  Json line = {{"event", report.event == Report::Event::kTrain ? "train" : "eval"},
               {"phase", report.phase},
               {"head", report.head},
               {"pass", report.pass},
               {"epoch", report.epoch}};
  line.update(ToJson(report.scores));
  if (report.skipped) line["skipped"] = *report.skipped;
  if (report.conditional) line["conditional"] = ToJson(*report.conditional);
  if (report.users) {
    line["users"] = report.users->groups;
    line["uauc"] = OrNull(report.users->mean);
    line["wuauc"] = OrNull(report.users->weighted);
  }
  for (const Report::Slices& slices : report.slices) {
    // Appending directly spares a search through the values so far.
    Json::object_t values;
    for (const auto& [value, scores] : slices.by_value)
      values.emplace_back(IsUtf8(value) ? value : Printable(value), ToJson(scores));
    line["slices"][slices.column] = std::move(values);
  }
  line["seconds"] = report.seconds;
  return line;
}

}  // namespace

Result<MetricsLog> MetricsLog::Open(FileSystem& files, const std::string& path, uint64_t passes,
                                    LastEvaluation last) {
  MetricsLog log;
  std::string text;
  if (files.Stat(path).exists()) {
    PSCTL_ASSIGN(text, ReadFile(files, path, kMaxLogBytes));
  }
  std::string kept;
  for (const std::string_view line : Split(text, '\n')) {
    const Json report = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!report.contains("event") || !report.contains("pass") || report["pass"] > passes) continue;
    if (last == LastEvaluation::kDrop && report["pass"] == passes && report["event"] == "eval") {
      log.dropped_.insert(Summary(report));
    } else {
      kept.append(line) += '\n';
    }
  }
  PSCTL_TRY(WriteFileAtomically(files, path, kept));
  PSCTL_ASSIGN(log.file_, files.OpenOutput(path, FileSystem::Mode::kAppend));
  return log;
}

Status MetricsLog::Add(const Report& report) { return file_->Append(ToJson(report).dump() + "\n"); }

bool MetricsLog::Dropped(const Report& report) const {
  return !dropped_.empty() && dropped_.contains(Summary(ToJson(report)));
}

}  // namespace psctl
