#include "engine/export/exporter.h"

#include "engine/checkpoint/run_directory.h"
#include "engine/export/cost_meter.h"
#include "engine/export/model_writer.h"

namespace psctl {
namespace {

bool Reduces(const ExportOptions& options) {
  return options.source.min_score || options.vectors != Vectors::kFp32;
}

Status CheckOptions(FileSystem& files, const ExportOptions& options) {
  if (options.vectors != Vectors::kFp32 && options.format != ExportFormat::kNative) {
    return InvalidArgument("--vectors: only the native format stores other than fp32");
  }
  if (options.external_data && options.format != ExportFormat::kOnnx) {
    return InvalidArgument("--external-data: this applies only to --format onnx");
  }
  if (!options.eval.empty() && !Reduces(options)) {
    return InvalidArgument("--eval: this measures what --min-score or --vectors cost; give one");
  }
  PSCTL_ASSIGN(const bool among_checkpoints, IsAmongCheckpoints(files, options.to));
  if (among_checkpoints) {
    return InvalidArgument("{}: a run keeps its checkpoints there; choose another --to",
                           options.to);
  }
  PSCTL_ASSIGN(const bool is_exports, IsExportsFolder(files, options.to));
  if (is_exports) {
    return InvalidArgument("{}: a run publishes its versions there; choose another --to",
                           options.to);
  }
  return {};
}

// Returns null if there is nothing to measure. If the run's data.eval files can no longer be read,
// that is only a warning.
Result<std::unique_ptr<CostMeter>> OpenMeter(FileSystem& files, const ModelSource& source,
                                             const ExportOptions& options,
                                             std::vector<std::string>* warnings) {
  if (!Reduces(options)) return std::unique_ptr<CostMeter>();
  const ReaderEnv env = {.files = files, .modules = options.modules};
  if (!options.eval.empty()) return CostMeter::Open(env, source, options.eval);
  std::string cause = "there is no data.eval";
  if (!source.job.data.eval.patterns.empty()) {
    auto meter = CostMeter::Open(env, source, source.job.data.eval.patterns);
    if (meter.ok()) return meter;
    cause = "data.eval: " + meter.status().message();
  }
  warnings->push_back(fmt::format(
      "the cost in AUC is not measured, because {}; give labelled rows with --eval", cause));
  return std::unique_ptr<CostMeter>();
}

uint64_t NativeBytes(const ShardRows& rows) {
  return AsBytes(rows.keys).size() + AsBytes(rows.values).size();
}

Result<ExportSummary> Write(FileSystem& files, const ModelSource& source,
                            const ExportOptions& options, ModelWriter& writer) {
  ExportSummary summary;
  summary.source = source.name;
  summary.phase = source.job.phases[source.phase].name;
  summary.warnings = source.warnings;
  PSCTL_ASSIGN(const auto meter, OpenMeter(files, source, options, &summary.warnings));
  Reduction reduction;
  for (size_t table = 0; table < source.job.tables.size(); ++table) {
    const RowCodec codec(source.job.tables[table], options.vectors);
    uint64_t keys = 0;
    const auto add = [&](size_t shard, ShardRows& rows, std::span<const uint8_t> wanted) -> Status {
      reduction.bytes_before += NativeBytes(rows);
      if (meter != nullptr) meter->KeepExact(table, rows);
      rows.Filter(wanted);
      summary.keys_left_out += wanted.size() - rows.keys.size();
      keys += rows.keys.size();
      PSCTL_TRY(codec.Encode(&rows).At(fmt::format("table \"{}\"", source.job.tables[table].name)));
      reduction.bytes_after += NativeBytes(rows);
      if (meter != nullptr) meter->KeepReduced(table, codec, rows);
      return writer.Add(shard, rows);
    };
    PSCTL_TRY(writer.BeginTable(table));
    PSCTL_ASSIGN(const ModelSource::LeftOut left_out, source.read_table(table, add));
    PSCTL_TRY(writer.EndTable(table, keys));
    summary.keys += keys;
    summary.keys_left_out += left_out.keys;
    summary.scores_differ |= left_out.had_values;
    if (keys > 0) continue;
    summary.warnings.push_back(
        fmt::format("table \"{}\" has no rows in this model, so its features count for nothing",
                    source.job.tables[table].name));
  }
  if (meter != nullptr) PSCTL_TRY(meter->Measure(&reduction));
  if (Reduces(options)) summary.reduction = reduction;
  PSCTL_ASSIGN(summary.bytes, writer.Finish());
  return summary;
}

Result<std::unique_ptr<ModelWriter>> NewWriter(FileSystem& files, const ModelSource& source,
                                               const ExportOptions& options) {
  if (options.format == ExportFormat::kOnnx) return NewOnnxWriter(files, source, options);
  if (options.format == ExportFormat::kText) return NewTextWriter(files, source, options);
  return NewNativeWriter(files, source, options);
}

}  // namespace

const std::vector<std::string>& ExportFormatNames() {
  static const std::vector<std::string> kNames = {"native", "onnx", "text"};
  return kNames;
}

Result<ExportSummary> ExportModel(FileSystem& files, const PluginLoader& plugins,
                                  const ExportOptions& options) {
  PSCTL_TRY(CheckOptions(files, options));
  PSCTL_ASSIGN(const bool existed, Exists(files, options.to));
  ExportSummary summary;
  const Status status =
      WithSource(files, plugins, options.source, [&](const ModelSource& source) -> Status {
        PSCTL_ASSIGN(const auto writer, NewWriter(files, source, options));
        PSCTL_ASSIGN(summary, Write(files, source, options, *writer));
        return {};
      });
  if (status.ok()) return summary;
  if (!existed) static_cast<void>(files.Remove(options.to));
  return status;
}

}  // namespace psctl
