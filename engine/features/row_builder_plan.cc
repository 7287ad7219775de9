// The part of RowBuilder that works out which columns and seeds each feature uses.
#include <algorithm>
#include <map>

#include "engine/base/text.h"
#include "engine/features/cross_key.h"
#include "engine/features/row_builder.h"
#include "engine/features/sequence.h"

namespace psctl {

RowBuilder::RowBuilder(const Job& job, Purpose purpose)
    : job_(job), purpose_(purpose), values_(job.data) {
  const bool weighted = job.HasKeyWeights();
  std::map<std::string, size_t> positions;
  const auto use = [&](const std::string& column) {
    const auto [entry, added] = positions.emplace(column, columns_.size());
    if (added) columns_.push_back(column);
    uses_.push_back(entry->second);
  };
  if (reads_targets()) {
    for (const Target& target : job.targets) use(target.column);
  }
  if (purpose != Purpose::kScoring) std::for_each(job.texts.begin(), job.texts.end(), use);
  first_feature_use_ = uses_.size();
  for (const DenseFeature& feature : job.dense) use(feature.column);
  bin_keys_.resize(job.dense.size());
  for (const Slot& slot : job.slots) {
    if (const IdSource& source = slot.sources[0]; source.buckets == IdSource::Buckets::kFitted) {
      for (size_t bin = 0; bin < job.dense[source.dense].bins; ++bin) {
        bin_keys_[source.dense].push_back(
            CellValues::BucketKey(bin, Hash(source.id_space.value_or(""))));
      }
      continue;
    }
    ++first_bin_slot_;
    std::vector<uint64_t>& seeds = seeds_.emplace_back();
    for (const IdSource& source : slot.sources) {
      use(source.column);
      seeds.push_back(Hash(source.id_space.value_or("")));
    }
    seeds.push_back(Hash(slot.cross_space));
    first_seeds_.push_back(seeds[0]);
    gap_keys_.push_back(GapKey(seeds[0]));
  }
  plain_runs_.resize(job.slots.size() + 1);
  for (size_t slot = job.slots.size(); slot-- > 0 && !weighted;) {
    const std::vector<IdSource>& sources = job.slots[slot].sources;
    const bool plain = sources.size() == 1 && sources[0].id_space && sources[0].separator.empty() &&
                       sources[0].HoldsIds() && !job.slots[slot].sequence;
    if (plain) plain_runs_[slot] = plain_runs_[slot + 1] + 1;
  }
  number_runs_.resize(job.dense.size() + 1);
  for (size_t i = job.dense.size(); i-- > 0;) {
    if (job.dense[i].width != 1) continue;
    const bool continues =
        i + 1 < job.dense.size() && job.dense[i + 1].transform == job.dense[i].transform;
    number_runs_[i] = 1 + (continues ? number_runs_[i + 1] : 0);
  }
}

bool RowBuilder::IsFeature(size_t i) const {
  return std::find(uses_.begin() + first_feature_use_, uses_.end(), i) != uses_.end();
}

std::vector<bool> RowBuilder::FindSharedFeatures(const std::vector<bool>& columns) const {
  const size_t slots = job_.slots.size();
  std::vector<bool> features(slots + job_.dense.size(), true);
  size_t use = first_feature_use_;
  for (size_t i = 0; i < job_.dense.size(); ++i) features[slots + i] = columns[uses_[use++]];
  for (size_t slot = 0; slot < first_bin_slot_; ++slot) {
    for (const size_t end = use + job_.slots[slot].sources.size(); use < end; ++use) {
      if (!columns[uses_[use]]) features[slot] = false;
    }
  }
  for (size_t slot = first_bin_slot_; slot < slots; ++slot) {
    features[slot] = features[slots + job_.slots[slot].sources[0].dense];
  }
  // Which items of a list are kept depends on the other lists.
  for (const Sequence& sequence : job_.sequences) {
    const auto first = features.begin() + static_cast<ptrdiff_t>(sequence.first_slot);
    const auto end = first + static_cast<ptrdiff_t>(sequence.lists);
    std::fill(first, end, std::find(first, end, false) == end);
  }
  return features;
}

Result<uint64_t> RowBuilder::Key(size_t slot, std::string_view value) const {
  const std::vector<IdSource>& sources = job_.slots[slot].sources;
  if (slot >= first_bin_slot_) {
    const DenseFeature& feature = job_.dense[sources[0].dense];
    if (feature.NeedsFit()) return BadRow("the number has no bins until a pass has been trained");
    double number = 0;
    PSCTL_TRY(values_.Number({Trim(value), {}}, &number));
    return bin_keys_[sources[0].dense][feature.fits[0].Bin(number)];
  }
  const bool cross = sources.size() > 1;
  const std::vector<std::string_view> parts = cross ? Split(value, '*') : std::vector{value};
  if (parts.size() != sources.size()) {
    return BadRow("expected {} values joined by *", sources.size());
  }
  uint64_t crossed = seeds_[slot].back();
  uint64_t key = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    PSCTL_TRY(values_.Key({Trim(parts[i]), {}}, sources[i], seeds_[slot][i], &key));
    crossed = CrossKey(crossed, key);
  }
  return cross ? crossed : key;
}

}  // namespace psctl
