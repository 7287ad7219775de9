#include "engine/serving/unknown_id_monitor.h"

namespace psctl {
namespace {

// A single request may be all about one new user, so a feature is assessed on many ids. The first
// verdict needs fewer, because misspelt ids show from the start.
constexpr double kIdsForFirstVerdict = 100;
constexpr double kIdsForVerdict = 100'000;

}  // namespace

void UnknownIdMonitor::Add(const IdCounts& request) {
  const MutexLock lock(mutex_);
  AddIdCounts(request, &total_);
  AddIdCounts(request, &recent_);
}

void UnknownIdMonitor::Log(Logger& logger) {
  TrainingShares training;
  IdCounts risen(model_.job().slots.size());
  {
    const MutexLock lock(mutex_);
    for (size_t slot = 0; slot < recent_.size(); ++slot) {
      const bool is_first = recent_[slot].ids == total_[slot].ids;
      if (recent_[slot].ids < (is_first ? kIdsForFirstVerdict : kIdsForVerdict)) continue;
      if (training.empty()) training = model_.UnknownIdsInTraining();
      const IdCount count = std::exchange(recent_[slot], {});
      const bool is_high = count.IsFarAbove(training[slot].value_or(1));
      if (is_high && !is_high_[slot]) risen[slot] = count;
      is_high_[slot] = is_high;
    }
  }
  if (training.empty()) return;
  if (const auto warning = WarnOfUnknownIds(model_.job(), risen, training)) {
    logger.Warning(*warning);
  }
}

void UnknownIdMonitor::AddTo(MetricsPage* page) const {
  const std::vector<Slot>& slots = model_.job().slots;
  const TrainingShares training = model_.UnknownIdsInTraining();
  MutexLock lock(mutex_);
  const IdCounts total = total_;
  lock.Unlock();
  const auto add = [&](const char* name, const char* help, auto value_of) {
    page->Begin(name, help);
    std::set<std::string_view> named;
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      const std::optional<double> value = value_of(slot);
      if (value && ReportsUnknownIds(slots[slot]) && named.insert(slots[slot].name).second) {
        page->Add(*value, MetricsPage::Label("feature", slots[slot].name));
      }
    }
  };
  add("psctl_serving_ids_total", "Ids in the rows that this model has scored.",
      [&](size_t slot) { return total[slot].ids; });
  add("psctl_serving_unknown_ids_total", "Those that it has no row for.",
      [&](size_t slot) { return total[slot].unknown; });
  add("psctl_serving_training_unknown_ids_ratio", "The share of those at the end of training.",
      [&](size_t slot) { return training[slot]; });
}

}  // namespace psctl
