#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/formats/row_reader.h"
#include "engine/migrate/paddle_row.h"

namespace psctl {

struct ImportOptions {
  std::vector<std::string> directories;  // As for FindPaddleTables.
  // The job's table for each Paddle table. May be empty if each side has only one table.
  std::vector<std::string> tables;
  std::string to;
  PaddleRow::Order order = PaddleRow::Order::kCommon;
  uint64_t max_bad_rows = 0;  // The limit for each table.
  std::optional<uint64_t>
      shards;  // Per table. If unset, the keys must show that no shard is missing.
};

struct ImportedTable {
  std::string name;
  std::string directory;
  uint64_t keys = 0;
  uint64_t vectors = 0;
  uint64_t skipped = 0;
};

// Writes a run for train.init_from, with the job's tables and no nets. `options.to` must not hold a
// checkpoint, and gets none if the import fails. The files are read once for each of
// cluster.servers, so that only one server's share is in memory. REQUIRES: `env` has a logger.
Result<std::vector<ImportedTable>> ImportPaddle(const ReaderEnv& env, const Job& job,
                                                const ImportOptions& options);

}  // namespace psctl
