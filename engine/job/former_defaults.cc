#include "engine/job/former_defaults.h"

#include <algorithm>

#include "engine/job/readers.h"

namespace psctl {
namespace {

struct FormerDefault {
  std::string_view section;
  std::string_view key;
  Value value;
  bool shapes_model;  // Whether the setting affects the meaning of rows and weights.
};

std::vector<FormerDefault> FormerDefaults() {
  return {{"data", "spelling", Value::String("exact"), true},
          {"train", "cooldown", Value::Float(0), false},
          {"train", "calibrate", Value::Boolean(false), false}};
}

bool HasFormerDefault(const Value& document, const FormerDefault& former) {
  const Value* section = document.Find(former.section);
  const Value* value = section != nullptr ? section->Find(former.key) : nullptr;
  return value != nullptr && FormatValue(*value) == FormatValue(former.value);
}

// Sets `key` unless the table has it already. Returns whether it was set.
bool SetIfAbsent(Value* table, std::string_view key, const Value& value) {
  if (table->Find(key) != nullptr) return false;
  table->Set(key, value).origin = table->origin;
  return true;
}

// Release 1 had no `task`, and every head was binary.
void DropBinaryTask(Value* table) {
  table->items.remove_if(
      [](const Value& item) { return item.key == "task" && item.text == "binary"; });
}

// Whether a resolved [[features]] entry has a column that `stored` fed to its net untransformed.
bool WasUntransformed(const Value& feature, const Job& stored) {
  if (feature.Find("transform") == nullptr) return false;
  return std::ranges::any_of(feature.Find("columns")->items, [&](const Value& column) {
    return std::ranges::any_of(stored.dense, [&](const DenseFeature& dense) {
      return dense.column == column.text && dense.transform == DenseFeature::Transform::kNone;
    });
  });
}

}  // namespace

void AddImpliedSettings(Value* stored) {
  for (const FormerDefault& former : FormerDefaults()) {
    Value* section = stored->Find(former.section);
    if (section != nullptr && section->type == Value::Type::kTable) {
      SetIfAbsent(section, former.key, former.value);
    }
  }
}

void DropImpliedSettings(Value* settings) {
  DropBinaryTask(settings->Find("data"));
  if (Value* heads = settings->Find("heads")) {
    for (Value& head : heads->items) DropBinaryTask(&head);
  }
  for (const FormerDefault& former : FormerDefaults()) {
    if (!HasFormerDefault(*settings, former)) continue;
    settings->Find(former.section)->items.remove_if([&](const Value& item) {
      return item.key == former.key;
    });
  }
}

Result<Job> KeepFormerDefaults(const Job& job, const Job& stored, Continuation continuation,
                               const PluginLoader& plugins) {
  if (job.is_updater || stored.is_updater) return job;
  Value document = job.written;
  bool changed = false;
  for (const FormerDefault& former : FormerDefaults()) {
    if (!former.shapes_model && continuation == Continuation::kWarmStart) continue;
    if (!HasFormerDefault(stored.resolved, former)) continue;
    SetIfAbsent(&document, former.section, Value());
    changed |= SetIfAbsent(document.Find(former.section), former.key, former.value);
  }
  auto resolved = job.resolved.Find("features")->items.begin();
  for (Value& feature : document.Find("features")->items) {
    if (!WasUntransformed(*resolved++, stored)) continue;
    changed |= SetIfAbsent(&feature, "transform", Value::String("none"));
  }
  // With pairs of fields, the default dim follows the number of slots, but the rows keep theirs.
  for (const TableSpec& table : stored.tables) {
    const auto same = std::ranges::find(job.tables, table.name, &TableSpec::name);
    if (same == job.tables.end() || table.dim == 0 || !UseOfRows(document).splits_vectors) continue;
    SetIfAbsent(&document, "tables", Value());
    SetIfAbsent(document.Find("tables"), table.name, Value());
    changed |= SetIfAbsent(document.Find("tables")->Find(table.name), "dim",
                           Value::Integer(static_cast<int64_t>(table.dim)));
  }
  if (!changed) return job;
  return ReadJob(std::move(document), &plugins);
}

}  // namespace psctl
