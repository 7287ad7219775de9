#include "engine/migrate/paddle_import.h"

#include <algorithm>
#include <numeric>

#include "engine/base/bytes.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_directory.h"
#include "engine/checkpoint/table_file.h"
#include "engine/migrate/paddle_files.h"
#include "engine/model/net_graph.h"
#include "engine/table/row_converter.h"

namespace psctl {
namespace {

constexpr uint64_t kBadRowsShown = 5;
constexpr uint64_t kKeysToTell = 10;

// Reads one of Paddle's tables into one of the job's.
class TableImport {
 public:
  static Result<TableImport> Of(const Job& job, size_t index, PaddleTable source,
                                const ImportOptions& options);

  size_t index() const { return index_; }
  const ImportedTable& summary() const { return summary_; }

  // Adds the rows that `partition` owns. REQUIRES: it is called once for each partition.
  Status Read(const ReaderEnv& env, Partition partition, SparseTable* table);

  // REQUIRES: all partitions have been read.
  Status Finish(Logger& logger) const;

 private:
  TableImport(PaddleTable source, PaddleRow row, RowConverter converter)
      : source_(std::move(source)), row_(std::move(row)), converter_(std::move(converter)) {}

  Status Take(std::string_view line, size_t shard, SparseTable* table);
  Status Skip(const Status& fault, Logger& logger);

