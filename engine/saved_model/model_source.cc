#include "engine/saved_model/model_source.h"

#include "engine/base/text.h"
#include "engine/checkpoint/net_file.h"
#include "engine/checkpoint/run_directory.h"
#include "engine/checkpoint/table_file.h"
#include "engine/saved_model/selection.h"
#include "engine/saved_model/versions.h"

namespace psctl {
namespace {

using Use = std::function<Status(const ModelSource&)>;

Result<size_t> ChoosePhase(const Job& job, const std::optional<std::string>& name) {
  if (!name) return job.served_phase;
  std::vector<std::string> names;
  for (const Phase& phase : job.phases) names.push_back(phase.name);
  const auto found = std::find(names.begin(), names.end(), *name);
  if (found != names.end()) return static_cast<size_t>(found - names.begin());
  return InvalidArgument("--phase: no phase is named {}; {}", Quote(*name), Suggest(*name, names));
}

Result<Job> JobWithPlugins(FileSystem& files, const PluginLoader& plugins,
                           const Checkpoint& checkpoint,
                           const std::vector<std::string>& overrides) {
  for (const std::string& assignment : overrides) {
    const std::vector<std::string_view> key = Split(Trim(Split(assignment, '=')[0]), '.');
    if (key.size() < 3 || (key[2] != "accessor" && !key[2].ends_with("optimizer"))) {
      return InvalidArgument(
          "--set {}: an export can change only a plugin's path and settings, as in "
          "tables.NAME.accessor.plugin=PATH",
          Quote(assignment));
    }
  }
  PSCTL_ASSIGN(const std::string here, files.RealPath("."));
  auto job = checkpoint.SavedJob(&plugins, {overrides, here});
  if (job.ok() || !overrides.empty() || !checkpoint.SavedJob(nullptr).ok()) return job;
  return Failed("{}; if the plugin has moved, give that setting with --set",
                job.status().message());
}

Result<ModelSource::LeftOut> ReadCheckpointTable(FileSystem& files, const Checkpoint& checkpoint,
                                                 const proto::StoredTable& stored,
                                                 const TableSpec& table,
                                                 const SourceOptions& options,
                                                 const ModelSource::Visitor& visit) {
  if (options.min_score && !table.accessor->can_score()) {
    return InvalidArgument("--min-score: the accessor of table \"{}\" gives no scores", table.name);
  }
  PSCTL_ASSIGN(TableReader reader, TableReader::Open(files, checkpoint.directory, stored));
  struct Selected {
    Selection selection;
    ShardRows rows = {};
    std::vector<uint8_t> wanted = {};
  };
  std::vector<Selected> by_thread(options.threads, {Selection(*table.accessor, options.min_score)});
  const auto select = [&](size_t thread, size_t number, StoredShard& shard) -> Status {
    Selected& own = by_thread[thread];
    const auto add = [&own](const psctl_rows& rows) { return own.selection.Add(rows); };
    if (stored.accessor().layout_version() != table.accessor->choice().plugin->layout_version()) {
      SparseTable upgraded(table.accessor);
      PSCTL_TRY(RestoreRows(stored, shard.rows(), &upgraded));
      PSCTL_TRY(upgraded.VisitShard(number, SparseTable::Access::kRead, add));
    } else if (!shard.keys.empty()) {
      PSCTL_TRY(add(shard.rows()));
    }
    own.selection.Take(&own.rows, &own.wanted);
    return {};
  };
  ModelSource::LeftOut left_out = {CountKeys(stored)};
  const auto hand_out = [&](size_t thread, size_t number, StoredShard& /*shard*/) {
    Selected& own = by_thread[thread];
    left_out.keys -= own.wanted.size();
    left_out.had_values = left_out.had_values || own.selection.lost_values();
    return visit(number, own.rows, own.wanted);
  };
  PSCTL_TRY(reader.ReadShareOnThreads({}, options.threads, select, hand_out));
  return left_out;
}

// `from` is a checkpoint's manifest or a model's.
template <typename Manifest>
void Describe(const Manifest& from, ModelSource* source) {
  source->manifest = NewModelManifest(source->job, source->phase, source->graph);
  source->manifest.set_passes(from.passes());
  source->manifest.set_examples(from.examples());
  *source->manifest.mutable_unknown_ids() = from.unknown_ids();
}

Status UseCheckpoint(FileSystem& files, const PluginLoader& plugins, const Checkpoint& checkpoint,
                     const SourceOptions& options, const Use& use) {
  const proto::Manifest& manifest = checkpoint.manifest;
  if (manifest.imported()) {
    return Failed("{}: imported tables have no net yet; train a job with train.init_from first",
                  checkpoint.directory);
  }
  if (manifest.examples() == 0 && !manifest.has_cut()) {
    return Failed(
        "{}: nothing has been trained yet: no pass has ended; if the run has a checkpoint from "
        "inside the first pass, name that directory",
        checkpoint.directory);
  }
  ModelSource source;
  source.name = checkpoint.directory;
  PSCTL_ASSIGN(source.job, JobWithPlugins(files, plugins, checkpoint, options.overrides));
  PSCTL_TRY(checkpoint.CheckSettings(source.job));
  PSCTL_ASSIGN(source.phase, ChoosePhase(source.job, options.phase));
  PSCTL_ASSIGN(source.graph, checkpoint.SavedGraph(source.job, source.phase));
  Describe(manifest, &source);
  PSCTL_ASSIGN(source.net,
               ReadNetValues(files, checkpoint.directory,
                             manifest.nets(static_cast<int>(source.phase)), source.graph.shape));
  const auto lag = source.job.LagWarning(source.phase, manifest.passes(), manifest.examples());
  if (lag && !manifest.has_origin()) source.warnings.push_back(*lag);
  source.read_table = [&](size_t table, const ModelSource::Visitor& visit) {
    return ReadCheckpointTable(files, checkpoint, manifest.tables(static_cast<int>(table)),
                               source.job.tables[table], options, visit);
  };
  return use(source);
}

Status UseChain(FileSystem& files, const Chain& chain, const SourceOptions& options,
                const Use& use) {
  const StoredModel& newest = chain.newest();
  ModelSource source;
  source.name = newest.directory;
  source.job = newest.job;
  PSCTL_ASSIGN(source.phase, ChoosePhase(source.job, options.phase));
  source.graph = newest.graph;
  Describe(newest.manifest, &source);
  *source.manifest.mutable_evaluation_settings() = newest.manifest.evaluation_settings();
  PSCTL_ASSIGN(source.net, newest.ReadNet(files));
  source.read_table = [&](size_t table,
                          const ModelSource::Visitor& visit) -> Result<ModelSource::LeftOut> {
    ChainReader reader(files, chain, table);
    ShardRows rows;
    for (size_t shard = 0; shard < kShards; ++shard) {
      PSCTL_TRY(reader.ReadShard(shard, &rows));
      newest.Codec(table).Decode(&rows);
      PSCTL_TRY(visit(shard, rows, std::vector<uint8_t>(rows.keys.size(), 1)));
    }
    PSCTL_TRY(reader.Finish());
    return ModelSource::LeftOut();
  };
  return use(source);
}

}  // namespace

Status WithSource(FileSystem& files, const PluginLoader& plugins, const SourceOptions& options,
                  const Use& use) {
  PSCTL_ASSIGN(const bool holds_models, HoldsModels(files, options.from));
  if (!holds_models) {
    return WithCheckpoint(files, options.from, Pick::kBest, [&](const Checkpoint& checkpoint) {
      return UseCheckpoint(files, plugins, checkpoint, options, use);
    });
  }
  if (options.min_score || !options.overrides.empty()) {
    return InvalidArgument("{}: this needs a run or a checkpoint, because a model has no accessor",
                           options.min_score ? "--min-score" : "--set");
  }
  return WithChain(files, options.from,
                   [&](const Chain& chain) { return UseChain(files, chain, options, use); });
}

}  // namespace psctl
