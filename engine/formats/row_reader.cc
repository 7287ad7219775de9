#include "engine/formats/row_reader.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/formats/cancellable_file.h"
#include "engine/formats/file_list.h"
#include "engine/formats/parquet_reader.h"
#include "engine/formats/text_row_reader.h"
#include "engine/formats/unchanged_file.h"

namespace psctl {

Result<LineReader> OpenLines(const ReaderEnv& env, const DataSpec& data, const std::string& path) {
  if (path == kStandardInput) {
    PSCTL_ASSIGN(auto input, env.files.OpenStandardInput());
    if (env.cancels_reads) {
      PSCTL_ASSIGN(input, MakeCancellable(std::move(input), env.cancelled));
    }
    return LineReader::Open(std::move(input), "standard input", data.encoding);
  }
  if (data.command.empty()) {
    PSCTL_ASSIGN(auto file, env.files.OpenInput(path));
    if (env.cancels_reads) {
      PSCTL_ASSIGN(file, MakeCancellable(std::move(file), env.cancelled));
    }
    PSCTL_ASSIGN(file, FailIfChanged(std::move(file), path));
    return LineReader::Open(std::move(file), path, data.encoding);
  }
  // The path is passed as a whole argument, and is absolute or a URL, so the program cannot mistake
  // it for an option.
  std::vector<std::string> arguments = data.command;
  if (std::find(arguments.begin() + 1, arguments.end(), "{}") == arguments.end()) {
    arguments.emplace_back("{}");
  }
  std::replace(arguments.begin() + 1, arguments.end(), std::string("{}"), path);
  auto output = env.files.OpenCommand(arguments, data.command_directory, env.cancelled);
  PSCTL_TRY(output.status().At("data.command"));
  PSCTL_ASSIGN(auto file, FailIfSourceChanged(std::move(*output), env.files, path));
  return LineReader::Open(std::move(file), path, data.encoding);
}

Result<std::unique_ptr<RowReader>> RowReader::Open(const ReaderEnv& env, const std::string& path,
                                                   const RowBuilder& builder) {
  const DataSpec& data = builder.job().data;
  PSCTL_ASSIGN(LineReader lines, OpenLines(env, data, path));
  if (HoldsParquet(data, lines)) return NewParquetReader(env, path, lines, builder);
  if (!data.IsTable()) return NewTokenReader(std::move(lines), builder, env.logger);
  if (BeginsJson(data, lines.start())) {
    return NewJsonLinesReader(std::move(lines), builder, env.logger);
  }
  return NewDelimitedReader(std::move(lines), builder, env.logger);
}

Result<bool> RowReader::Next(Rows* rows) {
  for (;;) {
    const bool wanted = !wanted_ || wanted_(rows_read_);
    auto more = Read(wanted ? rows : nullptr);
    if (more.ok() ? !*more : more.status().code() != Status::Code::kBadRow) return more;
    ++rows_read_;
    if (wanted) return more;
  }
}

Status RowReader::Resume(const RowMark& mark) {
  rows_read_ = mark.rows;
  return MoveTo(mark.line);
}

Status CheckUtf8(const std::string& column, std::string_view value) {
  if (IsUtf8(value)) return {};
  return BadRow(
      "column {}: {} is not UTF-8; name the file's encoding in data.encoding, such as "
      "\"latin1\" or \"cp1252\"",
      Quote(column), Quote(value));
}

}  // namespace psctl
