#include "engine/train/lookahead.h"

#include <algorithm>

#include "engine/table/row_cache.h"

namespace psctl {
namespace {

// Rows that are fetched too early would leave the cache again before they are used.
size_t CountBatchesAhead(const Job& job) {
  constexpr uint64_t kShareOfCache = 8;
  constexpr uint64_t kMostIds = 4 << 20;
  std::optional<uint64_t> lead;
  for (size_t i = 0; i < job.tables.size(); ++i) {
    const TableSpec& table = job.tables[i];
    const auto slots = static_cast<uint64_t>(std::ranges::count(job.slots, i, &Slot::table));
    if (!table.cache_bytes || slots == 0) continue;
    const uint64_t rows = RowCache::Capacity(table.accessor->layout(), *table.cache_bytes);
    const uint64_t ids = std::min(rows / kShareOfCache / job.cluster.trainers, kMostIds);
    lead = std::min(lead.value_or(UINT64_MAX), ids / (slots * job.train.batch_size));
  }
  return lead ? std::max<size_t>(*lead, 2 * job.train.workers) : 0;
}

}  // namespace

Lookahead::Lookahead(const Job& job, const Pass& pass, std::function<const Pass*()> following)
    : batch_size_(job.train.batch_size),
      lead_(CountBatchesAhead(job)),
      pass_(pass),
      following_(std::move(following)) {}

std::optional<Lookahead::Batch> Lookahead::Next(size_t current) {
  if (lead_ == 0) return std::nullopt;
  const MutexLock lock(mutex_);
  next_ = std::max(next_, current + 1);
  if (next_ > current + lead_) return std::nullopt;
  const size_t batches = (pass_.size() + batch_size_ - 1) / batch_size_;
  if (next_ < batches) return Batch{&pass_, next_++ * batch_size_};
  const Pass* following = following_ ? following_() : nullptr;
  if (following == nullptr || (next_ - batches) * batch_size_ >= following->size()) {
    return std::nullopt;
  }
  return Batch{following, (next_++ - batches) * batch_size_};
}

}  // namespace psctl
