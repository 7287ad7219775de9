#include "engine/inference/model.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_layout.h"
#include "engine/checkpoint/stored_features.h"
#include "engine/formats/file_list.h"
#include "engine/table/sharding.h"

namespace psctl {

namespace {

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
                                           const Reading& reading, const PluginLoader* plugins) {
  std::unique_ptr<Model> model;
  PSCTL_ASSIGN(const bool is_run, IsRunDirectory(files, path));
  PSCTL_ASSIGN(const bool is_checkpoint, Exists(files, JoinPath(path, kManifestName)));
  if (plugins != nullptr && (is_run || is_checkpoint)) {
    PSCTL_TRY(WithSource(files, *plugins, {path}, [&](const ModelSource& source) -> Status {
      PSCTL_ASSIGN(model, Load(source, reading));
      return {};
    }));
    return model;
  }
  PSCTL_TRY(WithChain(files, path, [&](const Chain& chain) -> Status {
    model.reset();
    PSCTL_ASSIGN(model, Load(files, chain.models[0], reading));
    for (size_t i = 1; i < chain.models.size(); ++i) {
      PSCTL_TRY(model->Apply(files, chain.models[i]));
    }
    return {};
  }));
  return model;
}

Result<std::unique_ptr<Model>> Model::Load(FileSystem& files, const StoredModel& whole,
                                           const Reading& reading) {
  std::unique_ptr<Model> model(new Model);
  const WriterLock lock(model->mutex_);
  model->graph_ = whole.graph;
  PSCTL_ASSIGN(model->job_, JobForReading(whole.job, whole.manifest, reading));
  PSCTL_ASSIGN(model->version_, ReadVersion(files, whole));
  ShardRows rows;
  for (size_t i = 0; i < whole.job.tables.size(); ++i) {
    ModelTable& table = *model->tables_.emplace_back(std::make_unique<ModelTable>(whole.Codec(i)));
    ModelTableReader reader(files, whole, i);
    for (size_t shard = 0; shard < kShards; ++shard) {
      PSCTL_TRY(reader.ReadShard(shard, &rows));
      table.Apply(shard, rows);
    }
    PSCTL_TRY(reader.Finish());
  }
  return model;
}

Result<std::unique_ptr<Model>> Model::Load(const ModelSource& source, const Reading& reading) {
  std::unique_ptr<Model> model(new Model);
  const WriterLock lock(model->mutex_);
  PSCTL_ASSIGN(const Job served, JobOfModel(source.manifest, source.name));
  PSCTL_ASSIGN(model->job_, JobForReading(served, source.manifest, reading));
  model->graph_ = source.graph;
  model->version_ =
      std::make_shared<const Version>(Version{BaseName(source.name), source.manifest, source.net});
  for (size_t i = 0; i < served.tables.size(); ++i) {
    const RowCodec codec(served.tables[i], Vectors::kFp32);
    ModelTable& table = *model->tables_.emplace_back(std::make_unique<ModelTable>(codec));
    const auto add = [&](size_t shard, ShardRows& rows, std::span<const uint8_t> /*wanted*/) {
      Status encoded = codec.Encode(&rows);
      if (encoded.ok()) table.Apply(shard, rows);
      return encoded;
    };
    PSCTL_TRY(source.read_table(i, add).status());
  }
  return model;
}

Status Model::Apply(FileSystem& files, const StoredModel& delta) {
  const std::shared_ptr<const Version> before = version();
  if (delta.id() == ModelId(before->manifest)) return {};
  PSCTL_TRY(CheckFollows(delta, before->manifest));
  PSCTL_ASSIGN(auto after, ReadVersion(files, delta));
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
      const WriterLock lock(mutex_);
      tables_[i]->Apply(shard, overlays[i].shard(shard));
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

uint64_t Model::CountKeys(size_t table) const {
  const ReaderLock lock(mutex_);
  return tables_[table]->size();
}

bool Model::Find(size_t table, uint64_t key, float* out) const {
  const ReaderLock lock(mutex_);
  const ModelTable::Overlay* overlay = overlays_ != nullptr ? &(*overlays_)[table] : nullptr;
  tables_[table]->Pull({&key, 1}, overlay, out);
  return tables_[table]->Contains(key, overlay);
}

TrainingShares Model::UnknownIdsInTraining() const {
  return SharesInTraining(job_, version()->manifest.unknown_ids());
}

Result<Model::Scored> Model::Score(Scorer& scorer) const {
  std::vector<TableStep>& parts = scorer.NumberKeys();
  Scored scored;
  {
    const ReaderLock lock(mutex_);
    scored.version = version_;
    for (size_t i = 0; i < parts.size(); ++i) {
      tables_[i]->Pull(parts[i].keys(), overlays_ != nullptr ? &(*overlays_)[i] : nullptr,
                       parts[i].rows.data());
    }
  }
  PSCTL_ASSIGN(scored.predictions, scorer.Score(scored.version->net));
  return scored;
}

Status ScoreFiles(const ReaderEnv& env, const Model& model,
                  const std::vector<std::string>& patterns, Purpose purpose,
                  const std::function<Status(const Rows&, std::span<const double>)>& visit) {
  PSCTL_ASSIGN(const std::vector<DataFile> inputs, ListFiles(env.files, patterns));
  const RowBuilder builder(model.job(), purpose);
  const std::unique_ptr<Scorer> scorer = model.NewScorer();
  for (const DataFile& input : inputs) {
    PSCTL_ASSIGN(auto reader, RowReader::Open(env, input.path, builder));
    for (bool more = true; more;) {
      scorer->batch().Clear();
      while (more && scorer->batch().count < Scorer::kBatchRows) {
        PSCTL_ASSIGN(more, reader->Next(&scorer->batch()));
      }
      auto scores = model.Score(*scorer);
      if (!scores.ok()) return scores.status().At(reader->Place() + ", or a row shortly before");
      PSCTL_TRY(visit(scorer->batch(), scores->predictions));
    }
  }
  if (env.logger == nullptr) return {};
  const IdCounts ids = scorer->TakeIdCounts();
  const std::string shares = DescribeUnknownIds(model.job(), ids);
  if (!shares.empty()) env.logger->Info(shares);
  const auto warning = WarnOfUnknownIds(model.job(), ids, model.UnknownIdsInTraining());
  if (warning) env.logger->Warning(*warning);
  return {};
}

}  // namespace psctl
