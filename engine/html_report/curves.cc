#include "engine/html_report/curves.h"

#include <array>
#include <map>
#include <tuple>

#include "engine/base/text.h"
#include "engine/metrics/moments.h"

namespace psctl {
namespace {

constexpr std::array kCurveMetrics = {"auc",  "logloss", "ne",    "loss", "rmse",     "mae",  "r2",
                                      "copc", "uauc",    "wuauc", "ndcg", "hit_rate", "speed"};
constexpr size_t kMaxPointsInSeries = 400;
constexpr size_t kMaxPointsInRun = 4000;

struct CurvePoint {
  uint64_t lines = 0;
  uint64_t pass = 0;  // This and the next two are those of the point's last line.
  uint64_t rows_trained = 0;
  std::string split;
  std::array<Moments, kCurveMetrics.size()> values;
};

class CurveSeries {
 public:
  void Add(const CurvePoint& point) {
    if (points_.size() == kMaxPointsInSeries && points_.back().lines == lines_in_point_) Halve();
    if (points_.empty() || points_.back().lines == lines_in_point_) points_.emplace_back();
    CurvePoint& last = points_.back();
    last.lines += point.lines;
    last.pass = point.pass;
    last.rows_trained = point.rows_trained;
    last.split = point.split;
    for (size_t i = 0; i < last.values.size(); ++i) last.values[i].Merge(point.values[i]);
  }

  PageData Finish(size_t max_points) {
    while (points_.size() > max_points) Halve();
    PageData data = {{"passes_in_point", lines_in_point_}, {"metrics", PageData::object()}};
    for (const CurvePoint& point : points_) {
      data["pass"].push_back(point.pass);
      data["rows"].push_back(point.rows_trained);
      data["split"].push_back(point.split);
    }
    for (size_t i = 0; i < kCurveMetrics.size(); ++i) {
      const auto is_defined = [i](const CurvePoint& point) { return point.values[i].weight > 0; };
      if (std::none_of(points_.begin(), points_.end(), is_defined)) continue;
      for (const CurvePoint& point : points_) {
        // Six digits keep the page small.
        const double value = std::atof(fmt::format("{:.6g}", point.values[i].mean).c_str());
        data["metrics"][kCurveMetrics[i]].push_back(is_defined(point) ? PageData(value) : nullptr);
      }
    }
    return data;
  }

 private:
  void Halve() {
    lines_in_point_ *= 2;
    for (const CurvePoint& point : std::exchange(points_, {})) Add(point);
  }

  uint64_t lines_in_point_ = 1;
  std::vector<CurvePoint> points_;
};

// The file may have been edited by hand, so every member's type is checked.
class CurveBuilder {
 public:
  void AddLine(std::string_view text) {
    const auto without_slices = [](int /*depth*/, PageData::parse_event_t event, PageData& value) {
      return event != PageData::parse_event_t::key || (value != "slices" && value != "unknown_ids");
    };
    if (Trim(text).empty()) return;
    PageData line = PageData::parse(text, without_slices, /*allow_exceptions=*/false);
    if (!line.is_object() || !line["event"].is_string() || !line["pass"].is_number_unsigned()) {
      ++curves_.unreadable_lines;
    } else if (line["examples"].is_number_unsigned() && line["phase"].is_string() &&
               line["head"].is_string()) {
      AddScores(line);
    }
  }

  Curves Finish() {
    for (auto& [key, series] : series_) {
      PageData data = series.Finish(std::max<size_t>(kMaxPointsInRun / series_.size(), 2));
      const auto& [event, phase, head] = key;
      data.update({{"event", event}, {"phase", phase}, {"head", head}});
      curves_.series.push_back(std::move(data));
    }
    return std::move(curves_);
  }

 private:
  void AddScores(PageData& line) {
    const auto examples = line["examples"].get<uint64_t>();
    CurvePoint point;
    point.lines = 1;
    point.pass = line["pass"].get<uint64_t>();
    if (line["event"] == "train") {
      // Every phase and head reports the same pass, and a head leaves out rows without its label.
      if (std::exchange(pass_, point.pass) != point.pass) {
        rows_before_ += std::exchange(rows_in_pass_, 0);
      }
      rows_in_pass_ = std::max(rows_in_pass_, examples);
      if (line["seconds"].is_number() && line["seconds"] > 0) {
        line["speed"] = static_cast<double>(examples) / line["seconds"].get<double>();
      }
    }
    point.rows_trained = rows_before_ + rows_in_pass_;
    if (line["split"].is_string()) point.split = line["split"].get<std::string>();
    for (size_t i = 0; i < kCurveMetrics.size(); ++i) {
      const PageData& value = line[kCurveMetrics[i]];
      if (!value.is_number()) continue;
      point.values[i].Add(value.get<double>(), static_cast<double>(examples));
    }
    const auto text = [&line](const char* key) { return line[key].get<std::string>(); };
    series_[{text("event"), text("phase"), text("head")}].Add(point);
  }

  std::map<std::tuple<std::string, std::string, std::string>, CurveSeries> series_;
  Curves curves_;
  uint64_t pass_ = 0;
  uint64_t rows_before_ = 0;
  uint64_t rows_in_pass_ = 0;
};

}  // namespace

// LineReader would not do: a line with many slices can be longer than its limit.
Result<Curves> ReadCurves(FileSystem& files, const std::string& path) {
  PSCTL_ASSIGN(const auto file, files.OpenInput(path));
  CurveBuilder builder;
  std::string line;
  std::string block(size_t{1} << 20, '\0');
  for (size_t read = block.size(); read == block.size();) {
    PSCTL_ASSIGN(read, file->Read(block.data(), block.size()));
    std::string_view rest(block.data(), read);
    for (size_t end = 0; (end = rest.find('\n')) != kNowhere; rest.remove_prefix(end + 1)) {
      builder.AddLine(line.append(rest.substr(0, end)));
      line.clear();
    }
    line += rest;
  }
  if (PageData::accept(line)) builder.AddLine(line);
  return builder.Finish();
}

}  // namespace psctl
