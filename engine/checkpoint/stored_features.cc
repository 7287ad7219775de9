#include "engine/checkpoint/stored_features.h"

#include <map>
#include <tuple>

namespace psctl {
namespace {

IdCounts LoadIdCounts(const Job& job, const StoredIdCounts& stored) {
  std::map<std::string_view, IdCount> by_name;
  for (const proto::UnknownIds& each : stored) {
    by_name[each.feature()] = {each.ids(), each.unknown()};
  }
  IdCounts counts;
  for (const Slot& slot : job.slots) counts.push_back(by_name[slot.name]);
  return counts;
}

std::string NameOfGiven(const Job& job, const Head& head) {
  return head.given ? job.heads[*head.given].name : "";
}

// Heads that share a column and a link can have different fits, so each stored fit is used once, in
// the heads' order.
bool LoadLabelFits(const StoredFits& stored, Job* job) {
  std::vector<bool> matched(job->heads.size());
  for (const proto::StoredFit& fit : stored) {
    const proto::StoredFit::Label& label = fit.label();
    for (size_t i = 0; fit.has_label() && i < matched.size(); ++i) {
      Head& head = job->heads[i];
      if (matched[i] || !head.IsNumeric() || fit.column() != job->targets[head.target].column ||
          label.link() != head.link_name() || label.given() != NameOfGiven(*job, head)) {
        continue;
      }
      const LabelScale scale = {label.center(), label.spread()};
      if (!scale.IsSound() || (head.link() == Head::Link::kLog && scale.center <= 0)) return false;
      head.fit = scale;
      matched[i] = true;
      break;
    }
  }
  return true;
}

}  // namespace

void RecordUnknownIds(const Job& job, const IdCounts& pass, StoredIdCounts* stored) {
  constexpr double kEarlierIds = 1000;
  const IdCounts earlier = LoadIdCounts(job, *stored);
  stored->Clear();
  for (size_t slot = 0; slot < earlier.size(); ++slot) {
    const IdCount now = slot < pass.size() ? pass[slot] : IdCount();
    const double ids = std::min(earlier[slot].ids, kEarlierIds);
    proto::UnknownIds* added = stored->Add();
    added->set_feature(job.slots[slot].name);
    added->set_ids(ids + now.ids);
    added->set_unknown(ids * earlier[slot].share() + now.unknown);
  }
}

TrainingShares SharesInTraining(const Job& job, const StoredIdCounts& stored) {
  TrainingShares shares;
  for (const IdCount& count : LoadIdCounts(job, stored)) {
    shares.push_back(count.ids > 0 ? std::optional(count.share()) : std::nullopt);
  }
  return shares;
}

StoredFits StoreFits(const Job& job) {
  StoredFits stored;
  for (const DenseFeature& feature : job.dense) {
    if (feature.fits.empty()) continue;
    proto::StoredFit* added = stored.Add();
    added->set_column(feature.column);
    added->set_bins(static_cast<uint32_t>(feature.bins));
    for (const NumberFit& fit : feature.fits) {
      proto::StoredFit::Number* number = added->add_numbers();
      number->mutable_knots()->Assign(fit.knots.begin(), fit.knots.end());
      number->mutable_values()->Assign(fit.values.begin(), fit.values.end());
      number->mutable_boundaries()->Assign(fit.boundaries.begin(), fit.boundaries.end());
    }
  }
  for (const Head& head : job.heads) {
    if (!head.fit) continue;
    proto::StoredFit* added = stored.Add();
    added->set_column(job.targets[head.target].column);
    proto::StoredFit::Label* label = added->mutable_label();
    label->set_link(head.link_name());
    label->set_given(NameOfGiven(job, head));
    label->set_center(head.fit->center);
    label->set_spread(head.fit->spread);
  }
  return stored;
}

bool LoadFits(const StoredFits& stored, Job* job) {
  std::map<std::tuple<std::string_view, size_t, size_t>, const proto::StoredFit*> by_feature;
  for (const proto::StoredFit& fit : stored) {
    if (!fit.has_label()) by_feature[{fit.column(), fit.numbers_size(), fit.bins()}] = &fit;
  }
  for (DenseFeature& feature : job->dense) {
    const auto found = by_feature.find({feature.column, feature.width, feature.bins});
    if (!feature.NeedsFit() || found == by_feature.end()) continue;
    for (const proto::StoredFit::Number& number : found->second->numbers()) {
      feature.fits.push_back({{number.knots().begin(), number.knots().end()},
                              {number.values().begin(), number.values().end()},
                              {number.boundaries().begin(), number.boundaries().end()}});
      if (!feature.fits.back().IsSound(feature.bins)) return false;
    }
  }
  return LoadLabelFits(stored, job);
}

}  // namespace psctl
