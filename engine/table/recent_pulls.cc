#include "engine/table/recent_pulls.h"

#include <algorithm>

#include "engine/base/hash.h"

namespace psctl {
namespace {

// Each worker has at most two pulls that await their pushes. The limits also bound what evaluation
// leaves behind, whose pulls are never pushed.
constexpr size_t kMostPulls = 128;
constexpr size_t kMostRememberedRows = 1 << 18;
constexpr size_t kLeastRememberedRows = 16;

uint64_t SignatureOf(std::span<const uint64_t> keys) {
  return Mix(Mix(keys.front() ^ keys[keys.size() / 2]) ^ keys.back());
}

}  // namespace

Row** RecentPulls::Add(std::span<const uint64_t> keys, uint64_t moves) {
  if (keys.size() < kLeastRememberedRows || keys.size() > kMostRememberedRows) return nullptr;
  while (pulls_.size() == kMostPulls || rows_ + keys.size() > kMostRememberedRows) {
    rows_ -= pulls_.front().rows.size();
    spare_ = std::move(pulls_.front().rows);
    pulls_.erase(pulls_.begin());
  }
  // Reusing a far larger array would let the memory outgrow the limit.
  if (spare_.capacity() > 4 * keys.size()) spare_ = std::vector<Row*>();
  spare_.assign(keys.size(), nullptr);
  rows_ += keys.size();
  pulls_.push_back({SignatureOf(keys), moves, std::move(spare_)});
  return pulls_.back().rows.data();
}

Row* const* RecentPulls::Take(std::span<const uint64_t> keys, uint64_t moves) {
  if (keys.empty()) return nullptr;
  const uint64_t signature = SignatureOf(keys);
  const auto found = std::find_if(pulls_.rbegin(), pulls_.rend(), [&](const Pull& pull) {
    return pull.signature == signature && pull.rows.size() == keys.size() && pull.moves == moves;
  });
  if (found == pulls_.rend()) return nullptr;
  spare_ = std::move(found->rows);
  rows_ -= spare_.size();
  pulls_.erase(std::next(found).base());
  return spare_.data();
}

}  // namespace psctl
