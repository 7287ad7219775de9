#include "engine/html_report/html_report.h"

#include "engine/base/text.h"
#include "engine/checkpoint/run_layout.h"
#include "engine/html_report/page_file.h"
#include "engine/html_report/run_summary.h"
#include "engine/report/evaluate_model.h"

namespace psctl {
namespace {

// Names each run by the fewest last parts of its path that no other run has.
// REQUIRES: the paths are absolute and distinct.
std::vector<std::string> NameRuns(const std::vector<std::string>& paths) {
  std::vector<std::string> names;
  for (const std::string& path : paths) {
    size_t slash = path.rfind('/');
    const auto is_ambiguous = [&](const std::string& other) {
      return other != path && other.ends_with(path.substr(slash));
    };
    while (slash > 0 && std::ranges::any_of(paths, is_ambiguous)) {
      slash = path.rfind('/', slash - 1);
    }
    names.push_back(Printable(path.substr(slash > 0 ? slash + 1 : 0)));
  }
  return names;
}

}  // namespace

Status WriteHtmlReport(const ReaderEnv& env, const PluginLoader& plugins,
                       const HtmlReportOptions& options) {
  if (options.runs.empty() || options.runs.size() > HtmlReportOptions::kMaxRuns) {
    return InvalidArgument("a report shows 1 to {} runs, not {}", HtmlReportOptions::kMaxRuns,
                           options.runs.size());
  }
  std::vector<std::string> paths;
  for (const std::string& run : options.runs) {
    PSCTL_ASSIGN(const bool is_run, IsRunDirectory(env.files, run));
    if (!is_run) return NotA(env.files, run, "a psctl run");
    PSCTL_ASSIGN(const std::string path, env.files.RealPath(run));
    if (std::ranges::count(paths, path) > 0) return InvalidArgument("{} is given twice", run);
    paths.push_back(path);
  }
  PSCTL_TRY(CheckMayHoldPage(env.files, options.to));
  auto eval = ListRereadableFiles(env.files, options.analysis.eval);
  PSCTL_TRY(eval.status().At("--eval"));

  const std::vector<std::string> names = NameRuns(paths);
  PageData data;
  std::vector<FlatSettings> settings;
  for (size_t i = 0; i < names.size(); ++i) {
    PSCTL_ASSIGN(RunSummary summary,
                 SummarizeRun(env, plugins, options.runs[i], *eval, options.analysis));
    summary.data["name"] = names[i];
    data["runs"].push_back(std::move(summary.data));
    settings.push_back(std::move(summary.settings));
  }
  data["settings"] = CompareSettings(settings);
  return WritePage(env.files, options.page_files, data, options.to);
}

}  // namespace psctl
