#include "engine/export/portable_model.h"

#include <nlohmann/json.hpp>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/stored_files.h"
#include "engine/inference/scorer.h"
#include "engine/model/loss.h"

namespace psctl {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kDescriptionStart = "{\n  \"psctl_model\":";

bool IsOwnFile(std::string_view name) {
  if (name.ends_with(kUnfinished)) name.remove_suffix(kUnfinished.size());
  if (name.starts_with("table-") || name.starts_with("net.")) {
    return name.ends_with(".txt") || name.ends_with(".keys") || name.ends_with(".data");
  }
  return name == kDescriptionName || name == "model.onnx" || name == "score.py";
}

// Whether the directory has psctl's model.json, under its final or its temporary name. That file is
// renamed last, so the temporary name identifies an export that was interrupted.
Result<bool> HasDescription(FileSystem& files, const std::string& directory) {
  for (const std::string_view suffix : {std::string_view(), kUnfinished}) {
    auto text = ReadFile(files, JoinPath(directory, kDescriptionName).append(suffix), 256 << 20);
    if (text.status().code() == Status::Code::kIoError) return text.status();
    if (text.ok() && text->starts_with(kDescriptionStart)) return true;
  }
  return false;
}

// Locks the description under its temporary name. Returns null for an object store, which has no
// locks.
Result<std::unique_ptr<LockedFile>> LockDescription(FileSystem& files,
                                                    const std::string& directory) {
  if (IsUrl(directory)) return std::unique_ptr<LockedFile>();
  auto file = files.Lock(UnfinishedPath(JoinPath(directory, kDescriptionName)));
  if (file.status().code() != Status::Code::kUnavailable) {
    PSCTL_TRY(file.status());
    // The export that held the lock may have renamed the file after it was opened here.
    PSCTL_ASSIGN(const bool is_in_place, (*file)->IsAtItsPath());
    if (is_in_place) return file;
  }
  return Failed("{}: another export to it is under way, so this one gives up", directory);
}

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

// In token formats, a cell holds a column's tokens separated by spaces, as in a request to a
// server.
Json SeparatorOf(const DataSpec& data, const std::string& separator) {
  return OrNull(data.IsTable() ? separator : " ");
}

Json DescribeSlot(const Job& job, const Slot& slot) {
  Json sources = Json::array();
  for (const IdSource& source : slot.sources) {
    Json buckets;
    if (source.buckets == IdSource::Buckets::kLog) buckets = "log";
    if (source.buckets == IdSource::Buckets::kBoundaries) buckets = source.boundaries;
    if (source.buckets == IdSource::Buckets::kFitted) {
      buckets = job.dense[source.dense].fits[0].boundaries;
    }
    Json time;
    if (source.time_part) {
      time = {{"part", IdSource::TimePartNames()[static_cast<size_t>(*source.time_part)]},
              {"format", OrNull(source.time_format)}};
    }
    sources.push_back({{"column", source.column},
                       {"separator", SeparatorOf(job.data, source.separator)},
                       {"weight_separator", OrNull(source.weight_separator)},
                       {"buckets", buckets},
                       {"fitted", source.buckets == IdSource::Buckets::kFitted},
                       {"time", time},
                       {"id_space", source.id_space ? Json(*source.id_space) : Json()}});
  }
  return {{"name", slot.name},
          {"table", job.tables[slot.table].name},
          {"pooling", slot.pooling == Slot::Pooling::kMean ? "mean" : "sum"},
          {"cross_space", slot.sources.size() > 1 ? Json(slot.cross_space) : Json()},
          {"sources", sources}};
}

Json DescribeDense(const DataSpec& data, const DenseFeature& feature) {
  constexpr std::array kTransforms = {"none", "log1p", "auto"};
  Json fits = Json::array();
  for (const NumberFit& fit : feature.fits) {
    fits.push_back({{"knots", fit.knots}, {"values", fit.values}});
  }
  return {{"column", feature.column},
          {"separator", SeparatorOf(data, feature.separator)},
          {"width", feature.width},
          {"transform", kTransforms.at(static_cast<size_t>(feature.transform))},
          {"fits", fits}};
}

// The nodes' descriptions have only strings, whole numbers and lists of them.
Json JsonOfValue(const Value& value) {
  if (value.type == Value::Type::kString) return value.text;
  if (value.type == Value::Type::kInteger) return value.integer;
  Json json = value.type == Value::Type::kTable ? Json::object() : Json::array();
  for (const Value& item : value.items) {
    (json.is_object() ? json[item.key] : json.emplace_back()) = JsonOfValue(item);
  }
  return json;
}

Json DescribeServedNet(const ModelSource& source) {
  const Phase& phase = source.job.phases[source.phase];
  const Value& model = source.job.ResolvedModel(source.phase);
  const Value* cross_layers = model.Find("cross_layers");
  const Value* hidden = model.Find("hidden");
  Json net = {{"type", phase.model.type},
              {"counts", phase.counts},
              {"data_norm", phase.data_norm},
              {"cross_layers", cross_layers != nullptr ? cross_layers->integer : 0},
              {"hidden", hidden != nullptr ? JsonOfValue(*hidden) : Json::array()}};
  for (const Node& node : source.graph.nodes) net["nodes"].push_back(JsonOfValue(node.description));
  return net;
}

Json DescribeHead(const Job& job, const Head& head) {
  Json json = {{"name", head.name},
               {"hidden", head.hidden},
               {"given", head.given ? Json(job.heads[*head.given].name) : Json()}};
  if (head.IsNumeric()) {
    json.update(
        {{"link", head.link_name()}, {"center", head.scale().center}, {"slope", LinkSlope(head)}});
  }
  return json;
}

// Returns the lowest format version whose scorers handle this model correctly. Before version 3,
// scorers relied on the net's type, and knew only the six types below, with plain ReLU layers.
// Before version 4, every head predicted a probability, and no feature was a sequence.
int VersionOf(const Job& job, size_t phase) {
  constexpr std::array kKnownTypes = {"lr", "fm", "dnn", "wide_deep", "deepfm", "dcn_v2"};
  const Value& model = job.ResolvedModel(phase);
  if (std::ranges::any_of(job.heads, &Head::IsNumeric) || !job.sequences.empty()) return 4;
  if (std::ranges::count(kKnownTypes, job.phases[phase].model.type) == 0 ||
      model.Find("norm") != nullptr || model.Find("activation") != nullptr) {
    return 3;
  }
  const auto is_fitted = [](const DenseFeature& feature) { return !feature.fits.empty(); };
  const auto is_time = [](const Slot& slot) { return slot.sources[0].time_part.has_value(); };
  const bool needs_2 = job.data.canonical || std::ranges::any_of(job.dense, is_fitted) ||
                       std::ranges::any_of(job.slots, is_time);
  return needs_2 ? 2 : 1;
}

Json Describe(const ModelSource& source, ExportFormat format, const std::vector<uint64_t>& rows) {
  const Job& job = source.job;
  Json model = {{"psctl_model", VersionOf(job, source.phase)},
                {"format", ExportFormatNames()[static_cast<size_t>(format)]},
                {"passes", source.manifest.passes()},
                {"examples", source.manifest.examples()},
                {"spelling", job.data.canonical ? "canonical" : "exact"},
                {"missing", job.data.missing},
                {"optional_columns", job.data.optional_columns},
                {"decimal", std::string(1, job.data.decimal.value_or('.'))},
                {"drops_zeros", job.data.canonical && job.data.format == DataSpec::Format::kVw},
                {"padding", job.data.IsPaddle() ? Json("0") : Json()},
                {"value_separator", job.data.HasValues() ? Json(":") : Json()},
                {"tables", Json::array()},
                {"slots", Json::array()},
                {"sequences", Json::array()},
                {"dense", Json::array()}};
  for (size_t i = 0; i < job.tables.size(); ++i) {
    model["tables"].push_back({{"name", job.tables[i].name},
                               {"rows", rows[i]},
                               {"count_columns", job.tables[i].count_columns},
                               {"dim", job.tables[i].dim}});
  }
  for (const Slot& slot : job.slots) model["slots"].push_back(DescribeSlot(job, slot));
  for (const Sequence& sequence : job.sequences) {
    std::vector<size_t> slots;
    AppendRange(sequence.first_slot, sequence.first_slot + sequence.lists, &slots);
    model["sequences"].push_back(
        {{"slots", slots},
         {"max_length", sequence.max_length},
         {"newest_first", sequence.newest_first},
         {"padding", sequence.padding ? Json(*sequence.padding) : Json()}});
  }
  for (const DenseFeature& feature : job.dense) {
    model["dense"].push_back(DescribeDense(job.data, feature));
  }
  model["net"] = DescribeServedNet(source);
  for (const Head& head : job.heads) model["heads"].push_back(DescribeHead(job, head));
  model["outputs"] = OutputNames(job);
  return model;
}

}  // namespace

