#include "engine/report/metrics_log.h"

#include <array>
#include <nlohmann/json.hpp>

#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

using Json = nlohmann::ordered_json;

// The line may have been edited by hand, so every member's type is checked.
Scalars ScalarsOf(const Json& line, uint64_t pass) {
  std::string prefix;
  for (const char* key : {"event", "phase", "head"}) {
    if (line.contains(key) && line[key].is_string()) prefix += line[key].get<std::string>() + "/";
  }
  Scalars scalars = {pass, {}};
  for (const auto& [name, value] : line.items()) {
    if (value.is_number_float() && name != "seconds") scalars.by_tag[prefix + name] = value;
  }
  const Json examples = line.value("examples", Json());
  if (const Json seconds = line.value("seconds", Json());
      examples.is_number() && seconds.is_number() && seconds > 0) {
    scalars.by_tag[prefix + "examples_per_second"] = examples.get<double>() / seconds.get<double>();
  }
  for (const char* name : {"auc", "rmse"}) {
    const Json::json_pointer path(fmt::format("/conditional/{}", name));
    if (!line.contains(path) || !line[path].is_number()) continue;
    scalars.by_tag[prefix + "conditional_" + name] = line[path];
  }
  return scalars;
}

// Replaces invalid UTF-8, since a reason may quote a path that is not UTF-8.
std::string AsLine(const Json& line) {
  return line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json OrNull(std::optional<double> value) { return value ? Json(*value) : Json(); }

Json ToJson(const Scores& scores) {
  if (scores.numeric) {
    return {{"examples", scores.examples},
            {"loss", OrNull(scores.loss)},
            {"mae", OrNull(scores.mae)},
            {"rmse", OrNull(scores.rmse)},
            {"r2", OrNull(scores.r2)},
            {"actual_mean", OrNull(scores.actual_mean)},
            {"predicted_mean", OrNull(scores.predicted_mean)},
            {"copc", OrNull(scores.copc)}};
  }
  return {{"examples", scores.examples},
          {"auc", OrNull(scores.auc)},
          {"logloss", OrNull(scores.logloss)},
          {"ne", OrNull(scores.ne)},
          {"mae", OrNull(scores.mae)},
          {"rmse", OrNull(scores.rmse)},
          {"actual_ctr", OrNull(scores.actual_mean)},
          {"predicted_ctr", OrNull(scores.predicted_mean)},
          {"copc", OrNull(scores.copc)},
          {"bucket_error", OrNull(scores.bucket_error)}};
}

Json ToJson(const Report& report) {
  Json line = {{"event", report.event_name()},
               {"phase", report.phase},
               {"head", report.head},
               {"pass", report.pass},
               {"epoch", report.epoch}};
  if (report.epoch == 0) line.erase("epoch");
  if (!report.time_split.empty()) line["split"] = report.time_split;
  line.update(ToJson(report.scores));
  if (report.skipped) line["skipped"] = *report.skipped;
  if (report.conditional) line["conditional"] = ToJson(*report.conditional);
  if (report.users) {
    line["users"] = report.users->groups;
    line["uauc"] = OrNull(report.users->mean);
    line["wuauc"] = OrNull(report.users->weighted);
  }
  if (report.ranking) {
    line["ranked_users"] = report.ranking->groups;
    line["top_k"] = report.ranking->top_k;
    line["ndcg"] = OrNull(report.ranking->ndcg);
    line["hit_rate"] = OrNull(report.ranking->hit_rate);
  }
  if (report.plateau_scale) line["plateau_scale"] = *report.plateau_scale;
  for (const Report::Slices& slices : report.slices) {
    // emplace_back avoids the linear search that inserting by key would do.
    Json::object_t values;
    for (const auto& [value, scores] : slices.by_value) {
      values.emplace_back(IsUtf8(value) ? value : Printable(value), ToJson(scores));
    }
    line["slices"][slices.column] = std::move(values);
  }
  for (const auto& [feature, share] : report.unknown_shares) line["unknown_ids"][feature] = share;
  if (report.importance) {
    line["importance_rows"] = report.importance->rows;
    Json& columns = line["importance"] = Json::array();
    for (const ColumnImportance& each : report.importance->columns) {
      columns.push_back({{"column", each.column},
                         {"loss_increase", each.loss_increase},
                         {"standard_error", each.standard_error}});
      if (!report.scores.numeric) columns.back()["auc_drop"] = OrNull(each.auc_drop);
    }
  }
  line["seconds"] = report.seconds;
  return line;
}

bool IsEvaluation(const Json& line) {
  return line["event"] == "eval" || line["event"] == "validation";
}

// Yields the lines of a file from the last to the first, with their endings.
class BackwardLines {
 public:
  BackwardLines(FileSystem& files, const std::string& path, uint64_t bytes)
      : files_(files), path_(path), buffer_offset_(bytes) {}

  // The file offset of the line that was last returned.
  uint64_t offset() const { return buffer_offset_ + buffer_.size(); }

  // REQUIRES: offset() > 0
  Result<std::string> Previous() {
    for (;;) {
      const size_t ending = buffer_.size() < 2 ? kNowhere : buffer_.rfind('\n', buffer_.size() - 2);
      if (ending == kNowhere && buffer_offset_ > 0) {
        PSCTL_TRY(ReadMore());
        continue;
      }
      std::string line = buffer_.substr(ending == kNowhere ? 0 : ending + 1);
      buffer_.resize(buffer_.size() - line.size());
      return line;
    }
  }

 private:
  Status ReadMore() {
    constexpr size_t kLeastBytes = 64 << 10;
    std::string more(std::min<uint64_t>(buffer_offset_, std::max(kLeastBytes, buffer_.size())),
                     '\0');
    buffer_offset_ -= more.size();
    PSCTL_ASSIGN(const auto file, files_.OpenInput(path_));
    PSCTL_TRY(file->Skip(buffer_offset_));
    PSCTL_ASSIGN(const size_t read, file->Read(more.data(), more.size()));
    if (read < more.size()) return IoError("{}: it was cut short while it was read", path_);
    buffer_.insert(0, more);
    return {};
  }

  FileSystem& files_;
  const std::string& path_;
  uint64_t buffer_offset_;
  std::string buffer_;  // The text that precedes the line last returned.
};

}  // namespace

