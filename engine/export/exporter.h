#pragma once

#include "engine/plugin/plugin.h"
#include "engine/saved_model/model_source.h"

namespace psctl {

enum class ExportFormat { kNative, kOnnx, kText };
const std::vector<std::string>& ExportFormatNames();

struct ExportOptions {
  SourceOptions source;
  std::string to;
  ExportFormat format = ExportFormat::kNative;

  Vectors vectors = Vectors::kFp32;  // Anything but kFp32 needs the native format.
  // Files on which to measure the AUC cost of `vectors` and min_score. If empty, data.eval is used.
  std::vector<std::string> eval = {};

  uint64_t version = 0;  // The version number, if the model is to be published as a base.

  bool external_data = false;  // ONNX: use external data even if one file would do.
  std::string example = {};    // ONNX: the script to copy into the export as score.py.

  std::string modules = {};  // As in ReaderEnv.
};

// The effect of pruning and smaller vectors on a model's size and quality.
struct Reduction {
  struct HeadScore {
    std::string head;
    bool numeric;  // Whether the score is the RMSE, and not the AUC.
    std::optional<double> before;
    std::optional<double> after;
  };

  uint64_t bytes_before = 0;  // The size of the tables' keys and rows, in the native format.
  uint64_t bytes_after = 0;
  uint64_t rows_scored = 0;
  std::vector<HeadScore> heads;  // Empty without labelled rows.
};

struct ExportSummary {
  std::string source;
  std::string phase;
  uint64_t keys = 0;
  uint64_t keys_left_out = 0;  // Keys dropped by the accessors' rules or by min_score.
  // Whether any row that an accessor dropped had values that a pull would have returned.
  bool scores_differ = false;
  uint64_t bytes = 0;
  std::optional<Reduction> reduction;
  std::vector<std::string> warnings;
};

// Writes a model that needs neither the run nor its plugins. `options.to` must be missing, empty or
// an earlier export, which is left as it was if writing the new files fails. A native export is
// replaced atomically; a failure while ONNX or text files are being renamed leaves no valid model.
// Only one shard of a table is in memory at a time.
Result<ExportSummary> ExportModel(FileSystem& files, const PluginLoader& plugins,
                                  const ExportOptions& options);

}  // namespace psctl