Result<std::unique_ptr<PortableModel>> PortableModel::Create(FileSystem& files,
                                                             const ModelSource& source,
                                                             const ExportOptions& options) {
  PSCTL_TRY(MakeDirectories(files, options.to));
  PSCTL_ASSIGN(const std::vector<std::string> names, files.List(options.to));
  const auto foreign = std::find_if(names.begin(), names.end(), [](const std::string& name) {
    return !name.ends_with(kUnfinished) || !IsOwnFile(name);
  });
  PSCTL_ASSIGN(const bool described, HasDescription(files, options.to));
  if (foreign != names.end() && !described) {
    return InvalidArgument(
        "{}: this is neither empty nor a model in that format (it has {}); choose another --to",
        options.to, Quote(*foreign));
  }
  std::unique_ptr<PortableModel> model(new PortableModel(files, source, options));
  PSCTL_ASSIGN(model->lock_, LockDescription(files, options.to));
  return model;
}

PortableModel::~PortableModel() {
  for (const std::string& name : names_) static_cast<void>(files_.Remove(UnfinishedPath(name)));
  if (lock_ == nullptr || std::ranges::count(names_, kDescriptionName) > 0) return;
  // A description with contents stays, because it marks the files of an interrupted export as ours.
  if (auto info = lock_->Stat(); info.ok() && info->bytes == 0) {
    static_cast<void>(files_.Remove(UnfinishedPath(std::string(kDescriptionName))));
  }
}

