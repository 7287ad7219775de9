#include "engine/export/inspect.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_directory.h"
#include "engine/checkpoint/stored_plugins.h"
#include "engine/checkpoint/table_file.h"
#include "engine/features/row_builder.h"
#include "engine/model/graph_listing.h"
#include "engine/saved_model/versions.h"

namespace psctl {
namespace {

using Json = nlohmann::ordered_json;

// Converts through text, so that JSON shows the float's shortest digits and not a double's.
Json ToJson(float value) { return std::stod(fmt::format("{}", value)); }

template <typename Number>
Json ToJson(Number value) {
  return value;
}

Json ToJson(std::span<const float> values) {
  Json list = Json::array();
  for (const float value : values) list.push_back(ToJson(value));
  return list;
}

struct Lookup {
  size_t table;
  uint64_t key;
};

// Parses FEATURE=VALUE, and describes the key in `report`, with a null "row" for the caller to
// fill.
Result<Lookup> ParseKey(const Job& job, const std::string& text, Json* report) {
  std::vector<std::string> features;
  for (const Slot& slot : job.slots) {
    if (!text.starts_with(slot.name + "=")) {
      features.push_back(slot.name);
      continue;
    }
    const std::string_view value = Trim(std::string_view(text).substr(slot.name.size() + 1));
    auto key = RowBuilder(job, Purpose::kScoring).Key(features.size(), value);
    if (!key.ok()) return InvalidArgument("--key: {}", key.status().message());
    // As a string, because many JSON readers round large numbers.
    (*report)["key"] = {{"feature", slot.name},
                        {"value", value},
                        {"table", job.tables[slot.table].name},
                        {"key", std::to_string(*key)}};
    (*report)["row"] = nullptr;
    return Lookup{slot.table, *key};
  }
  const size_t equals = text.find('=');
  if (equals == std::string::npos) return InvalidArgument("--key: expected FEATURE=VALUE");
  const std::string name = text.substr(0, equals);
  return InvalidArgument("--key: no sparse feature is named {}; {}", Quote(name),
                         features.empty() ? "there are none" : Suggest(name, features));
}

Json DescribeRow(const RowLayout& layout, const void* head, const void* tail) {
  Json row = Json::object();
  for (const RowField& field : layout.fields) {
    const void* part = field.in_tail() ? tail : head;
    Json values = part != nullptr ? Json::array() : Json();
    for (size_t i = 0; i < field.count && part != nullptr; ++i) {
      values.push_back(std::visit([](auto x) { return ToJson(x); }, ReadField(field, part, i)));
    }
    const bool single = values.size() == 1 && (field.flags & PSCTL_FIELD_ARRAY) == 0;
    row[field.name] = single ? values[0] : values;
  }
  return row;
}

Status FindRow(FileSystem& files, const Checkpoint& checkpoint, Lookup lookup, Json* row) {
  const proto::StoredTable& stored = checkpoint.manifest.tables(static_cast<int>(lookup.table));
  PSCTL_ASSIGN(TableReader reader, TableReader::Open(files, checkpoint.directory, stored));
  PSCTL_TRY(reader.ReadShard(ShardOf(lookup.key), [&](const psctl_rows& rows) {
    const size_t i = std::find(rows.keys, rows.keys + rows.count, lookup.key) - rows.keys;
    if (i < rows.count) *row = DescribeRow(StoredLayout(stored), rows.heads[i], rows.tails[i]);
    return Status();
  }));
  return reader.Finish();
}

Json HeadNames(const Job& job) {
  Json names = Json::array();
  for (const Head& head : job.heads) names.push_back(head.name);
  return names;
}

// Adds the heads that are not binary.
void AddTasks(const Job& job, Json* report) {
  for (const Head& head : job.heads) {
    if (head.task == Head::Task::kBinary) continue;
    Json& task = (*report)["tasks"][head.name] = {{"task", head.task_name()}};
    if (head.fit) task.update({{"center", head.fit->center}, {"spread", head.fit->spread}});
  }
}

Json DescribeNet(const Job& job, size_t index, const StoredTensors& tensors) {
  const Phase& phase = job.phases[index];
  uint64_t weights = 0;
  for (const proto::StoredTensor& tensor : tensors) weights += tensor.rows() * tensor.columns();
  Json net = {{"type", phase.model.type},
              {"hidden", Json::array()},
              {"counts", phase.counts},
              {"data_norm", phase.data_norm},
              {"weights", weights}};
  if (const Value* hidden = job.is_updater ? nullptr : job.ResolvedModel(index).Find("hidden")) {
    for (const Value& width : hidden->items) net["hidden"].push_back(width.integer);
  }
  if (phase.model.type == ModelSpec::kComposed) net.erase("hidden");
  return net;
}

Status DescribeCheckpoint(FileSystem& files, const Checkpoint& checkpoint,
                          const InspectOptions& options, Json* report) {
  const proto::Manifest& manifest = checkpoint.manifest;
  PSCTL_ASSIGN(const Job job, checkpoint.SavedJob(nullptr));
  if (!options.quick) PSCTL_TRY(checkpoint.Verify(files));
  const bool run = checkpoint.directory != options.path;
  *report = {{"kind", run ? "run" : "checkpoint"},
             {"checkpoint", checkpoint.directory},
             {"passes", manifest.passes()},
             {"examples", manifest.examples()},
             {"steps", manifest.steps()},
             {"days", manifest.days()},
             {"served_phase", job.phases[job.served_phase].name},
             {"tables", Json::object()}};
  (*report)["heads"] = HeadNames(job);
  AddTasks(job, report);
  if (manifest.has_cut()) (*report)["steps_of_next_pass"] = manifest.cut().steps();
  if (manifest.imported()) (*report)["imported"] = true;
  if (job.is_updater) {
    for (const char* key : {"passes", "examples", "days", "served_phase", "heads", "imported"}) {
      report->erase(key);
    }
  }
  for (int i = 0; job.is_updater && i < manifest.nets(0).tensors_size(); ++i) {
    (*report)["parameters"][manifest.nets(0).tensors(i).name()] =
        manifest.nets(0).tensors(i).columns();
  }
  if (const int64_t minute = manifest.online().next_minute(); minute > 0) {
    (*report)["next_split"] = TimeSplitName(minute);
  }
  for (const Period period : SkippedPeriods(manifest)) {
    (*report)["skipped"].push_back(period.ToString());
  }
  if (const proto::Publishing& record = manifest.publishing(); record.id() != 0) {
    (*report)["published"] = {{"version", record.version()}, {"pass", record.passes()}};
  }
  if (manifest.publishing().held()) (*report)["held"] = manifest.publishing().fault();
  if (manifest.has_origin()) (*report)["init_from"] = manifest.origin().checkpoint();
  if (const proto::EarlyStopping& record = manifest.early_stopping(); record.best_pass() > 0) {
    (*report)["best"] = {{"pass", record.best_pass()}, {record.metric(), record.best_value()}};
  }
  if (manifest.plateau().scale() > 0) (*report)["plateau_scale"] = manifest.plateau().scale();
  if (const proto::EarlyStopping& record = manifest.best_epoch(); record.best_pass() > 0) {
    (*report)["best_epoch"] = {{"pass", record.best_pass()},
                               {record.metric(), record.best_value()}};
  }
  for (const proto::StoredTable& table : manifest.tables()) {
    (*report)["tables"][table.name()] = {{"keys", CountKeys(table)},
                                         {"dim", table.dim()},
                                         {"accessor", table.accessor().name()},
                                         {"optimizer", table.vector_optimizer().name()},
                                         {"scalar_optimizer", table.scalar_optimizer().name()},
                                         {"bytes", CountBytes(table)},
                                         {"layers", CountLayers(table)}};
  }
  for (int i = 0; i < manifest.nets_size() && !manifest.imported(); ++i) {
    Json& net = (*report)["phases"][manifest.nets(i).phase()];
    net = DescribeNet(job, i, manifest.nets(i).tensors());
    net["optimizer"] = manifest.nets(i).optimizer().name();
    if (job.is_updater) continue;
    PSCTL_ASSIGN(const Graph graph, checkpoint.SavedGraph(job, i));
    net["graph"] = ListNodes(graph);
  }
  if (run) {
    PSCTL_ASSIGN(const auto checkpoints, ListCheckpoints(files, options.path));
    for (const CheckpointName& each : checkpoints) {
      (*report)["checkpoints"].push_back(BaseName(each.path));
    }
    PSCTL_ASSIGN(const auto versions, ListVersions(files, ExportsFolder(options.path)));
    for (const VersionName& each : versions) (*report)["versions"].push_back(each.ToString());
  }
  if (!options.key) return {};
  PSCTL_ASSIGN(const Lookup lookup, ParseKey(job, *options.key, report));
  return FindRow(files, checkpoint, lookup, &(*report)["row"]);
}

Json DescribeVersion(const proto::ModelManifest& manifest) {
  return {{"version", manifest.version()},
          {"kind", manifest.delta() ? "delta" : "base"},
          {"passes", manifest.passes()},
          {"bytes", ModelBytes(manifest)}};
}

Status FindRow(FileSystem& files, const Chain& chain, Lookup lookup, Json* row) {
  ChainReader reader(files, chain, lookup.table);
  ShardRows rows;
  PSCTL_TRY(reader.ReadShard(ShardOf(lookup.key), &rows));
  chain.newest().Codec(lookup.table).Decode(&rows);
  const TableSpec& table = chain.newest().job.tables[lookup.table];
  const size_t i = std::find(rows.keys.begin(), rows.keys.end(), lookup.key) - rows.keys.begin();
  if (i < rows.keys.size()) {
    *row = {{"counts", ToJson(rows.Row(i).first(table.count_columns))},
            {"weight", ToJson(rows.Row(i)[table.count_columns])},
            {"vector", ToJson(rows.Row(i).last(table.dim))}};
  }
  return reader.Finish();
}

// Counts the rows that a table has once the deltas are applied.
Result<uint64_t> CountFolded(FileSystem& files, const Chain& chain, size_t table) {
  ChainReader reader(files, chain, table);
  ShardRows rows;
  uint64_t keys = 0;
  for (size_t shard = 0; shard < kShards; ++shard) {
    PSCTL_TRY(reader.ReadShard(shard, &rows));
    keys += rows.keys.size();
  }
  return keys;
}

Status DescribeModel(FileSystem& files, const Chain& chain, const InspectOptions& options,
                     Json* report) {
  for (size_t i = 0; i < chain.models.size() && !options.quick; ++i) {
    PSCTL_TRY(chain.models[i].Verify(files));
  }
  const proto::ModelManifest& manifest = chain.newest().manifest;
  const Job& job = chain.newest().job;
  *report = {{"kind", "model"}};
  if (manifest.version() > 0) report->update(DescribeVersion(manifest));
  if (manifest.delta()) (*report)["base"] = chain.models[0].manifest.version();
  report->update({{"id", fmt::format("{:016x}", ModelId(manifest))},
                  {"passes", manifest.passes()},
                  {"examples", manifest.examples()},
                  {"served_phase", job.phases[0].name},
                  {"vectors", VectorsNames()[manifest.vectors()]},
                  {"tables", Json::object()},
                  {"heads", HeadNames(job)}});
  AddTasks(job, report);
  for (int i = 0; i < manifest.tables_size(); ++i) {
    const proto::StoredFile sum = SumOf(manifest.tables(i).parts());
    Json& table = (*report)["tables"][job.tables[i].name];
    table = {{"keys", sum.rows()},
             {"count_columns", job.tables[i].count_columns},
             {"dim", job.tables[i].dim},
             {"bytes", sum.bytes()}};
    if (!manifest.delta()) continue;
    table.update({{"keys", nullptr}, {"changed", sum.rows()}, {"deleted", sum.deletions()}});
    if (options.quick) continue;
    PSCTL_ASSIGN(table["keys"], CountFolded(files, chain, i));
  }
  Json& net = (*report)["phases"][job.phases[0].name] = DescribeNet(job, 0, manifest.tensors());
  net["graph"] = ListNodes(chain.newest().graph);
  if (!options.key) return {};
  PSCTL_ASSIGN(const Lookup lookup, ParseKey(job, *options.key, report));
  return FindRow(files, chain, lookup, &(*report)["row"]);
}

std::string AsText(const Json& value) {
  if (value.is_string()) return Printable(value.get<std::string>());
  if (!value.is_array()) return value.is_null() ? "none" : value.dump();
  std::vector<std::string> items;
  for (const Json& item : value) items.push_back(AsText(item));
  return items.empty() ? "none" : Join(items, ", ");
}

void AppendText(const Json& object, size_t indent, std::string* out) {
  for (const auto& [name, value] : object.items()) {
    *out += std::string(indent, ' ') + Printable(name) + ":";
    if (name == "graph" && value.is_array()) {
      *out += "\n" + FormatNodes(value, indent + 2);
      continue;
    }
    *out += value.is_object() ? "\n" : " " + AsText(value) + "\n";
    if (value.is_object()) AppendText(value, indent + 2, out);
  }
}

}  // namespace

Result<std::string> Inspect(FileSystem& files, const InspectOptions& options) {
  Json report;
  PSCTL_ASSIGN(const bool holds_models, HoldsModels(files, options.path));
  if (holds_models) {
    PSCTL_TRY(WithChain(files, options.path, [&](const Chain& chain) {
      return DescribeModel(files, chain, options, &report);
    }));
  } else {
    PSCTL_TRY(WithCheckpoint(files, options.path, Pick::kNewest, [&](const Checkpoint& checkpoint) {
      return DescribeCheckpoint(files, checkpoint, options, &report);
    }));
  }
  if (options.json) return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  std::string text;
  AppendText(options.key ? Json{{"key", report["key"]}, {"row", report["row"]}} : report, 0, &text);
  return text;
}

}  // namespace psctl
