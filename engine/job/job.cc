#include "engine/job/job.h"

#include <algorithm>

namespace psctl {

const std::vector<std::string>& DataSpec::FormatNames() {
  static const std::vector<std::string> kNames = {"auto",    "csv",     "tsv",     "jsonl",
                                                  "parquet", "slot:id", "id:slot", "multislot",
                                                  "libsvm",  "libffm",  "vw"};
  return kNames;
}

const std::vector<std::string>& IdSource::TimePartNames() {
  static const std::vector<std::string> kNames = {"hour", "weekday", "day", "month"};
  return kNames;
}

size_t Job::DenseWidth() const {
  size_t width = 0;
  for (const DenseFeature& feature : dense) width += feature.width;
  return width;
}

std::vector<InputFeature> Job::InputFeatures(bool with_counts) const {
  std::vector<InputFeature> features;
  const auto next_column = [&features] { return features.empty() ? 0 : features.back().end(); };
  for (const Slot& slot : slots) {
    // A slot lacks its table only in a job that has a fault.
    const TableSpec table = slot.table < tables.size() ? tables[slot.table] : TableSpec();
    features.push_back({slot.name, true, next_column(), with_counts ? table.count_columns : 0,
                        table.weight_width(), slot.sequence, slot.target});
  }
  for (const DenseFeature& feature : dense) {
    features.push_back({feature.column, false, next_column(), 0, feature.width});
  }
  return features;
}

const Value& Job::ResolvedModel(size_t phase) const {
  return *std::next(resolved.Find("phases")->items.begin(), static_cast<ptrdiff_t>(phase))
              ->Find("model");
}

bool Job::NeedsFits() const {
  return std::ranges::any_of(dense, &DenseFeature::NeedsFit) ||
         std::ranges::any_of(heads, &Head::NeedsFit);
}

bool Job::HasKeyWeights() const {
  // A cross takes its weights from sparse features.
  return data.HasValues() || std::any_of(slots.begin(), slots.end(), [](const Slot& slot) {
           return !slot.sources[0].weight_separator.empty();
         });
}

bool Phase::TrainsAnyTable() const {
  return std::any_of(pushes.begin(), pushes.end(), [](Push push) { return push != Push::kNone; });
}

Status Job::RefuseLabelLeak(std::string_view cause) const {
  if (train.allow_label_leak || std::ranges::none_of(phases, &Phase::counts)) return {};
  return InvalidArgument(
      "{}, so the counts that a net reads would hold its own labels; change that, or set "
      "train.allow_label_leak = true",
      cause);
}

bool Job::LagsBehindTable(size_t phase) const {
  for (size_t table = 0; table < tables.size(); ++table) {
    for (size_t first = 0; first < phases.size(); ++first) {
      if (phases[first].pushes[table] == Phase::Push::kNone) continue;
      if (first > phase) return true;
      break;
    }
  }
  return false;
}

std::optional<std::string> Job::LagWarning(size_t phase, uint64_t passes, uint64_t examples) const {
  constexpr uint64_t kMinPasses = 4;
  if (passes >= kMinPasses || !LagsBehindTable(phase)) return std::nullopt;
  std::string advice;
  if (train.max_passes == passes) {
    advice = "; raise train.max_passes";
  } else if (!online && examples >= kMinPasses) {
    advice =
        fmt::format("; set train.pass_rows to {} or less", std::max<uint64_t>(examples / 10, 1));
  }
  return fmt::format(
      "phase \"{}\" learns from the tables as they were before each pass, and {}, so its net "
      "will score badly{}",
      phases[phase].name,
      passes == 1 ? "with one pass it has only seen empty tables"
                  : fmt::format("{} passes are too few for that", passes),
      advice);
}

}  // namespace psctl
