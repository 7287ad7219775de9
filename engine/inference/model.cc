#include "engine/inference/model.h"

#include <algorithm>

#include "engine/base/ordered_tasks.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_layout.h"
#include "engine/checkpoint/stored_features.h"
#include "engine/table/sharding.h"

namespace psctl {

namespace {

constexpr const char* kMapInstead =
    "give the run's exports, or make a model with psctl export-model";

// Returns the model's job, with the user's settings for reading files applied.
Result<Job> JobForReading(const Job& job, const proto::ModelManifest& manifest,
                          const Model::Reading& reading) {
  std::vector<std::string> valid = {"data.format",  "data.columns", "data.header",
                                    "data.missing", "data.decimal", "data.delimiter",
                                    "data.encoding"};
  Value settings = job.resolved;
  // A model can read any table format, whichever one its training files had.
  if (job.data.IsTable()) PSCTL_TRY(Override("data.format=auto", "", &settings));
  if (reading.evaluates) {
    valid.insert(valid.end(), {"data.label", "data.positive", "data.weight", "data.max_bad_rows",
                               "metrics.user", "metrics.top_k", "metrics.slice_by"});
    settings.Find("data")->items.remove_if([](const Value& item) { return item.key == "row_id"; });
    for (const std::string& assignment : manifest.evaluation_settings()) {
      PSCTL_TRY(Override(assignment, "", &settings));
    }
  } else {
    valid.emplace_back("data.row_id");
  }
  for (const std::string& assignment : reading.overrides) {
    const std::string key(Trim(std::string_view(assignment).substr(0, assignment.find('='))));
    if (std::find(valid.begin(), valid.end(), key) == valid.end()) {
      return InvalidArgument("--set: {} cannot be set for a model; {}", Quote(key),
                             Suggest(key, valid));
    }
    PSCTL_TRY(Override(assignment, "", &settings));
  }
  // An empty column name turns off a column that training used.
  for (const auto& [section, key] : {std::pair("data", "weight"), std::pair("metrics", "user")}) {
    settings.Find(section)->items.remove_if([key = key](const Value& item) {
      return item.key == key && item.type == Value::Type::kString && item.text.empty();
    });
  }
  if (Value* metrics = settings.Find("metrics"); metrics->Find("user") == nullptr) {
    metrics->items.remove_if([](const Value& item) { return item.key == "top_k"; });
  }
  PSCTL_ASSIGN(Job changed, ReadJob(std::move(settings), nullptr));
  changed.tables = job.tables;
  changed.dense = job.dense;
  for (size_t i = 0; i < job.heads.size(); ++i) changed.heads[i].fit = job.heads[i].fit;
  changed.data.optional_columns = job.data.optional_columns;
  return changed;
}

Result<std::shared_ptr<const Model::Version>> ReadVersion(FileSystem& files,
                                                          const StoredModel& stored) {
  const uint64_t number = stored.manifest.version();
  PSCTL_ASSIGN(DenseValues net, stored.ReadNet(files));
  return std::make_shared<const Model::Version>(
      Model::Version{number > 0 ? std::to_string(number) : fmt::format("{:016x}", stored.id()),
                     stored.manifest, std::move(net)});
}

Result<std::unique_ptr<ModelTable>> ReadModelTable(FileSystem& files, const StoredModel& whole,
                                                   size_t index, size_t threads) {
  // One thread at a time reads, which keeps only a few others busy.
  constexpr size_t kMostThreads = 4;
  constexpr uint64_t kLeastBytesPerThread = 4 << 20;
  const uint64_t bytes = SumOf(whole.manifest.tables(static_cast<int>(index)).parts()).bytes();
  OrderedTasks tasks = {std::min({threads, kMostThreads, 1 + bytes / kLeastBytesPerThread})};
  tasks.slots_per_thread = kShards;  // No shard need wait for another.
  auto table = std::make_unique<ModelTable>(whole.Codec(index), tasks.threads);
  ModelTableReader reader(files, whole, index);
  std::vector<std::pair<size_t, ShardRows>> held(tasks.threads);
  size_t next_shard = 0;
  tasks.begin = [&](OrderedTasks::Task task) -> Result<bool> {
    held[task.thread].first = next_shard;
    PSCTL_TRY(reader.ReadShard(next_shard, &held[task.thread].second));
    return ++next_shard < kShards;
  };
  tasks.work = [&](OrderedTasks::Task task) {
    table->Apply(held[task.thread].first, held[task.thread].second, task.thread);
    return Status();
  };
  PSCTL_TRY(tasks.Run());
  PSCTL_TRY(reader.Finish());
  return table;
}

Result<ModelTable::Overlay> ReadOverlay(FileSystem& files, const StoredModel& delta, size_t table) {
  const proto::StoredFile sum = SumOf(delta.manifest.tables(static_cast<int>(table)).parts());
  if (sum.rows() + sum.deletions() >= KeyNumbering::kAbsent) {
    return Failed("{}: a delta may change at most 2^32 - 2 rows of a table", delta.directory);
  }
  ModelTableReader reader(files, delta, table);
  std::vector<ShardRows> shards(kShards);
  for (size_t shard = 0; shard < kShards; ++shard) {
    PSCTL_TRY(reader.ReadShard(shard, &shards[shard]));
  }
  PSCTL_TRY(reader.Finish());
  return ModelTable::Overlay(std::move(shards));
}

}  // namespace

Result<std::unique_ptr<Model>> Model::Load(FileSystem& files, const std::string& path,
                                           const Reading& reading, const PluginLoader* plugins,
                                           const Placement& placement) {
  std::unique_ptr<Model> model;
  PSCTL_ASSIGN(const bool is_run, IsRunDirectory(files, path));
  PSCTL_ASSIGN(const bool is_checkpoint, Exists(files, JoinPath(path, kManifestName)));
  if (plugins != nullptr && (is_run || is_checkpoint)) {
    if (placement.map == Placement::Map::kAlways) {
      return InvalidArgument("--map: {} stands for a checkpoint, which cannot be mapped; {}", path,
                             kMapInstead);
    }
    PSCTL_TRY(WithSource(files, *plugins, {.from = path, .threads = placement.threads},
                         [&](const ModelSource& source) -> Status {
                           PSCTL_ASSIGN(model, Load(source, reading, placement));
                           return {};
                         }));
    return model;
  }
  PSCTL_TRY(WithChain(files, path, [&](const Chain& chain) -> Status {
    model.reset();
    uint64_t bytes = 0;
    for (const StoredModel& each : chain.models) bytes += EstimateLoadedBytes(each.manifest);
    const StoredModel& whole = chain.models[0];
    PSCTL_ASSIGN(model, placement.Choose(path, bytes)
                            ? Map(files, whole, placement.verifies_first, reading)
                            : Load(files, whole, reading, placement.threads));
    for (size_t i = 1; i < chain.models.size(); ++i) {
      PSCTL_TRY(model->Apply(files, chain.models[i]));
    }
    return {};
  }));
  return model;
}

Result<std::unique_ptr<Model>> Model::WithoutTables(FileSystem& files, const StoredModel& whole,
                                                    const Reading& reading) {
  std::unique_ptr<Model> model(new Model);
  const WriterLock lock(model->mutex_);
  model->graph_ = whole.graph;
  PSCTL_ASSIGN(model->job_, JobForReading(whole.job, whole.manifest, reading));
  PSCTL_ASSIGN(model->version_, ReadVersion(files, whole));
  return model;
}

Result<std::unique_ptr<Model>> Model::Map(FileSystem& files, const StoredModel& whole,
                                          bool verifies_first, const Reading& reading) {
  PSCTL_ASSIGN(auto model, WithoutTables(files, whole, reading));
  PSCTL_ASSIGN(model->mapped_, MappedTables::Open(files, whole));
  if (verifies_first) PSCTL_TRY(model->mapped_->VerifyBase());
  return model;
}

Result<std::unique_ptr<Model>> Model::Load(FileSystem& files, const StoredModel& whole,
                                           const Reading& reading, size_t threads) {
  PSCTL_ASSIGN(auto model, WithoutTables(files, whole, reading));
  const WriterLock lock(model->mutex_);
  for (size_t i = 0; i < whole.job.tables.size(); ++i) {
    PSCTL_ASSIGN(model->tables_.emplace_back(), ReadModelTable(files, whole, i, threads));
  }
  return model;
}

Result<std::unique_ptr<Model>> Model::Load(const ModelSource& source, const Reading& reading,
                                           const Placement& placement) {
  std::unique_ptr<Model> model(new Model);
  const WriterLock lock(model->mutex_);
  PSCTL_ASSIGN(const Job served, JobOfModel(source.manifest, source.name));
  PSCTL_ASSIGN(model->job_, JobForReading(served, source.manifest, reading));
  model->graph_ = source.graph;
  model->version_ =
      std::make_shared<const Version>(Version{BaseName(source.name), source.manifest, source.net});
  uint64_t bytes_before = 0;
  for (size_t i = 0; i < served.tables.size(); ++i) {
    const RowCodec codec(served.tables[i], Vectors::kFp32);
    ModelTable& table = *model->tables_.emplace_back(std::make_unique<ModelTable>(codec));
    const auto add = [&](size_t shard, ShardRows& rows, std::span<const uint8_t> /*wanted*/) {
      PSCTL_TRY(codec.Encode(&rows));
      table.Apply(shard, rows);
      // The first shards show how large the table is, long before the memory runs out.
      const uint64_t bytes = bytes_before + table.EstimateBytes() / (shard + 1) * kShards;
      if (placement.map == Placement::Map::kNever || shard < 16 ||
          bytes <= placement.memory_bytes) {
        return Status();
      }
      return Failed(
          "{}: its tables would take about {} of the {} of memory, and a checkpoint cannot be "
          "mapped; {}",
          source.name, HumanBytes(bytes), HumanBytes(placement.memory_bytes), kMapInstead);
    };
    PSCTL_TRY(source.read_table(i, add).status());
    bytes_before += table.EstimateBytes();
  }
  return model;
}

Status Model::Apply(FileSystem& files, const StoredModel& delta) {
  const std::shared_ptr<const Version> before = version();
  if (delta.id() == ModelId(before->manifest)) return {};
  PSCTL_TRY(CheckFollows(delta, before->manifest));
  PSCTL_ASSIGN(auto after, ReadVersion(files, delta));
  if (mapped_ == nullptr) return ApplyToLoaded(files, delta, std::move(after));
  PSCTL_TRY(mapped_->AddDelta(files, delta));
  const WriterLock lock(mutex_);
  version_ = std::move(after);
  ++mapped_deltas_;
  return {};
}

Status Model::ApplyToLoaded(FileSystem& files, const StoredModel& delta,
                            std::shared_ptr<const Version> after) {
  std::vector<ModelTable::Overlay> overlays;
  for (size_t i = 0; i < job_.tables.size(); ++i) {
    PSCTL_ASSIGN(ModelTable::Overlay overlay, ReadOverlay(files, delta, i));
    overlays.push_back(std::move(overlay));
  }

  // The new version is live from here on. The overlays hide the rows that have not been updated
  // yet, so the tables can be updated one shard at a time.
  {
    const WriterLock lock(mutex_);
    version_ = std::move(after);
    overlays_ = &overlays;
  }
  for (size_t i = 0; i < job_.tables.size(); ++i) {
    for (size_t shard = 0; shard < kShards; ++shard) {
      const ShardRows& changes = overlays[i].shard(shard);
      if (changes.keys.empty() && changes.deleted.empty()) continue;
      const WriterLock lock(mutex_);
      tables_[i]->Apply(shard, changes);
    }
  }
  const WriterLock lock(mutex_);
  overlays_ = nullptr;
  return {};
}

std::shared_ptr<const Model::Version> Model::version() const {
  const ReaderLock lock(mutex_);
  return version_;
}

uint64_t Model::EstimateBytes() const {
  const ReaderLock lock(mutex_);
  uint64_t bytes = 0;
  for (const auto& table : tables_) bytes += table->EstimateBytes();
  return bytes;
}

std::optional<uint64_t> Model::CountKeys(size_t table) const {
  if (mapped_ != nullptr) return mapped_->CountKeys(table);
  const ReaderLock lock(mutex_);
  return tables_[table]->size();
}

Result<bool> Model::Find(size_t table, uint64_t key, float* out) const {
  if (mapped_ != nullptr) {
    MappedTable::Sources sources;
    {
      const ReaderLock lock(mutex_);
      sources = mapped_->Locate(table, {&key, 1}, mapped_deltas_);
    }
    PSCTL_ASSIGN(const size_t found, mapped_->Pull(table, {&key, 1}, sources, out));
    return found > 0;
  }
  const ReaderLock lock(mutex_);
  const ModelTable::Overlay* overlay = overlays_ != nullptr ? &(*overlays_)[table] : nullptr;
  tables_[table]->Pull({&key, 1}, overlay, out);
  return tables_[table]->Contains(key, overlay);
}

TrainingShares Model::UnknownIdsInTraining() const {
  return SharesInTraining(job_, version()->manifest.unknown_ids());
}

Result<std::shared_ptr<const Model::Version>> Model::Pull(std::span<TableStep> parts) const {
  std::shared_ptr<const Version> version;
  std::vector<MappedTable::Sources> sources;
  {
    const ReaderLock lock(mutex_);
    version = version_;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (mapped_ != nullptr) {
        sources.push_back(mapped_->Locate(i, parts[i].keys(), mapped_deltas_));
        continue;
      }
      tables_[i]->Pull(parts[i].keys(), overlays_ != nullptr ? &(*overlays_)[i] : nullptr,
                       parts[i].rows.data());
    }
  }
  // These may wait for the disk, and must not hold up a delta and the requests behind it.
  for (size_t i = 0; i < sources.size(); ++i) {
    PSCTL_TRY(mapped_->Pull(i, parts[i].keys(), sources[i], parts[i].rows.data()).status());
  }
  return version;
}

Result<Model::Scored> Model::Score(Scorer& scorer) const {
  Scored scored;
  PSCTL_ASSIGN(scored.version, Pull(scorer.NumberKeys()));
  PSCTL_ASSIGN(scored.predictions, scorer.Score(scored.version->net));
  return scored;
}

}  // namespace psctl
