// [[features]]: what becomes of each column that a net sees.
#include <algorithm>
#include <cmath>
#include <functional>

#include "engine/base/text.h"
#include "engine/job/readers.h"

namespace psctl {
namespace {

using Names = std::vector<std::string>;

enum class Kind { kSparse, kDense, kCross, kTime, kSequence };

constexpr size_t kMaxCrossed = 8;

std::string ReadSeparator(Section& section, std::string_view key, const DataSpec& data) {
  std::string separator = section.String(key, "");
  if (!separator.empty() && !data.IsTable()) {
    section.Fail(key, "this does not apply to the formats of tokens");
  }
  return separator;
}

// Chooses the table for ids that psctl computes (bins and parts of times). The default is the table
// with the largest dim.
size_t ReadTableOfComputedIds(Section& section, const Job& job) {
  Names names;
  for (const TableSpec& table : job.tables) names.push_back(table.name);
  if (names.empty()) return 0;  // Only after a fault.
  const auto widest = std::ranges::max_element(job.tables, {}, &TableSpec::dim);
  return section.Choice<size_t>("table", widest->name, names);
}

Slot ComputedSlot(const std::string& column, std::string_view ending, size_t table) {
  Slot slot;
  slot.name = fmt::format("{}.{}", column, ending);
  slot.table = table;
  IdSource& source = slot.sources.emplace_back();
  source.column = column;
  source.id_space = slot.name;
  return slot;
}

void ReadDense(Section& section, const Names& columns, Job* job, std::vector<Slot>* bins) {
  DenseFeature feature = ReadDenseShape(section, columns.size());
  feature.separator = ReadSeparator(section, "separator", job->data);
  if (!feature.separator.empty() && feature.width == 1) {
    section.Fail("separator", "a dense feature has a separator only if its width is above 1");
  }
  if (feature.bins == 0) section.Refuse("table", "a dense feature has a table only for its bins");
  const size_t table = feature.bins > 0 ? ReadTableOfComputedIds(section, *job) : 0;
  for (const std::string& column : columns) {
    if (feature.bins > 0) {
      IdSource& source = bins->emplace_back(ComputedSlot(column, "bin", table)).sources[0];
      source.buckets = IdSource::Buckets::kFitted;
      // The id space includes the bin count, because changing it changes what each bin means.
      source.id_space = fmt::format("{}/{}", bins->back().name, feature.bins);
      source.dense = job->dense.size();
    }
    feature.column = column;
    job->dense.push_back(feature);
  }
}

void ReadTime(Section& section, const Names& columns, Job* job) {
  const Names& valid = IdSource::TimePartNames();
  const Names parts = section.Strings("parts", {"hour", "weekday"});
  if (parts.empty()) section.Fail("parts", "name at least one");
  const std::string format = section.OptionalString("time_format").value_or("");
  const size_t table = ReadTableOfComputedIds(section, *job);
  for (const std::string& part : parts) {
    if (std::ranges::count(valid, part) == 0 || std::ranges::count(parts, part) > 1) {
      return section.Fail("parts", fmt::format("expected some of {}, each once, not {}",
                                               Join(valid, ", "), Quote(part)));
    }
  }
  for (const std::string& column : columns) {
    for (const std::string& part : parts) {
      IdSource& source = job->slots.emplace_back(ComputedSlot(column, part, table)).sources[0];
      source.time_part =
          static_cast<IdSource::TimePart>(std::ranges::find(valid, part) - valid.begin());
      source.time_format = format;
    }
  }
}

size_t ReadTable(Section& section, const Job& job) {
  Names tables;
  for (const TableSpec& table : job.tables) tables.push_back(table.name);
  if (tables.size() > 1 && !section.Has("table")) {
    section.Fail("table", fmt::format("the job and --set define several tables ({}), so name one",
                                      Join(tables, ", ")));
  }
  // There are none only after a fault.
  return tables.empty() ? 0 : section.Choice<size_t>("table", tables[0], tables);
}

Slot::Pooling ReadPooling(Section& section, std::string_view fallback) {
  return section.Choice<Slot::Pooling>("pooling", fallback, {"sum", "mean"});
}

// The settings that sparse features and crosses share.
Slot ReadPlacement(Section& section, const Job& job) {
  Slot slot;
  slot.table = ReadTable(section, job);
  slot.pooling = ReadPooling(section, "sum");
  return slot;
}

void ReadBuckets(Section& section, IdSource* source) {
  if (!section.HasList("buckets")) {
    source->buckets = section.Choice<IdSource::Buckets>("buckets", "none", {"none", "log"});
    return;
  }
  source->buckets = IdSource::Buckets::kBoundaries;
  const std::vector<double>& bounds = source->boundaries = section.Numbers("buckets");
  if (bounds.empty() ||
      !std::all_of(bounds.begin(), bounds.end(), [](double x) { return std::isfinite(x); }) ||
      std::adjacent_find(bounds.begin(), bounds.end(), std::greater_equal<>()) != bounds.end()) {
    section.Fail("buckets", "boundaries must be finite numbers in ascending order");
  }
}

// Appends a slot like `slot` for each column, with the settings that say how its ids become keys.
void ReadIdColumns(Section& section, const Names& columns, Slot slot, IdSource source, Job* job) {
  ReadBuckets(section, &source);
  const bool bucketed = source.buckets != IdSource::Buckets::kNone;
  const bool hashed =
      section.Boolean("hash", bucketed || !job->data.IsPaddle() || section.Has("id_space"));
  if (bucketed && !hashed) section.Fail("hash", "buckets are always hashed");
  const std::optional<std::string> id_space = section.OptionalString("id_space");
  if (!hashed) section.Refuse("id_space", "ids that are not hashed have no id space");
  for (const std::string& column : columns) {
    slot.name = source.column = column;
    if (hashed) source.id_space = id_space.value_or(column);
    slot.sources = {source};
    job->slots.push_back(slot);
  }
}

void ReadSparse(Section& section, const Names& columns, Job* job) {
  const Slot slot = ReadPlacement(section, *job);
  IdSource source;
  source.separator = ReadSeparator(section, "separator", job->data);
  source.weight_separator = ReadSeparator(section, "weight_separator", job->data);
  if (!source.separator.empty() && source.separator == source.weight_separator) {
    section.Fail("weight_separator", "this must differ from the separator");
  }
  ReadIdColumns(section, columns, slot, source, job);
}

// The lists that have a target are finished by LinkToTargets, once all features have been read.
void ReadSequence(Section& section, const Names& columns, Job* job) {
  Slot slot;
  slot.sequence = job->sequences.size();
  slot.pooling = ReadPooling(section, "mean");
  IdSource source;
  source.separator = ReadSeparator(section, "separator", job->data);
  Sequence& sequence = job->sequences.emplace_back(Sequence{job->slots.size(), columns.size()});
  sequence.max_length = section.Integer("max_length", 50, 1, Sequence::kMaxLength);
  sequence.newest_first =
      section.Choice<size_t>("order", "oldest_first", {"oldest_first", "newest_first"}) == 1;
  sequence.padding = section.HasInteger("padding")
                         ? std::to_string(section.Integer("padding", 0, INT64_MIN, INT64_MAX))
                         : section.OptionalString("padding");
  const Names targets = section.Strings("target", {});
  if (!targets.empty() && targets.size() != columns.size()) {
    section.Fail("target", fmt::format("expected a name for each of the {} columns, not {}; write "
                                       "\"\" for a list that has no target",
                                       columns.size(), targets.size()));
  }
  if (targets.empty() || std::ranges::count(targets, "") > 0) {
    slot.table = ReadTable(section, *job);
    return ReadIdColumns(section, columns, slot, source, job);
  }
  for (const char* key : {"table", "id_space", "hash", "buckets"}) {
    section.Refuse(key, "a list takes this from its target");
  }
  for (const std::string& column : columns) {
    slot.name = source.column = column;
    slot.sources = {source};
    job->slots.push_back(slot);
  }
}

bool CanBeTarget(const Slot& slot) {
  return !slot.sequence && slot.sources.size() == 1 && !slot.sources[0].time_part;
}

// Makes each list share the rows of the feature that `target` names. A list without one has as its
// target the first sparse feature in the same table and id space, if there is any.
void LinkToTargets(Section& section, const Sequence& sequence, Job* job) {
  const Names targets = section.Strings("target", {});
  for (size_t i = 0; i < sequence.lists && section.ok(); ++i) {
    Slot& list = job->slots[sequence.first_slot + i];
    const std::string name = targets.empty() ? "" : targets[i];
    const auto found = std::ranges::find_if(job->slots, [&](const Slot& slot) {
      if (!CanBeTarget(slot)) return false;
      if (!name.empty()) return slot.name == name;
      const std::optional<std::string>& space = list.sources[0].id_space;
      return slot.table == list.table && space && slot.sources[0].id_space == space;
    });
    if (found != job->slots.end()) list.target = found - job->slots.begin();
    if (name.empty()) continue;
    if (found == job->slots.end()) {
      Names valid;
      for (const Slot& slot : job->slots) {
        if (CanBeTarget(slot)) valid.push_back(slot.name);
      }
      return section.Fail("target", fmt::format("no sparse feature is named {}; {}", Quote(name),
                                                valid.empty() ? "add one" : Suggest(name, valid)));
    }
    list.table = found->table;
    list.sources[0].id_space = found->sources[0].id_space;
    list.sources[0].buckets = found->sources[0].buckets;
    list.sources[0].boundaries = found->sources[0].boundaries;
  }
  const auto lists = std::span(job->slots).subspan(sequence.first_slot, sequence.lists);
  const auto has_target = [](const Slot& list) { return list.target.has_value(); };
  if (targets.empty() && !lists.empty() && std::ranges::none_of(lists, has_target) &&
      std::ranges::any_of(job->slots, CanBeTarget)) {
    job->warnings.push_back(fmt::format(
        "sequence {} has no target, so no net can compare its items with the row's own; name the "
        "feature that has the same ids in `target`, or write \"\" for each list",
        Quote(lists[0].name)));
  }
}

void ReadCross(Section& section, const Names& columns, Job* job) {
  if (columns.size() < 2 || columns.size() > kMaxCrossed) {
    section.Fail("columns", fmt::format("a cross has 2 to {} columns", kMaxCrossed));
  }
  Slot slot = ReadPlacement(section, *job);
  slot.name = Join(columns, "*");
  slot.cross_space = section.OptionalString("id_space").value_or(slot.name);
  for (const std::string& column : columns) {
    IdSource& source = slot.sources.emplace_back();
    source.id_space = source.column = column;
  }
  job->slots.push_back(slot);
}

// Gives each crossed column the settings of the first sparse feature on that column, if any.
void CompleteCrosses(Job* job) {
  for (Slot& cross : job->slots) {
    for (size_t i = 0; cross.sources.size() > 1 && i < cross.sources.size(); ++i) {
      const auto plain = std::find_if(job->slots.begin(), job->slots.end(), [&](const Slot& slot) {
        return slot.sources.size() == 1 && slot.name == cross.sources[i].column;
      });
      if (plain != job->slots.end()) cross.sources[i] = plain->sources[0];
    }
  }
}

void RefuseOtherKinds(Section& section, Kind kind) {
  const auto refuse = [&section](std::initializer_list<const char*> keys, const char* cause) {
    for (const char* key : keys) section.Refuse(key, cause);
  };
  if (kind != Kind::kDense) {
    refuse({"transform", "width", "bins"}, "this applies only to dense features");
  }
  if (kind != Kind::kTime) refuse({"parts", "time_format"}, "this applies only to times");
  if (kind == Kind::kTime) refuse({"separator"}, "a row has one time");
  if (kind == Kind::kDense || kind == Kind::kTime) {
    refuse({"pooling", "id_space", "hash", "buckets", "weight_separator"},
           "this applies only to sparse features");
  }
  if (kind == Kind::kSequence) {
    refuse({"weight_separator"}, "the items of a sequence have no weights");
  } else {
    refuse({"target", "max_length", "order", "padding"}, "this applies only to sequences");
  }
  if (kind == Kind::kCross) {
    refuse({"separator", "hash", "buckets", "weight_separator"},
           "a cross reads each column as the sparse feature on that column does");
  }
}

void ReadFeature(Section& section, Job* job, std::vector<Slot>* bins) {
  const Names columns = ReadColumns(section, "columns");
  if (columns.empty()) section.Fail("columns", "name at least one column");
  for (const std::string& column : columns) {
    CheckListed(section, "columns", column, job->data);
    for (const Head& head : job->heads) {
      if (EqualsIgnoringCase(column, job->targets[head.target].column)) {
        section.Fail("columns", Quote(column) + " is the label, so it cannot be a feature");
      }
    }
  }
  const auto kind =
      section.Choice<Kind>("kind", std::nullopt, {"sparse", "dense", "cross", "time", "sequence"});
  if (kind == Kind::kDense) ReadDense(section, columns, job, bins);
  if (kind == Kind::kTime) ReadTime(section, columns, job);
  if (kind == Kind::kSparse) ReadSparse(section, columns, job);
  if (kind == Kind::kCross) ReadCross(section, columns, job);
  if (kind == Kind::kSequence) ReadSequence(section, columns, job);
  RefuseOtherKinds(section, kind);
  section.Finish();
}

}  // namespace

DenseFeature ReadDenseShape(Section& section, size_t columns) {
  constexpr int64_t kDefaultBins = 64;
  DenseFeature feature;
  feature.transform =
      section.Choice<DenseFeature::Transform>("transform", "auto", {"none", "log1p", "auto"});
  feature.width = section.Integer("width", 1, 1, kMaxColumns);
  if (feature.transform != DenseFeature::Transform::kAuto || feature.width > 1) {
    section.Refuse("bins", "only a single number with transform = \"auto\" has bins");
    return feature;
  }
  feature.bins =
      section.Integer("bins", columns <= DenseFeature::kMaxColumnsWithBins ? kDefaultBins : 0, 0,
                      NumberFit::kMaxBins);
  return feature;
}

void ReadFeatures(Section& root, Job* job) {
  std::vector<Section> sections = root.Tables("features");
  if (sections.empty()) root.Fail("features", "a job needs at least one [[features]]");
  std::vector<Slot> bins;
  std::vector<Section*> sequence_sections;
  for (Section& section : sections) {
    ReadFeature(section, job, &bins);
    sequence_sections.resize(job->sequences.size(), &section);
    if (job->DenseWidth() + job->slots.size() + bins.size() > kMaxColumns) {
      return section.Fail("columns",
                          fmt::format("a job may have at most {} features", kMaxColumns));
    }
  }
  for (size_t i = 0; i < job->sequences.size(); ++i) {
    LinkToTargets(*sequence_sections[i], job->sequences[i], job);
  }
  CompleteCrosses(job);
  job->slots.insert(job->slots.end(), bins.begin(), bins.end());
  for (size_t table = 0; table < job->tables.size(); ++table) {
    if (std::none_of(job->slots.begin(), job->slots.end(),
                     [table](const Slot& slot) { return slot.table == table; })) {
      root.Table("tables").Fail(job->tables[table].name, "no feature uses this table");
    }
  }
}

}  // namespace psctl
