#include "engine/publish/pass_profile.h"

#include <algorithm>
#include <cmath>

#include "engine/base/packing.h"

namespace psctl {
namespace {

void Count(bool counts, PassProfile::Share* share) {
  share->part += counts ? 1 : 0;
  ++share->whole;
}

void MergeProfile(const PassProfile& from, PassProfile* to) {
  for (const auto shares : {&PassProfile::labelled, &PassProfile::varying, &PassProfile::covered,
                            &PassProfile::known}) {
    for (size_t i = 0; i < (from.*shares).size(); ++i) {
      (to->*shares).at(i).part += (from.*shares)[i].part;
      (to->*shares).at(i).whole += (from.*shares)[i].whole;
    }
  }
  for (size_t i = 0; i < from.labels.size(); ++i) to->labels.at(i).Merge(from.labels[i]);
  for (size_t i = 0; i < from.has_several_new_ids.size(); ++i) {
    to->has_several_new_ids.at(i) |= from.has_several_new_ids[i];
  }
}

double Standardize(const Head& head, double label) {
  constexpr double kMostSpreads = 20;
  const LabelScale scale = head.scale();
  return std::clamp((label - scale.center) / scale.spread, -kMostSpreads, kMostSpreads);
}

// A blank number is read as 0, but a flag such as "weekend" may legitimately be 0 for hours. So the
// sign of a column that has gone blank is that it stops varying from row to row.
void CountDense(const Job& job, const Rows& batch, PassProfile* profile) {
  for (size_t row = 1; row < batch.count; ++row) {
    const float* numbers = batch.dense.data() + row * batch.dense_width;
    for (size_t i = 0; i < job.dense.size(); ++i) {
      const float* end = numbers + job.dense[i].width;
      Count(!std::equal(numbers, end, numbers - batch.dense_width), &profile->varying[i]);
      numbers = end;
    }
  }
}

void CountIds(const Job& job, const Step& step, PassProfile* profile) {
  for (size_t row = 0; row < step.batch.count; ++row) {
    for (size_t slot = 0; slot < job.slots.size(); ++slot) {
      Count(!step.batch.Keys(row, slot).empty(), &profile->covered[slot]);
    }
  }
  std::vector<std::optional<size_t>> first_new(job.slots.size());
  for (size_t table = 0; table < job.tables.size(); ++table) {
    const size_t width = job.tables[table].pull_width();
    step.ForEachUse(table, 0, step.batch.count, [&](const Step::Use& use) {
      const float* row = &step.tables[table].rows[use.number * width];
      const bool known = std::any_of(row, row + width, [](float value) { return value != 0; });
      Count(known, &profile->known[use.slot]);
      if (known) return;
      if (!first_new[use.slot]) first_new[use.slot] = use.number;
      if (first_new[use.slot] != use.number) profile->has_several_new_ids[use.slot] = 1;
    });
  }
}

}  // namespace

PassProfile::Share PassProfile::Positives(size_t head) const {
  const Moments& own = labels[head];
  return {static_cast<uint64_t>(std::llround(own.mean * own.weight)),
          static_cast<uint64_t>(own.weight)};
}

PassProfiler::PassProfiler(const Job& job, const Pass& pass) : job_(job), profile_(Zeros()) {
  for (size_t number = 0; number < pass.size(); ++number) {
    const Pass::Place place = pass.ByNumber(number);
    for (size_t head = 0; head < job.heads.size(); ++head) {
      Count(HasLabelCell(job, head, place.rows, place.row), &profile_.labelled[head]);
      const Head& spec = job.heads[head];
      if (const std::optional<double> label = TrainingLabelOf(job, head, place.rows, place.row)) {
        profile_.labels[head].Add(spec.IsNumeric() ? Standardize(spec, *label) : *label);
      }
    }
  }
}

PassProfile PassProfiler::Zeros() const {
  PassProfile zeros;
  zeros.labels.resize(job_.heads.size());
  zeros.labelled.resize(job_.heads.size());
  zeros.varying.resize(job_.dense.size());
  zeros.covered.resize(job_.slots.size());
  zeros.known.resize(job_.slots.size());
  zeros.has_several_new_ids.resize(job_.slots.size());
  return zeros;
}

void PassProfiler::Add(const Step& step) {
  PassProfile counts = Zeros();
  CountDense(job_, step.batch, &counts);
  CountIds(job_, step, &counts);
  const MutexLock lock(mutex_);
  MergeProfile(counts, &profile_);
}

Result<PassProfile> PassProfiler::Finish(Group& group) {
  std::string own;
  {
    const MutexLock lock(mutex_);
    Pack(&own, profile_.labels, profile_.labelled, profile_.varying, profile_.covered,
         profile_.known, profile_.has_several_new_ids);
  }
  PSCTL_ASSIGN(const Group::Messages messages, group.Gather(std::move(own)));
  PassProfile all = Zeros();
  for (std::string_view rest : messages) {
    PassProfile one;
    PSCTL_TRY(Unpack(&rest, &one.labels, &one.labelled, &one.varying, &one.covered, &one.known,
                     &one.has_several_new_ids));
    MergeProfile(one, &all);
  }
  return all;
}

}  // namespace psctl
