#include <memory>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/map_arguments.h"
#include "cli/sample_arguments.h"
#include "engine/base/text.h"
#include "engine/html_report/html_report.h"

namespace psctl::cli {
namespace {

struct ReportArguments {
  HtmlReportOptions options;
  SampleArguments sample;
};

Status Run(const Context& context, const ReportArguments& arguments) {
  HtmlReportOptions options = arguments.options;
  PSCTL_ASSIGN(options.analysis.sample, arguments.sample.Read(0));
  PSCTL_ASSIGN(options.analysis.placement, MapArguments().Read(context));
  options.page_files = JoinPath(context.prefix, "share/psctl/report");
  PSCTL_TRY(WriteHtmlReport(context.reader_env(), context.plugins, options));
  return Print(fmt::format("wrote {}\n", Printable(options.to)));
}

}  // namespace

Command ReportCommand() {
  const auto arguments = std::make_shared<ReportArguments>();
  HtmlReportOptions& options = arguments->options;
  return {"report",
          "Write a web page that describes and compares runs",
          {{"RUN", "", "The runs' directories", &options.runs},
           {"--to", "FILE", "A new file, or a report to replace", &options.to},
           {"--eval", "FILE", "Score these rows (default: each run's own); may be repeated",
            &options.analysis.eval},
           {"--slice-by", "COLUMN", "Slice by this column; may be repeated",
            &options.analysis.slice_by},
           {"--rows", "N", "Score a sample of N rows; 0 loads no model", &arguments->sample.rows},
           {"--seed", "N", "The seed of the sample and the shuffles", &arguments->sample.seed}},
          [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