  PaddleTable source_;
  PaddleRow row_;
  RowConverter converter_;
  size_t index_ = 0;
  uint64_t max_bad_rows_ = 0;
  bool counts_shards_ = false;
  uint64_t period_ = 0;  // The largest n such that key % n is the shard of every key so far.
  ImportedTable summary_;
};

Result<TableImport> TableImport::Of(const Job& job, size_t index, PaddleTable source,
                                    const ImportOptions& options) {
  const TableSpec& table = job.tables[index];
  if (std::none_of(job.slots.begin(), job.slots.end(), [index](const Slot& slot) {
        return slot.table == index && slot.sources.size() == 1 && !slot.sources[0].id_space;
      })) {
    return InvalidArgument(
        "every feature of table \"{}\" hashes its ids, so none would find Paddle's keys; give them "
        "hash = false, or set data.format to one of Paddle's",
        table.name);
  }
  if (options.shards.value_or(source.shards.size()) != source.shards.size()) {
    return BadData("{}: it has the files of {} shards, not of {}", source.directory,
                   source.shards.size(), options.shards.value_or(0));
  }
  PSCTL_ASSIGN(PaddleRow row, PaddleRow::For(job, index, options.order));
  auto converter = RowConverter::Create(row.layout(), *table.accessor, {true, true});
  PSCTL_TRY(converter.status().At(fmt::format("tables.{}.accessor", table.name)));
  TableImport taken(std::move(source), std::move(row), std::move(*converter));
  taken.index_ = index;
  taken.counts_shards_ = !options.shards;
  taken.max_bad_rows_ = options.max_bad_rows;
  taken.summary_ = {table.name, taken.source_.directory};
  return taken;
}

Status TableImport::Read(const ReaderEnv& env, Partition partition, SparseTable* table) {
  for (size_t shard = 0; shard < source_.shards.size(); ++shard) {
    PSCTL_ASSIGN(LineReader lines, OpenLines(env, {}, source_.shards[shard]));
    for (;;) {
      PSCTL_ASSIGN(const bool more, lines.Next());
      if (!more) break;
      const std::string_view line = Trim(lines.line());
      // A line without a valid key is assigned to the owner of key 0, so that it is counted exactly
      // once.
      const uint64_t key = ParseUnsigned(line.substr(0, line.find_first_of(" \t"))).value_or(0);
      if (!line.empty() && !lines.ended()) {
        return BadData("{}: the line has no end, so the file is cut short",
                       lines.Place(lines.number()));
      }
      if (line.empty() || !partition.OwnsShard(ShardOf(key))) continue;
      const Status status = Take(line, shard, table);
      if (!status.ok()) PSCTL_TRY(Skip(status.At(lines.Place(lines.number())), *env.logger));
    }
  }
  return {};
}

Status TableImport::Take(std::string_view line, size_t shard, SparseTable* table) {
  PSCTL_ASSIGN(const psctl_rows rows, row_.Parse(line));
  PSCTL_TRY(table->VisitKeys({rows.keys, 1}, SparseTable::Access::kRead, [](const psctl_rows& old) {
    return old.heads[0] == nullptr ? Status() : BadRow("key {} has come before", old.keys[0]);
  }));
  PSCTL_TRY(converter_.Add(rows, table));
  ++summary_.keys;
  if (rows.tails[0] != nullptr) ++summary_.vectors;
  period_ = rows.keys[0] >= shard ? std::gcd(period_, rows.keys[0] - shard) : 1;
  return {};
}

Status TableImport::Skip(const Status& fault, Logger& logger) {
  if (fault.code() != Status::Code::kBadRow) return fault;
  if (++summary_.skipped > max_bad_rows_) {
    if (max_bad_rows_ == 0 && summary_.keys == 0) return fault;
    return BadData("{}; {}--max-bad-rows lets an import skip such rows", fault.message(),
                   max_bad_rows_ > 0 ? "a higher " : "");
  }
  if (summary_.skipped <= kBadRowsShown) logger.Warning("skipping " + fault.message());
  return {};
}

Status TableImport::Finish(Logger& logger) const {
  if (summary_.keys == 0) return BadData("{}: the files hold no good rows", source_.directory);
  // Paddle puts a key in shard `key % shard_num`. With few keys, period_ may be larger by chance.
  const size_t files = source_.shards.size();
  if (counts_shards_ &&
      (period_ % files != 0 || (period_ > files && summary_.keys >= kKeysToTell))) {
    return BadData(
        "{}: there are files for {} shards, but the keys lie {}, so some may be missing; if not, "
        "say --shards {}",
        source_.directory, files,
        period_ > files ? fmt::format("as in a table of {}", period_) : "otherwise", files);
  }
  if (!converter_.dropped().empty()) {
    logger.Warning(fmt::format("the accessor of table \"{}\" has no field for {}", summary_.name,
                               Join(converter_.dropped(), ", ")));
  }
  return {};
}

// Returns the index of the job's table for each of Paddle's tables.
Result<std::vector<size_t>> ChooseTables(const Job& job, const std::vector<PaddleTable>& sources,
                                         const std::vector<std::string>& chosen) {
  std::vector<std::string> names;
  for (const TableSpec& table : job.tables) names.push_back(table.name);
  if (names.empty()) return InvalidArgument("the job has no sparse feature, and so no table");
  if (chosen.empty() && sources.size() == 1 && names.size() == 1) return std::vector<size_t>{0};
  if (chosen.size() != sources.size()) {
    std::vector<std::string> directories;
    directories.reserve(sources.size());
    for (const PaddleTable& source : sources) directories.push_back(source.directory);
    return InvalidArgument("give one --table for each of {}, in that order; the job has {}",
                           Join(directories, ", "), Join(names, ", "));
  }
  std::vector<size_t> indexes;
  for (const std::string& name : chosen) {
    const size_t index = std::find(names.begin(), names.end(), name) - names.begin();
    if (index == names.size()) {
      return InvalidArgument("--table: no table is named {}; {}", Quote(name),
                             Suggest(name, names));
    }
    if (std::count(chosen.begin(), chosen.end(), name) > 1) {
      return InvalidArgument("--table: {} is given twice", Quote(name));
    }
    indexes.push_back(index);
  }
  return indexes;
}

Result<std::vector<TableImport>> PlanImports(FileSystem& files, const Job& job,
                                             const ImportOptions& options) {
  std::vector<PaddleTable> sources;
  for (const std::string& directory : options.directories) {
    PSCTL_ASSIGN(const std::vector<PaddleTable> found, FindPaddleTables(files, directory));
    AppendAll(found, &sources);
  }
  PSCTL_ASSIGN(const std::vector<size_t> indexes, ChooseTables(job, sources, options.tables));
  std::vector<TableImport> imports;
  for (size_t i = 0; i < sources.size(); ++i) {
    PSCTL_ASSIGN(TableImport taken, TableImport::Of(job, indexes[i], sources[i], options));
    imports.push_back(std::move(taken));
  }
  return imports;
}

// A table that nothing is imported into is written empty.
Status WriteTables(const ReaderEnv& env, const Job& job, std::vector<TableImport>& imports,
                   const std::string& directory, proto::Manifest* manifest) {
  for (size_t index = 0; index < job.tables.size(); ++index) {
    const auto taken =
        std::find_if(imports.begin(), imports.end(),
                     [index](const TableImport& each) { return each.index() == index; });
    for (size_t server = 0; server < job.cluster.servers; ++server) {
      SparseTable table(job.tables[index].accessor);
      if (taken != imports.end()) {
        PSCTL_TRY(taken->Read(env, {server, job.cluster.servers}, &table));
      }
      const std::string path = JoinPath(directory, TableFileName(job.tables[index].name, server));
      PSCTL_ASSIGN(*manifest->mutable_tables(static_cast<int>(index))->add_parts(),
                   SaveTable(env.files, path, table));
    }
    if (taken != imports.end()) PSCTL_TRY(taken->Finish(*env.logger));
  }
  return {};
}

}  // namespace

Result<std::vector<ImportedTable>> ImportPaddle(const ReaderEnv& env, const Job& job,
                                                const ImportOptions& options) {
  PSCTL_TRY(job.CheckTrains());
  PSCTL_ASSIGN(std::vector<TableImport> imports, PlanImports(env.files, job, options));
  PSCTL_ASSIGN(const std::vector<NetShape> shapes, NetShapes(job));
  PSCTL_ASSIGN(RunDirectory run, RunDirectory::Open(env.files, options.to));
  PSCTL_ASSIGN(const auto checkpoints, ListCheckpoints(env.files, options.to));
  if (!checkpoints.empty()) {
    return InvalidArgument("{}: this run has a checkpoint already; choose another --to",
                           options.to);
  }
  proto::Manifest manifest = NewManifest(job, shapes);
  manifest.set_imported(true);
  PSCTL_TRY(run.Commit(manifest, [&](const std::string& directory, proto::Manifest* parts) {
    return WriteTables(env, job, imports, directory, parts);
  }));
  std::vector<ImportedTable> summaries;
  summaries.reserve(imports.size());
  for (const TableImport& taken : imports) summaries.push_back(taken.summary());
  return summaries;
}

}  // namespace psctl