std::string FormatAsJson(const Report& report) { return AsLine(ToJson(report)); }

Result<MetricsLog> MetricsLog::Open(FileSystem& files, const std::string& path, uint64_t passes,
                                    LastEvaluation last) {
  MetricsLog log;
  PSCTL_ASSIGN(const FileInfo info, files.Stat(path));
  const auto without_slices = [](int /*depth*/, Json::parse_event_t event, const Json& value) {
    return event != Json::parse_event_t::key || value != "slices";
  };
  // Truncate the file at the first line to drop, and append again any later lines that are kept.
  uint64_t cut = info.bytes;
  std::string kept_after_cut;
  std::string kept_before_cut;
  for (BackwardLines lines(files, path, info.bytes); lines.offset() > 0;) {
    PSCTL_ASSIGN(std::string line, lines.Previous());
    const Json report = Json::parse(line, without_slices, /*allow_exceptions=*/false);
    const bool is_report = report.contains("event") && report.contains("pass");
    const bool stays =
        is_report &&
        (report["pass"] < passes ||
         (report["pass"] == passes && (last == LastEvaluation::kKeep || !IsEvaluation(report))));
    const bool is_ended = line.ends_with('\n');
    if (stays) kept_before_cut.insert(0, is_ended ? line : line + "\n");
    if (!stays || !is_ended) {
      cut = lines.offset();
      kept_after_cut.insert(0, std::exchange(kept_before_cut, {}));
    }
    if (stays && report["pass"] < passes) break;
    if (stays && report.contains("examples")) {
      log.last_pass_.insert(log.last_pass_.begin(), ScalarsOf(report, passes));
    }
  }
  PSCTL_ASSIGN(log.file_, files.OpenOutput(path, FileSystem::Mode::kAppend));
  if (!info.exists()) PSCTL_TRY(files.SyncDirectory(DirName(path)));
  if (cut == info.bytes) return log;
  PSCTL_TRY(log.file_->Truncate(cut));
  if (!kept_after_cut.empty()) PSCTL_TRY(log.file_->Append(kept_after_cut));
  PSCTL_TRY(log.Sync());
  return log;
}

Status MetricsLog::Append(uint64_t pass, const std::string& lines) {
  if (waiting_) {
    waiting_->emplace_back(pass, lines);
    return {};
  }
  if (std::exchange(pass_, pass) != pass) lines_of_pass_.clear();
  lines_of_pass_ += lines;
  return file_->Append(lines);
}

Status MetricsLog::AddReserved(const Publication& publication) {
  PSCTL_CHECK(waiting_.has_value());
  const auto later = *std::exchange(waiting_, std::nullopt);
  PSCTL_TRY(Add(publication));
  for (const auto& [pass, lines] : later) PSCTL_TRY(Append(pass, lines));
  return {};
}

Status MetricsLog::Restore(uint64_t pass, const std::string& lines) {
  for (const std::string_view line : Split(lines, '\n')) {
    const Json report = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (report.contains("examples")) last_pass_.push_back(ScalarsOf(report, pass));
  }
  return Append(pass, lines);
}

Result<Scalars> MetricsLog::Add(const Report& report) {
  const Json line = ToJson(report);
  PSCTL_TRY(Append(report.pass, AsLine(line)));
  return ScalarsOf(line, report.pass);
}

Status MetricsLog::Add(const Publication& publication) {
  Json line = {{"event", "hold"}, {"pass", publication.pass}, {"reason", publication.fault}};
  if (publication.rejected) line["trained"] = false;
  if (publication.fault.empty()) {
    line = {{"event", "publish"},
            {"pass", publication.pass},
            {"version", publication.version},
            {"kind", publication.delta ? "delta" : "base"},
            {"rows", publication.rows},
            {"deleted", publication.deletions},
            {"bytes", publication.bytes}};
  }
  return Append(publication.pass, AsLine(line));
}

Status MetricsLog::Add(uint64_t pass, const LostTimeSplit& split) {
  constexpr std::array kCauses = {"missing", "late", "unreadable", "misnamed"};
  Json line = {{"event", "lost_split"},
               {"pass", pass},
               {"split", TimeSplitName(split.minute)},
               {"cause", kCauses.at(static_cast<size_t>(split.cause))}};
  if (!split.reason.empty()) line["reason"] = split.reason;
  return Append(pass, AsLine(line));
}

}  // namespace psctl
