// The job file as a whole.
#include <algorithm>

#include "engine/base/text.h"
#include "engine/job/former_defaults.h"
#include "engine/job/readers.h"

namespace psctl {
namespace {

constexpr int64_t kDefaultDim = 8;
constexpr double kPairRate = 0.02;
constexpr double kProductInitialRange = 0.03;
constexpr int64_t kMaxKeptDays = 10'000;

void AddPluginPaths(const Value& value, std::vector<std::string>* paths) {
  if (value.key == "plugin" && PluginLoader::IsPath(value.text) &&
      std::ranges::count(*paths, value.text) == 0) {
    paths->push_back(value.text);
  }
  for (const Value& item : value.items) AddPluginPaths(item, paths);
}

// The items of an array in the document, before it has been checked.
std::list<Value> ItemsOf(const Value& document, std::string_view key) {
  const Value* array = document.Find(key);
  return array != nullptr ? array->items : std::list<Value>();
}

bool HasText(const Value* table, std::string_view key, std::string_view text) {
  const Value* value = table != nullptr ? table->Find(key) : nullptr;
  return value != nullptr && value->text == text;
}

bool MayHaveIds(const Value& feature) {
  if (!HasText(&feature, "kind", "dense")) return true;
  Value copy = feature;
  Faults met_again_later;
  Section section(&copy, "", &met_again_later);
  return ReadDenseShape(section, ReadColumns(section, "columns").size()).bins > 0;
}

// Returns a dim that has a part for each slot. Tables are read before the features, so this counts
// the slots in a copy of the document.
int64_t DimForFieldPairs(Value document, const Job& job) {
  constexpr int64_t kMaxDefaultDim = 256;
  Faults met_again_later;
  Section root(&document, "", &met_again_later);
  Job trial = job;
  ReadTables(root.Table("tables"), {kDefaultDim, {}}, nullptr, &trial);
  ReadFeatures(root, &trial);
  return std::min(kDefaultFieldRank * std::max<int64_t>(std::ssize(trial.slots), 1),
                  kMaxDefaultDim);
}

// Reads [tables], with defaults that suit the nets' blocks. A job with ids but no table gets a
// table named "ids".
void ReadTablesWithDefaults(Section& root, const Value& document, const PluginLoader* plugins,
                            Job* job) {
  const std::list<Value> features = ItemsOf(document, "features");
  Section tables = root.Table("tables");
  if (tables.Keys().empty() && std::ranges::any_of(features, MayHaveIds)) {
    tables.Table("ids");
  }
  const Block::Use use = UseOfRows(document);
  TableDefaults defaults = {use.reads_vectors ? kDefaultDim : 0, {}};
  if (use.splits_vectors) defaults.dim = DimForFieldPairs(document, *job);
  // Each vector interacts with every other id of its example, so the usual learning rate
  // overshoots.
  if (use.pairs_vectors) defaults.vector_rate = kPairRate;
  // In a product, a vector's gradient is proportional to the other vector, so neither may start
  // tiny.
  if (use.multiplies_slots) defaults.initial_range = kProductInitialRange;
  defaults.damps_scalars = job->train.calibrate && use.adds_scalars;
  ReadTables(tables, defaults, plugins, job);
}

// Gives default names to a job's only phase and to unnamed layers. This happens before the job is
// read, so that --set can refer to them by name.
void AddDefaultNames(Value* document) {
  const auto add_name = [](Value& table, const std::string& name) {
    if (table.type != Value::Type::kTable || table.Find("name") != nullptr) return;
    table.Set("name", Value::String(name)).origin = table.origin;
  };
  Value* phases = document->Find("phases");
  if (phases == nullptr || phases->type != Value::Type::kArray) return;
  if (phases->items.size() == 1) add_name(phases->items.front(), "train");
  for (Value& phase : phases->items) {
    Value* model = phase.Find("model");
    Value* layers = model != nullptr ? model->Find("layers") : nullptr;
    if (layers == nullptr) continue;
    for (Value& layer : layers->items) {
      if (const Value* block = layer.Find("block")) add_name(layer, block->text);
    }
  }
}

void ReadTraining(Section& root, const Value& document, const PluginLoader* plugins, Job* job) {
  ReadDataAndHeads(root, job);

  // The order matters: plugins are checked against days and deltas, and some settings name phases.
  Section train = root.Table("train");
  ReadTrain(train, job);
  ReadOnline(root, job);
  ReadPublish(root, job);
  ReadTablesWithDefaults(root, document, plugins, job);
  ReadFeatures(root, job);
  ReadPhases(root, plugins, job);
  ReadPhaseChoices(train, job);
  train.Finish();
  ReadPublishingPhase(root, job);
  ReadMetrics(root.Table("metrics"), job);
  if (RanksWithinUsers(job->train.stop_metric) && !job->metrics.user) {
    root.Table("train").Fail("stop_metric", "this ranks each user's rows, so set metrics.user too");
  }
  ReadDump(root.Table("dump"), job);
}

}  // namespace

Status Job::CheckTrains() const {
  if (!is_updater) return {};
  return InvalidArgument("{}: a job with [updater] is only for psctl serve",
                         resolved.Find("updater")->origin.place);
}

std::vector<std::string> Job::PluginPaths() const {
  std::vector<std::string> paths;
  AddPluginPaths(resolved, &paths);
  return paths;
}

void CheckName(Section& section, std::string_view key, const std::string& name) {
  constexpr size_t kMaxNameBytes = 100;
  if (!IsPlainName(name) || name.size() > kMaxNameBytes) {
    section.Fail(
        key, fmt::format("use letters, digits, _ and - in a name, and at most {}", kMaxNameBytes));
  }
}

Result<Job> ReadJob(Value document, const PluginLoader* plugins) {
  Faults faults;
  return ReadJob(std::move(document), plugins, faults);
}

Result<Job> ReadJob(Value document, const PluginLoader* plugins, Faults& faults) {
  Job job;
  job.written = document;
  Section root(&document, "", &faults);
  job.seed = root.Integer("seed", 1, 0, INT64_MAX);
  job.is_updater = root.Has("updater");
  root.Allow("updater");
  if (job.is_updater) {
    for (const char* key :
         {"data", "heads", "features", "phases", "train", "metrics", "dump", "online", "publish"}) {
      root.Refuse(key, "a job with [updater] only serves other trainers");
    }
    ReadUpdater(root.Table("updater"), plugins, &job);
    ReadTables(root.Table("tables"), {kDefaultDim, {}}, plugins, &job);
  } else {
    ReadTraining(root, document, plugins, &job);
  }

  Section checkpoint = root.Table("checkpoint");
  if (!job.is_updater) {
    job.checkpoint.every_passes = checkpoint.OptionalInteger("every_passes", 0, kMaxCount);
  }
  job.checkpoint.keep = checkpoint.Integer("keep", 3, 1, kMaxCount);
  if (job.HasDays()) {
    job.checkpoint.keep_days = checkpoint.Integer("keep_days", job.online ? 2 : 0, 0, kMaxKeptDays);
  } else if (!job.is_updater) {
    checkpoint.Refuse("keep_days", "no day ends without [online] or train.passes_per_day");
  }
  if (job.online) {
    job.checkpoint.keep_hours = checkpoint.Integer("keep_hours", 24, 0, kMaxKeptDays);
  } else if (!job.is_updater) {
    checkpoint.Refuse("keep_hours", "passes have no time without [online]");
  }
  checkpoint.Finish();

  ReadCluster(root.Table("cluster"), &job);

  root.Finish();
  PSCTL_TRY(faults.status());
  job.resolved = std::move(document);
  return job;
}

Result<Job> ReadStoredJob(std::string_view text, const std::string& name,
                          const PluginLoader* plugins, const Overrides& overrides) {
  auto document = ParseJobFile(text, name, "", overrides.assignments, overrides.here);
  if (document.ok()) AddImpliedSettings(&*document);
  auto job = document.ok() ? ReadJob(std::move(*document), plugins) : document.status();
  if (!job.ok() && overrides.assignments.empty()) return Failed("{}", job.status().message());
  return job;
}

Result<Value> ParseJobFile(std::string_view text, const std::string& name,
                           const std::string& directory, const std::vector<std::string>& overrides,
                           const std::string& here) {
  PSCTL_ASSIGN(Value document, ParseToml(text, name, directory));
  AddDefaultNames(&document);
  for (const std::string& assignment : overrides) {
    PSCTL_TRY(Override(assignment, here, &document));
    AddDefaultNames(&document);
  }
  return document;
}

}  // namespace psctl
