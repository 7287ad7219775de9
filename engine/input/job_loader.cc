#include "engine/input/job_loader.h"

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/formats/column_finder.h"
#include "engine/formats/file_list.h"
#include "engine/formats/parquet_reader.h"
#include "engine/formats/text_row_reader.h"
#include "engine/formats/token_formats.h"
#include "engine/input/time_split_folders.h"

namespace psctl {
namespace {

using Format = DataSpec::Format;

constexpr size_t kMaxJobBytes = 4 << 20;
constexpr size_t kLinesToSample = 20;
constexpr size_t kFilesToTry = 100;  // An online job's first files may be empty.

Result<std::string> ReadJobText(const ReaderEnv& env, const std::string& path) {
  PSCTL_ASSIGN(LineReader lines, OpenLines(env, {}, path));
  std::string text;
  while (text.size() <= kMaxJobBytes) {
    PSCTL_ASSIGN(const bool more, lines.Next());
    if (!more) return text;
    text.append(lines.line()) += '\n';
  }
  return BadData("{}: longer than the limit of {}", path, HumanBytes(kMaxJobBytes));
}

// Returns the first lines of the training data. Bad data is ignored here, because reading the rows
// reports it later. An I/O error is returned, because the disk might recover by then and leave the
// job with the wrong format.
Result<std::vector<std::string>> FirstLines(const ReaderEnv& env, const Job& job) {
  const DataSpec& data = job.data;
  std::vector<std::string> first;
  if (data.train.patterns.empty()) return first;
  auto inputs = job.online ? TimeSplitFolders(env.files, job).ListReadyFiles(kFilesToTry)
                           : ListFiles(env.files, data.train.patterns, data);
  Status failure = inputs.status();
  for (size_t i = 0; inputs.ok() && i < inputs->size() && first.empty(); ++i) {
    if ((*inputs)[i].is_stream) break;
    auto lines = OpenLines(env, data, (*inputs)[i].path);
    failure = lines.status();
    if ((!failure.ok() && !job.online) || (lines.ok() && HoldsParquet(data, *lines))) break;
    if (lines.ok() && BeginsJson(data, lines->start())) break;
    while (failure.ok() && first.size() < kLinesToSample) {
      auto more = lines->Next();
      failure = more.status();
      if (!more.ok() || !*more) break;
      first.emplace_back(lines->line());
    }
  }
  if (first.empty() && failure.code() == Status::Code::kIoError) return failure;
  return first;
}

// Counts the job's columns that are found in `lines` when they are parsed as `format`. Returns 0 if
// at least half of the lines fail to parse.
size_t CountFound(Format format, const std::vector<std::string>& lines, const RowBuilder& builder) {
  size_t found = 0;
  size_t faults = 0;
  TokenSink sink(builder.columns());
  DataSpec data = builder.job().data;
  data.format = format;
  for (const std::string& line : lines) {
    sink.Clear();
    if (!ParseTokens(data, line, &sink).ok()) {
      ++faults;
      continue;
    }
    const size_t columns = sink.CountFound();
    // Ignore a single column, since any one-word line parses as a label.
    if (columns > 1) found += columns;
  }
  return 2 * faults < lines.size() ? found : 0;
}

Result<Format> DetectFormat(const ReaderEnv& env, const Job& job) {
  if (job.data.format != Format::kAuto || !job.data.columns.empty()) return Format::kAuto;
  const RowBuilder builder(job, Purpose::kTraining);
  PSCTL_ASSIGN(const std::vector<std::string> lines, FirstLines(env, job));
  for (const std::string& line : lines) {
    if (AsHeader(line, WantedColumns(builder, ""), job.data)) return Format::kAuto;
  }
  Format best = Format::kAuto;
  size_t most = 0;
  // Paddle's formats come first, to win ties: their lines also parse as libsvm without a label.
  for (const Format format :
       {Format::kSlotId, Format::kIdSlot, Format::kLibffm, Format::kLibsvm, Format::kVw}) {
    const size_t found = CountFound(format, lines, builder);
    if (found <= most) continue;
    best = format;
    most = found;
  }
  return best;
}

}  // namespace

Result<Job> LoadJob(const ReaderEnv& env, const PluginLoader& plugins, const std::string& path,
                    const std::vector<std::string>& overrides) {
  auto text = ReadJobText(env, path);
  if (!text.ok()) return InvalidArgument("{}", text.status().message());
  PSCTL_ASSIGN(const std::string directory, env.files.RealPath(DirName(path)));
  PSCTL_ASSIGN(const std::string here, env.files.RealPath("."));
  PSCTL_ASSIGN(Value document, ParseJobFile(*text, path, directory, overrides, here));

  // The format determines some defaults, so a trial reading of the job detects it first. The trial
  // supplies a data.label if there is none, since the format may turn out not to need that setting.
  Value trial = document;
  Value* data = trial.Find("data");
  if (data != nullptr && data->type == Value::Type::kTable) {
    if (data->Find("label") == nullptr && trial.Find("heads") == nullptr) {
      data->Set("label", Value::String("label"));
    }
    auto job = ReadJob(std::move(trial), nullptr);
    PSCTL_ASSIGN(const Format format, job.ok() ? DetectFormat(env, *job) : Format::kAuto);
    if (format != Format::kAuto) {
      data = document.Find("data");
      data->Set("format", Value::String(DataSpec::NameOf(format))).origin = data->origin;
    }
  }
  return ReadJob(std::move(document), &plugins);
}

}  // namespace psctl
