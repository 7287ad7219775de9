#include "engine/job/subsets.h"

#include <initializer_list>
#include <map>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/job/former_defaults.h"

namespace psctl {
namespace {

using Keys = std::initializer_list<std::string_view>;

Value Pick(const Value& table, Keys keys) {
  Value picked;
  picked.key = table.key;
  picked.origin = table.origin;
  for (const std::string_view key : keys) {
    if (const Value* item = table.Find(key)) picked.Set(key, *item);
  }
  return picked;
}

void Drop(Value* table, Keys keys) {
  if (table == nullptr) return;
  table->items.remove_if([keys](const Value& item) {
    return std::find(keys.begin(), keys.end(), item.key) != keys.end();
  });
}

// Removes `keys` from a phase's model, and from each of its layers.
void DropFromModel(Value* phase, Keys keys) {
  Value* model = phase->Find("model");
  Drop(model, keys);
  if (Value* layers = model->Find("layers")) {
    for (Value& layer : layers->items) Drop(&layer, keys);
  }
}

// Puts the listed settings first, in that order, and the others after them by name. A delta must
// have the same text as its base, which an earlier release may have written.
void PutInOrder(Value* table, Keys first) {
  const auto rank = [first](const Value& item) {
    return std::pair(std::ranges::find(first, item.key), std::string_view(item.key));
  };
  table->items.sort([&](const Value& a, const Value& b) { return rank(a) < rank(b); });
}

// The settings that scoring may depend on. This lists what to leave out, so that a setting that is
// added later reaches exports and cannot change on a resume, unless it is listed here.
Value ModelSettings(const Job& job) {
  Value settings = job.resolved;
  Drop(&settings,
       {"seed", "train", "metrics", "dump", "checkpoint", "online", "publish", "cluster"});
  PutInOrder(&settings, {"data", "heads", "features", "tables", "phases"});
  Value* data = settings.Find("data");
  Drop(data, {"train", "eval", "validation", "validation_from", "weight", "show",
              "negative_sample_rate", "max_bad_rows", "command", "command_directory"});
  PutInOrder(data, {"format", "columns", "header", "missing", "decimal", "label", "positive",
                    "row_id", "delimiter", "encoding", "spelling"});
  if (Value* heads = settings.Find("heads")) {
    for (Value& head : heads->items) {
      Drop(&head, {"weight"});
      PutInOrder(&head, {"name", "label", "positive", "given", "hidden"});
    }
  }
  PutInOrder(settings.Find("tables"), {});
  for (Value& table : settings.Find("tables")->items) {
    Drop(&table, {"l2", "weight_decay", "max_memory_mib", "cache_mib", "cache_directory",
                  "placement", "accessor", "optimizer", "scalar_optimizer"});
    PutInOrder(&table, {});
  }
  for (Value& phase : settings.Find("phases")->items) {
    Drop(&phase, {"trains", "l2", "clip_norm", "optimizer"});
    PutInOrder(&phase, {"name", "counts", "data_norm", "model"});
    DropFromModel(&phase, {"dropout", "split"});
    PutInOrder(phase.Find("model"), {"type", "hidden", "cross_layers", "cross_rank"});
    if (Value* layers = phase.Find("model")->Find("layers")) {
      for (Value& layer : layers->items) PutInOrder(&layer, {"name", "block"});
    }
  }
  return settings;
}

// The settings that give trained weights their meaning. How files are laid out may change.
Value WeightSettings(const Job& job) {
  Value settings = ModelSettings(job);
  Drop(settings.Find("data"),
       {"format", "columns", "header", "missing", "decimal", "row_id", "delimiter", "encoding"});
  return settings;
}

Status Changed(std::string_view other, const std::string& path, const Value& near,
               const std::string& now, const std::string& before) {
  constexpr size_t kMaxShownBytes = 200;
  const auto shown = [](const std::string& text) {
    return Printable(text.substr(0, kMaxShownBytes)) + (text.size() > kMaxShownBytes ? "..." : "");
  };
  return InvalidArgument("{}: {} is {}, but {} has {}", near.origin.place, path, shown(now), other,
                         shown(before));
}

Status Compare(std::string_view other, const std::string& path, const Value& saved,
               const Value& now) {
  const std::string prefix = path.empty() ? "" : path + ".";
  if (now.type == Value::Type::kTable) {
    for (const Value& item : now.items) {
      const Value* before = saved.Find(item.key);
      if (before == nullptr) {
        return Changed(other, prefix + item.key, item, FormatValue(item), "none");
      }
      PSCTL_TRY(Compare(other, prefix + item.key, *before, item));
    }
    for (const Value& item : saved.items) {
      if (now.Find(item.key) == nullptr) {
        return Changed(other, prefix + item.key, now, "not set", FormatValue(item));
      }
    }
    return {};
  }
  if (!now.items.empty() && now.items.front().type == Value::Type::kTable) {
    if (now.items.size() != saved.items.size()) {
      return Changed(other, "the number of " + path, now, std::to_string(now.items.size()),
                     std::to_string(saved.items.size()));
    }
    auto before = saved.items.begin();
    size_t position = 0;
    for (const Value& item : now.items) {
      const Value* name = item.Find("name");
      PSCTL_TRY(Compare(other, prefix + (name != nullptr ? name->text : std::to_string(position)),
                        *before++, item));
      ++position;
    }
    return {};
  }
  if (FormatValue(saved) == FormatValue(now)) return {};
  return Changed(other, path, now, FormatValue(now), FormatValue(saved));
}

// Makes settings comparable between machines: cuts plugin and init_from paths to their base names,
// and sorts keys.
void Normalize(Value* value) {
  if (value->key == "plugin" || value->key == "init_from") value->text = BaseName(value->text);
  for (Value& item : value->items) Normalize(&item);
  if (value->type != Value::Type::kTable) return;
  value->items.sort([](const Value& a, const Value& b) { return a.key < b.key; });
}

Value SharedSettings(const Job& job, Peer peer) {
  Value settings = Pick(job.resolved, {"seed", "data", "heads", "features", "tables", "phases",
                                       "train", "metrics", "dump", "online", "publish"});
  if (job.is_updater) {
    settings = Pick(job.resolved, {"seed", "tables", "updater"});
  } else if (peer == Peer::kServer) {
    settings = Pick(settings, {"seed", "heads", "features", "tables", "phases", "train"});
    settings.Set("train", Pick(*settings.Find("train"), {"init_from"}));
  } else {
    settings.Find("data")->items.remove_if([](const Value& item) {
      return item.key == "train" || item.key == "eval" || item.key.starts_with("command");
    });
    Drop(settings.Find("train"), {"parsing_threads"});
  }
  for (Value& table : settings.Find("tables")->items) Drop(&table, {"cache_directory"});
  Normalize(&settings);
  return settings;
}

// Returns the settings that affect training, by name. The code lists what to leave out, so that any
// setting added later is included by default.
std::map<std::string, std::string> TrainingSettings(const Job& job) {
  Value settings = job.resolved;
  Drop(&settings, {"metrics", "dump", "checkpoint", "publish", "cluster"});
  Drop(settings.Find("data"), {"train", "eval", "format", "columns", "header", "row_id",
                               "max_bad_rows", "command", "command_directory", "delimiter"});
  Drop(settings.Find("train"),
       {"mode", "device", "workers", "parsing_threads", "precision", "max_staleness", "push_every",
        "max_passes", "eval_every_passes", "patience", "stop_metric", "init_from", "served_phase",
        "allow_label_leak", "check_labels"});
  Drop(settings.Find("online"), {"start_day", "end_day", "done_marker", "poll_seconds",
                                 "missing_after_seconds", "grace_seconds", "replay"});
  for (Value& table : settings.Find("tables")->items) {
    Drop(&table, {"placement", "cache_mib", "cache_directory"});
  }
  for (Value& phase : settings.Find("phases")->items) DropFromModel(&phase, {"split"});
  Normalize(&settings);
  std::map<std::string, std::string> flat;
  FlattenSetting("", settings, &flat);
  return flat;
}

}  // namespace

std::vector<std::string> ChangedTrainingSettings(const Job& saved, const Job& job) {
  std::map<std::string, std::string> before = TrainingSettings(saved);
  std::vector<std::string> changed;
  for (const auto& [name, value] : TrainingSettings(job)) {
    const auto old = before.extract(name);
    if (old.empty() || old.mapped() != value) changed.push_back(name);
  }
  for (const auto& [name, value] : before) changed.push_back(name);
  return changed;
}

Value ServingSettings(const Job& job, size_t phase) {
  Value settings = ModelSettings(job);
  DropImpliedSettings(&settings);
  settings.Find("phases")->items.remove_if(
      [&](const Value& each) { return each.Find("name")->text != job.phases[phase].name; });
  return settings;
}

std::vector<std::string> EvaluationSettings(const Job& job) {
  std::vector<std::string> assignments;
  for (const auto& [section, key] : {std::pair("data", "weight"), std::pair("metrics", "user"),
                                     std::pair("metrics", "slice_by")}) {
    const Value* value = job.resolved.Find(section)->Find(key);
    if (value == nullptr || (value->type == Value::Type::kArray && value->items.empty())) continue;
    assignments.push_back(fmt::format("{}.{}={}", section, key, FormatValue(*value)));
  }
  if (job.metrics.top_k != MetricsSpec::kDefaultTopK) {
    assignments.push_back(fmt::format("metrics.top_k={}", job.metrics.top_k));
  }
  return assignments;
}

Status CheckSameModel(const Job& saved, const Job& job) {
  PSCTL_TRY(
      Compare("the checkpoint", "seed", *saved.resolved.Find("seed"), *job.resolved.Find("seed")));
  return Compare("the checkpoint", "", WeightSettings(saved), WeightSettings(job));
}

std::string DescribeFor(Peer peer, const Job& job) {
  return FormatDocument(SharedSettings(job, peer));
}

Status CheckSameSettings(Peer self, const Job& job, std::string_view theirs,
                         const std::string& who) {
  PSCTL_ASSIGN(const Value other, ParseToml(theirs, who, ""));
  return Compare(who, "", other, SharedSettings(job, self));
}

void FlattenSetting(const std::string& path, const Value& value,
                    std::map<std::string, std::string>* flat) {
  const bool is_table = value.type == Value::Type::kTable;
  if (!is_table && (value.items.empty() || value.items.front().type != Value::Type::kTable)) {
    (*flat)[path] = FormatValue(value);
    return;
  }
  size_t position = 0;
  for (const Value& item : value.items) {
    const Value* name = is_table ? nullptr : item.Find("name");
    const std::string key =
        is_table ? item.key : (name != nullptr ? name->text : std::to_string(position++));
    FlattenSetting(path.empty() ? key : fmt::format("{}.{}", path, key), item, flat);
  }
}

}  // namespace psctl
