// [tables.NAME], and the plugins that tables and phases name.
#include <algorithm>

#include "engine/base/text.h"
#include "engine/job/plugin_settings.h"
#include "engine/job/readers.h"
#include "engine/plugin/row_penalty.h"

namespace psctl {
namespace {

constexpr size_t kMaxTables = 1024;

std::optional<PluginChoice> ReadPlugin(Section& section, PluginKind kind, std::string_view fallback,
                                       const PluginLoader& plugins, const Job& job) {
  const std::string name = section.String("plugin", fallback);
  auto plugin =
      plugins.Load(PluginLoader::IsPath(name) ? section.Path("plugin", name) : name, kind);
  if (!plugin.ok()) section.Fail("plugin", plugin.status().message());
  if (!section.ok()) return std::nullopt;

  PluginChoice choice(*plugin);
  for (size_t i = 0; i < choice.numbers.size(); ++i) {
    const psctl_setting& setting = choice.plugin->settings()[i];
    if (!ReadSetting(section, i, &choice)) continue;
    if ((setting.flags & PSCTL_SETTING_NEEDS_DAYS) != 0 && !job.HasDays()) {
      section.Fail(setting.name,
                   "this acts when a day ends; set train.passes_per_day, or add [online]");
    }
    if ((setting.flags & PSCTL_SETTING_NEEDS_DELTAS) != 0 &&
        (!job.publish || job.publish->every_passes == 0)) {
      section.Fail(setting.name,
                   "this acts on deltas, and the job publishes none; set publish.every_passes");
    }
  }
  section.Finish();
  return section.ok() ? std::optional(std::move(choice)) : std::nullopt;
}

std::optional<size_t> TargetOfInput(const std::string& name, Job* job) {
  if (name == "show") return job->data.show;
  if (name == "click" && job->heads[0].IsNumeric()) {
    return AddTarget({job->targets[job->heads[0].target].column, Target::Kind::kClick, {}}, job);
  }
  if (name == "click") return job->heads[0].target;
  for (const Head& head : job->heads) {
    if (job->targets[head.target].column == name) return head.target;
  }
  return AddTarget({name, Target::Kind::kNumber, {}}, job);
}

void ReadAccessor(Section& section, const PluginLoader& plugins, TableSpec* table, Job* job) {
  constexpr std::string_view kOptimizer = "rowwise_adagrad";
  Section settings = section.Table("accessor");
  auto choice = ReadPlugin(settings, PluginKind::kAccessor, "ctr", plugins, *job);
  const auto vector = ReadOptimizer(section.Table("optimizer"), kOptimizer, plugins, *job);
  auto scalar = vector;
  if (section.Has("scalar_optimizer")) {
    scalar = ReadOptimizer(section.Table("scalar_optimizer"), kOptimizer, plugins, *job);
  }
  section.Allow("scalar_optimizer");
  if (!section.ok()) return;

  auto accessor = Accessor::Create(std::move(*choice), table->dim, scalar, vector);
  if (!accessor.ok()) return settings.Fail("", accessor.status().message());
  table->accessor = *accessor;
  if (table->max_bytes && !table->accessor->can_score()) {
    section.Fail("max_memory_mib", "this needs an accessor that scores its rows");
  }
  if (table->weight_decay > 0 && !RowPenalty::Of(*table->accessor)) {
    section.Fail("weight_decay",
                 "this needs an accessor that keeps its weights and their optimizers' states as "
                 "32-bit floats, in the fields weight, weight_state, vector and vector_state");
  }
  table->count_columns = table->accessor->layout().count_columns;
  if (job->is_updater) return;
  for (const RowInput& input : table->accessor->layout().inputs) {
    table->input_targets.push_back(TargetOfInput(input.name, job));
  }
}

void ReadCache(Section& settings, TableSpec* table) {
  if (const auto mib = settings.OptionalInteger("cache_mib", 1, kMaxCount)) {
    table->cache_bytes = static_cast<uint64_t>(*mib) << 20;
  }
  table->cache_directory = settings.OptionalPath("cache_directory");
  if (table->cache_directory && !table->cache_bytes) {
    settings.Fail("cache_directory", "this is only for a table on disk; set cache_mib too");
  }
  if (table->cache_bytes && table->max_bytes) {
    settings.Fail("max_memory_mib",
                  "this drops rows to save memory, and cache_mib moves them to disk instead; set "
                  "only one of the two");
  }
  if (table->cache_bytes && table->weight_decay > 0) {
    settings.Fail("weight_decay",
                  "this changes every row all the time, so it needs the whole table in memory; "
                  "remove cache_mib, or use l2");
  }
}

void SetDefaultOptimizers(Section& table, const TableDefaults& defaults) {
  if (defaults.damps_scalars && !table.Has("scalar_optimizer")) {
    // AdaGrad divides each gradient by the root of a sum of squares that includes that gradient.
    // This shrinks the large gradient of a rare click far more than the small gradients of
    // non-clicks, and biases every id's weight downwards, unless the sum starts above the square of
    // one gradient.
    Section scalar = table.Table("scalar_optimizer");
    scalar.Number("learning_rate", 0.1, 0, 1);
    scalar.Number("epsilon", 2, 0, 2);
  }
  if (defaults.vector_rate) {
    table.Table("optimizer").Number("learning_rate", *defaults.vector_rate, 0, 1);
    table.Table("scalar_optimizer");
  }
}

// Applies only to the "ctr" and "sparse" accessors, because others may lack this setting.
void SetDefaultInitialRange(Section accessor, double range) {
  const std::string plugin = accessor.String("plugin", "ctr");
  if ((plugin == "ctr" || plugin == "sparse") && !accessor.Has("initial_range")) {
    accessor.Number("initial_range", range, range, range);
  }
}

void ReadTablePlacement(Section& section, const TrainSpec& train, TableSpec* table) {
  table->placement =
      section.Choice<TableSpec::Placement>("placement", "split", {"split", "replicated"});
  if (table->placement != TableSpec::Placement::kSplit &&
      train.mode != TrainSpec::Mode::kCollective) {
    section.Fail("placement",
                 "servers always split a table; this needs train.mode = \"collective\"");
  }
}

}  // namespace

std::shared_ptr<const Optimizer> ReadOptimizer(Section section, std::string_view fallback,
                                               const PluginLoader& plugins, const Job& job) {
  auto choice = ReadPlugin(section, PluginKind::kOptimizer, fallback, plugins, job);
  if (!choice) return nullptr;
  auto optimizer = Optimizer::Create(std::move(*choice));
  if (optimizer.ok()) return *optimizer;
  section.Fail("", optimizer.status().message());
  return nullptr;
}

void ReadTables(Section section, TableDefaults defaults, const PluginLoader* plugins, Job* job) {
  std::vector<std::string> names = section.Keys();
  if (names.size() > kMaxTables) {
    return section.Fail("", fmt::format("a job may have at most {} tables", kMaxTables));
  }
  std::sort(names.begin(), names.end());
  for (const std::string& name : names) {
    CheckName(section, name, name);
    if (name == "dense" || name == "sparse") {
      section.Fail(name, "a phase's `trains` gives this name another meaning");
    }
    Section settings = section.Table(name);
    TableSpec& table = job->tables.emplace_back();
    table.name = name;
    table.dim = settings.Integer("dim", defaults.dim, 0, TableSpec::kMaxDim);
    table.l2 = static_cast<float>(settings.Number("l2", 0, 0, kMaxPenalty));
    table.weight_decay = settings.Number("weight_decay", 0, 0, kMaxPenalty);
    if (table.weight_decay > 0 && job->is_updater) {
      settings.Fail("weight_decay",
                    "this is a penalty for each example, and an updater's clients do not say how "
                    "many examples they have trained");
    }
    if (const auto mib = settings.OptionalInteger("max_memory_mib", 1, kMaxCount)) {
      table.max_bytes = static_cast<uint64_t>(*mib) << 20;
    }
    ReadCache(settings, &table);
    if (!job->is_updater) ReadTablePlacement(settings, job->train, &table);
    if (plugins != nullptr) {
      if (!settings.Has("optimizer")) SetDefaultOptimizers(settings, defaults);
      if (defaults.initial_range) {
        SetDefaultInitialRange(settings.Table("accessor"), *defaults.initial_range);
      }
      ReadAccessor(settings, *plugins, &table, job);
      settings.Finish();
    }
  }
}

}  // namespace psctl
