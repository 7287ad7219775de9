// [data] and [[heads]]: where rows come from, and what is predicted of them.
#include <iconv.h>

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/s3_url.h"
#include "engine/base/text.h"
#include "engine/blocks/common_blocks.h"
#include "engine/job/readers.h"

namespace psctl {
namespace {

using Format = DataSpec::Format;

constexpr size_t kMaxHeads = 64;

void ReadEncoding(Section& section, DataSpec* data) {
  const std::string name = section.OptionalString("encoding").value_or("UTF-8");
  if (EqualsIgnoringCase(name, "UTF-8") || EqualsIgnoringCase(name, "UTF8")) return;
  // An empty name would stand for the locale's encoding, which differs from machine to machine.
  iconv_t converter = iconv_open("UTF-8", name.empty() ? "?" : name.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return section.Fail(
        "encoding",
        fmt::format("{} is unknown; `iconv -l` lists the names, such as latin1, cp1252 and gbk",
                    Quote(name)));
  }
  iconv_close(converter);
  data->encoding = name;
}

void ReadDelimiter(Section& section, DataSpec* data) {
  const std::optional<std::string> delimiter = section.OptionalString("delimiter");
  if (!delimiter) return;
  if (delimiter->empty() || delimiter->find_first_of("\"\r\n") != kNowhere) {
    section.Fail("delimiter", "this must be some text without a quote or a line break");
  }
  data->delimiter = *delimiter;
}

void ReadValidation(Section& section, DataSpec* data) {
  const double share = section.OptionalNumber("validation", 0, 0.9).value_or(0);
  if (!section.Has("validation")) {
    return section.Refuse("validation_from", "set data.validation too");
  }
  const bool from_end = section.Choice<size_t>("validation_from", "random", {"random", "end"}) == 1;
  if (share > 0) data->validation = {share, from_end};
}

void ReadFormat(Section& section, DataSpec* data) {
  data->format = section.Choice<Format>("format", "auto", DataSpec::FormatNames());
  const std::string not_used =
      fmt::format("this does not apply to {} files", DataSpec::NameOf(data->format));
  data->columns = ReadColumns(section, "columns");
  data->missing = section.Strings("missing", {"NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N"});
  data->canonical = section.Choice<size_t>("spelling", "canonical", {"canonical", "exact"}) == 0;
  ReadEncoding(section, data);
  if (!data->IsTable()) {
    if (data->format == Format::kMultiSlot && data->columns.empty()) {
      section.Fail("columns", "multislot files do not name their slots, so list them in order");
    }
    if (data->format != Format::kMultiSlot && !data->columns.empty()) {
      section.Fail("columns", not_used);
    }
    for (const char* key : {"header", "decimal", "delimiter"}) section.Refuse(key, not_used);
    data->decimal = '.';
    return;
  }
  ReadDelimiter(section, data);
  data->header = section.OptionalBoolean("header");
  if (data->header == false && data->columns.empty()) {
    section.Fail("header", "files without a header need data.columns");
  }
  const auto mark = section.Choice<size_t>("decimal", "auto", {"auto", ".", ","});
  if (mark > 0) data->decimal = mark == 1 ? '.' : ',';
}

FileList ReadFileList(Section& section, std::string_view key, const DataSpec& data) {
  FileList list = {section.Paths(key), section.Place(key)};
  for (const std::string& pattern : list.patterns) {
    if (data.command.empty()) CheckUrl(section, key, pattern);
  }
  return list;
}

void ReadFiles(Section& section, DataSpec* data) {
  data->command = section.Strings("command", {});
  if (data->command.empty()) {
    section.Refuse("command_directory", "there is no data.command");
  } else {
    data->command_directory = section.Path("command_directory", section.Directory("command"));
  }
  data->train = ReadFileList(section, "train", *data);
  data->eval = ReadFileList(section, "eval", *data);
  ReadValidation(section, data);
  data->max_bad_rows = section.Integer("max_bad_rows", 0, 0, INT64_MAX);
}

// Returns the kind of label that the task needs.
Target::Kind ReadTask(Section& section, Head* head) {
  using Task = Head::Task;
  head->task =
      section.Choice<Task>("task", "binary", {Head::kTaskNames.begin(), Head::kTaskNames.end()});
  if (head->task == Task::kHuber) {
    head->delta = section.OptionalNumber("delta", 1e-19, 1e19);
  } else {
    section.Refuse("delta", "this needs task = \"huber\"");
  }
  if (head->task == Task::kTweedie) {
    head->power = section.Number("power", 1.5, 1, 1.99);
  } else {
    section.Refuse("power", "this needs task = \"tweedie\"");
  }
  if (head->task == Task::kBinary) return Target::Kind::kLabel;
  section.Refuse("positive", "this needs task = \"binary\"");
  if (head->task == Task::kSoft) return Target::Kind::kSoftLabel;
  return head->task == Task::kTweedie ? Target::Kind::kNonNegativeLabel : Target::Kind::kRealLabel;
}

// Reads the settings that [data] has for a job without [[heads]]. The head is named after its
// label.
Head ReadLabel(Section& section, Job* job) {
  if (!section.Has("label") && job->data.format == Format::kAuto) {
    section.Fail("label",
                 "this setting is required, unless data.format is libsvm, libffm or vw, or the "
                 "first training file can be read, and has the job's columns in one of those");
  }
  const std::string column =
      section.String("label", job->data.HasValues() ? std::optional("label") : std::nullopt);
  CheckListed(section, "label", column, job->data);
  Head head;
  head.name = column;
  const Target::Kind kind = ReadTask(section, &head);
  if (!head.IsNumeric()) section.Refuse("max_label", "this needs a numeric task");
  const double least = head.task == Head::Task::kTweedie ? 1e-19 : -1e19;
  head.target = AddTarget({column, kind, section.OptionalString("positive"),
                           section.OptionalNumber("max_label", least, 1e19)},
                          job);
  return head;
}

Head ReadHead(Section& section, Job* job) {
  Head head = ReadLabel(section, job);
  head.name = section.String("name", head.name);
  CheckName(section, "name", head.name);
  std::vector<std::string> earlier;
  for (const Head& other : job->heads) earlier.push_back(other.name);
  if (std::find(earlier.begin(), earlier.end(), head.name) != earlier.end()) {
    section.Fail("name", "two heads have this name");
  }
  if (IsPlainName(head.name)) section.set_path("heads." + head.name);
  head.weight = section.Number("weight", 1, 0, kMaxPenalty);
  head.hidden = ReadWidths(section, "hidden", {});
  if (earlier.empty()) {
    section.Refuse("given", "this names an earlier head, and there is none");
  } else if (section.Has("given")) {
    const auto given = section.Choice<size_t>("given", std::nullopt, earlier);
    if (job->heads[given].task != Head::Task::kBinary) {
      section.Fail("given", fmt::format("head {} is not binary", Quote(earlier[given])));
    }
    head.given = given;
  }
  section.Allow("given");
  section.Finish();
  return head;
}

std::optional<size_t> ReadAmount(Section& section, std::string_view key, Job* job) {
  const std::optional<std::string> column = section.OptionalString(key);
  if (!column) return std::nullopt;
  CheckListed(section, key, *column, job->data);
  return AddTarget({*column, Target::Kind::kAmount, {}}, job);
}

}  // namespace

void CheckUrl(Section& section, std::string_view key, std::string_view path) {
  const Status status = IsUrl(path) ? CheckS3Url(path) : Status();
  if (!status.ok()) section.Fail(key, status.message());
}

void ReadDataAndHeads(Section& root, Job* job) {
  DataSpec& data = job->data;
  Section section = root.Table("data");
  ReadFormat(section, &data);
  ReadFiles(section, &data);

  std::vector<Section> heads = root.Tables("heads");
  if (heads.size() > kMaxHeads) {
    root.Fail("heads", fmt::format("at most {} are allowed", kMaxHeads));
  }
  if (heads.empty() || heads.size() > kMaxHeads) {
    job->heads.push_back(ReadLabel(section, job));
  } else {
    for (const char* key : {"label", "positive", "task", "delta", "power", "max_label"}) {
      section.Refuse(key, "each of [[heads]] has its own");
    }
    for (Section& head : heads) job->heads.push_back(ReadHead(head, job));
  }
  // A row without the only label can teach nothing, so it is more likely a fault of the file.
  for (const Head& head : job->heads) job->targets[head.target].may_be_missing = heads.size() > 1;

  data.weight = ReadAmount(section, "weight", job);
  if (!data.weight && data.format == Format::kVw) {
    data.weight = AddTarget({"weight", Target::Kind::kAmount, {}}, job);
  }
  data.show = ReadAmount(section, "show", job);
  if (const std::optional<std::string> column = section.OptionalString("row_id")) {
    data.row_id = AddText(section, "row_id", *column, job);
  }
  data.negative_sample_rate = section.Number("negative_sample_rate", 1, 1e-9, 1);
  if (data.negative_sample_rate < 1 && job->heads[0].task != Head::Task::kBinary) {
    section.Fail("negative_sample_rate",
                 "the first head is not binary, so it has no negative rows");
  }
  section.Finish();
}

}  // namespace psctl
