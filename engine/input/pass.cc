#include "engine/input/pass.h"

#include <algorithm>
#include <numeric>

#include "engine/base/bytes.h"
#include "engine/base/random.h"

namespace psctl {

Status Pass::Gather(size_t first, size_t count, Rows* batch) const {
  batch->Clear();
  const size_t end = std::min(first + count, size_);
  for (size_t i = first; i < end;) {
    const Place place = At(i);
    const size_t rows = order_.empty() ? std::min(end - i, kChunkRows - place.row) : 1;
    if (constexpr size_t kAhead = 6; !order_.empty() && i + 2 * kAhead < end) {
      const Place later = At(i + 2 * kAhead);
      const Place sooner = At(i + kAhead);
      later.rows.PrefetchRow(later.row);
      sooner.rows.PrefetchKeys(sooner.row);
    }
    const size_t keys =
        place.rows.KeysBegin(place.row + rows, 0) - place.rows.KeysBegin(place.row, 0);
    if (batch->keys.size() + keys > kMaxKeysPerBatch) {
      return Failed("a batch has more than the limit of {} ids; lower train.batch_size",
                    kMaxKeysPerBatch);
    }
    batch->AddRows(place.rows, place.row, rows);
    i += rows;
  }
  return {};
}

Pass Pass::WithoutRows() const {
  Pass empty(job_);
  empty.skipped_ = skipped_;
  empty.end_ = end_;
  empty.progress_ = progress_;
  return empty;
}

uint64_t Pass::Fingerprint() const {
  uint64_t hash = size_;
  for (size_t first = 0; first < size_; first += kChunkRows) {
    const Rows& rows = chunks_[first / kChunkRows];
    for (const std::string_view bytes :
         {AsBytes(rows.dense), AsBytes(rows.targets), AsBytes(rows.keys), AsBytes(rows.offsets),
          AsBytes(rows.key_weights)}) {
      hash = Hash(bytes, hash);
    }
  }
  return hash;
}

size_t Pass::bytes() const {
  return full_chunk_bytes_ + (size_ % kChunkRows > 0 ? chunks_[size_ / kChunkRows].bytes() : 0);
}

std::vector<uint32_t> Pass::Shuffling::Order(size_t rows) const {
  std::vector<uint32_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  Random random(seed, Hash("shuffle"), pass_number);
  for (size_t i = rows; i > 1; --i) std::swap(order[i - 1], order[random.Below(i)]);
  return order;
}

void Pass::Clear() {
  for (Rows& chunk : chunks_) chunk.Clear();
  size_ = total_ = 0;
  skipped_ = 0;
  full_chunk_bytes_ = 0;
  order_.clear();
  ranges_.clear();
  shares_.clear();
  positions_.clear();
}

Rows* Pass::Tail() {
  const size_t chunk = size_ / kChunkRows;
  if (chunk == chunks_.size()) {
    chunks_.emplace_back(job_);
    if (chunk > 0) chunks_[chunk].ReserveLike(chunks_[chunk - 1]);
  }
  return &chunks_[chunk];
}

void Pass::Count() {
  if (++size_ % kChunkRows == 0) full_chunk_bytes_ += chunks_[size_ / kChunkRows - 1].bytes();
}

}  // namespace psctl