std::string PortableModel::UnfinishedPath(const std::string& name) const {
  return psctl::UnfinishedPath(JoinPath(options_.to, name));
}

Result<std::unique_ptr<OutputFile>> PortableModel::Add(const std::string& name) {
  PSCTL_CHECK(IsOwnFile(name));
  names_.push_back(name);
  return files_.OpenOutput(UnfinishedPath(name), FileSystem::Mode::kReplace);
}

Status PortableModel::Add(const std::string& name, std::string_view contents) {
  PSCTL_ASSIGN(const auto file, Add(name));
  PSCTL_TRY(file->Append(contents));
  return file->Sync();
}

Status PortableModel::MoveInto(const std::string& name, OutputFile& to) {
  PSCTL_ASSIGN(const auto from, files_.OpenInput(UnfinishedPath(name)));
  PSCTL_TRY(CopyRest(*from, to));
  PSCTL_TRY(files_.Remove(UnfinishedPath(name)));
  std::erase(names_, name);
  return {};
}

Status PortableModel::AddDescription() {
  const std::string text = Describe(source_, options_.format, rows_)
                               .dump(2, ' ', false, Json::error_handler_t::replace) +
                           "\n";
  if (lock_ == nullptr) return Add(std::string(kDescriptionName), text);
  names_.emplace_back(kDescriptionName);
  PSCTL_TRY(lock_->Truncate(0));
  PSCTL_TRY(lock_->Append(text));
  return lock_->Sync();
}

Result<uint64_t> PortableModel::Finish() {
  PSCTL_TRY(AddDescription());
  const std::vector<std::string> names = std::exchange(names_, {});

  // Remove the old model.json first, so that a mix of old and new files never looks valid.
  const std::string old = JoinPath(options_.to, kDescriptionName);
  PSCTL_ASSIGN(const bool replaces, Exists(files_, old));
  if (replaces) PSCTL_TRY(files_.Remove(old));
  PSCTL_TRY(files_.SyncDirectory(options_.to));
  PSCTL_ASSIGN(const std::vector<std::string> present, files_.List(options_.to));
  for (const std::string& name : present) {
    const auto is_new = [&name](const std::string& own) {
      return name == own + std::string(kUnfinished);
    };
    if (IsOwnFile(name) && std::none_of(names.begin(), names.end(), is_new)) {
      // A failure is harmless: a new file replaces the old file, or the next export removes it.
      static_cast<void>(files_.Remove(JoinPath(options_.to, name)));
    }
  }
  uint64_t bytes = 0;
  for (const std::string& name : names) {
    PSCTL_ASSIGN(const FileInfo info, files_.Stat(UnfinishedPath(name)));
    bytes += info.bytes;
    PSCTL_TRY(CommitFile(files_, JoinPath(options_.to, name)));
  }
  return bytes;
}

}  // namespace psctl
