// psctl report.
#pragma once

#include "engine/html_report/analysis_options.h"
#include "engine/plugin/plugin.h"

namespace psctl {

struct HtmlReportOptions {
  static constexpr size_t kMaxRuns = 32;

  std::vector<std::string> runs;
  std::string to;
  std::string page_files;  // The folder with the page's HTML, style and scripts.
  AnalysisOptions analysis;
};

// Writes one page that needs no other file, atomically. It replaces only an earlier report or an
// empty file, and changes nothing in the runs, which may still be training. A part of a run that
// cannot be read is no failure: it is logged as a warning, and the page says why it is missing.
// REQUIRES: env.logger is set.
Status WriteHtmlReport(const ReaderEnv& env, const PluginLoader& plugins,
                       const HtmlReportOptions& options);

}  // namespace psctl
