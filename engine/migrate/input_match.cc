#include "engine/migrate/input_match.h"

#include <algorithm>
#include <map>

#include "engine/base/bytes.h"
#include "engine/base/text.h"
#include "engine/migrate/namesake.h"

namespace psctl {
namespace {

struct PlacedFeature : InputFeature {
  size_t table = 0;  // Only for a sparse feature.
};

// Features have the same key if their values mean the same.
using FeaturesByMeaning = std::multimap<std::string, PlacedFeature>;

// `table_name` gives the name that a table has in the earlier job.
template <typename TableName>
FeaturesByMeaning ListFeatures(const InputMatch::Side& side, TableName table_name) {
  const Job& job = side.job;
  const std::vector<InputFeature> layout = job.InputFeatures(job.phases[side.phase].counts);
  auto next = layout.begin();
  FeaturesByMeaning features;
  for (const Slot& slot : job.slots) {
    std::vector<std::string> meaning = {table_name(slot.table), slot.name, slot.cross_space,
                                        std::to_string(static_cast<int>(slot.pooling))};
    for (const IdSource& source : slot.sources) {
      meaning.push_back(source.id_space ? "in " + *source.id_space : "keys");
      meaning.push_back(std::to_string(static_cast<int>(source.buckets)));
      meaning.emplace_back(AsBytes(std::span(source.boundaries)));
    }
    features.emplace(Join(meaning, "\n"), PlacedFeature{*next++, slot.table});
  }
  for (const DenseFeature& dense : job.dense) {
    features.emplace(fmt::format("{} {} {} {}", static_cast<int>(dense.transform), dense.width,
                                 dense.bins, dense.column),
                     PlacedFeature{*next++});
  }
  return features;
}

// Gives each column an id of its own, from `first_id` on.
ColumnLabels NumberColumns(const FeaturesByMeaning& features, uint64_t first_id) {
  ColumnLabels labels;
  for (const auto& [meaning, feature] : features) {
    labels.resize(std::max(labels.size(), feature.end()));
    for (size_t i = feature.first; i < feature.end(); ++i) {
      labels[i].id = first_id + i;
      if (!feature.is_sparse || i < feature.scalar_column()) continue;
      labels[i].source = i == feature.scalar_column() ? ColumnLabel::Source::kScalar
                                                      : ColumnLabel::Source::kVector;
    }
  }
  return labels;
}

}  // namespace

std::string ListNames(const char* title, const std::vector<std::string>& names) {
  return names.empty() ? "" : fmt::format("; {}: {}", title, JoinFirstFew(names));
}

InputMatch InputMatch::Of(const Side& from, const Side& to,
                          const std::vector<size_t>& shared_counts) {
  FeaturesByMeaning before =
      ListFeatures(from, [&](size_t table) { return from.job.tables[table].name; });
  const FeaturesByMeaning now = ListFeatures(to, [&](size_t table) {
    const std::optional<size_t> source = FindNamesake(from.job.tables, to.job.tables, table);
    return source ? from.job.tables[*source].name : "";
  });
  InputMatch match;
  match.from = NumberColumns(before, 0);
  match.to = NumberColumns(now, match.from.size());
  const auto link = [&match](size_t old_column, size_t new_column, size_t count) {
    for (size_t i = 0; i < count; ++i) match.to[new_column + i].id = match.from[old_column + i].id;
  };

  std::vector<std::string> added;
  bool counts_added = false;
  bool counts_dropped = false;
  for (const auto& [meaning, feature] : now) {
    const auto found = before.lower_bound(meaning);
    if (found == before.end() || found->first != meaning) {
      added.push_back(feature.name);
      for (size_t i = feature.scalar_column(); feature.is_sparse && i < feature.end(); ++i) {
        match.to[i].is_untrained = true;
      }
      continue;
    }
    const PlacedFeature& old = found->second;
    const size_t counts = std::min(
        {old.counts, feature.counts, feature.is_sparse ? shared_counts[feature.table] : 0});
    link(old.first, feature.first, counts);
    link(old.scalar_column(), feature.scalar_column(), std::min(old.width, feature.width));
    counts_added |= feature.counts > counts;
    counts_dropped |= old.counts > counts;
    match.any = true;
    before.erase(found);
  }
  if (counts_added) added.insert(added.begin(), "counts");
  std::vector<std::string> dropped(counts_dropped ? 1 : 0, "counts");
  for (const auto& [meaning, feature] : before) dropped.push_back(feature.name);
  match.description = ListNames("new inputs", added) + ListNames("dropped inputs", dropped);
  return match;
}

}  // namespace psctl
