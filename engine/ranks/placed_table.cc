#include "engine/ranks/placed_table.h"

#include <algorithm>

#include "engine/base/bytes.h"
#include "engine/table/key_routing.h"

namespace psctl {
namespace {

// Pushes in their wire format: for each rank, the four arrays of its push, one after another.
class PackedPushes {
 public:
  explicit PackedPushes(const RowLayout& layout) : layout_(layout) {}

  char* data() { return reinterpret_cast<char*>(words_.data()); }
  std::span<const size_t> sizes() const { return sizes_; }

  // Allocates one packed push for each entry of `counts`, with that many records.
  void Expect(std::span<const size_t> counts) {
    counts_.assign(counts.begin(), counts.end());
    sizes_.clear();
    const size_t record = PushView::RecordBytes(layout_);
    for (const size_t count : counts) sizes_.push_back(RoundUp(count * record, sizeof(uint64_t)));
    AtLeast(Total(sizes_) / sizeof(uint64_t), &words_);
  }

  // Packs subsets[i] of `push` as push i. REQUIRES: Expect was given the subsets' counts.
  void Fill(const PushView& push, std::span<const KeySubset> subsets) {
    char* packed = data();
    for (size_t i = 0; i < subsets.size(); packed += sizes_[i++]) subsets[i].PackPush(push, packed);
  }

  // Returns a view of each push, valid until the next call.
  std::span<const PushView> Open() {
    views_.resize(counts_.size());
    const char* packed = data();
    for (size_t i = 0; i < views_.size(); packed += sizes_[i++]) {
      ArrayReader arrays({packed, sizes_[i]});
      views_[i] = PushView::Take(layout_, counts_[i], &arrays);
    }
    return views_;
  }

 private:
  const RowLayout& layout_;
  std::vector<size_t> counts_;
  std::vector<size_t> sizes_;
  std::vector<uint64_t> words_;
  std::vector<PushView> views_;
};

// The buffers and the exchange that both placements use.
class Strategy : public PlacedTable {
 public:
  Strategy(SparseTable& table, Collective& ranks)
      : table_(table), ranks_(ranks), out_(table.layout()), in_(table.layout()) {}

 protected:
  // Gathers the pushes of all ranks into in_, on every rank.
  Status AllGather(const PushView& own) {
    const size_t count = own.keys.size();
    PSCTL_TRY(ranks_.GatherCounts(count, &counts_));
    out_.Expect({&count, 1});
    const KeySubset all = KeySubset::All(count);
    out_.Fill(own, {&all, 1});
    in_.Expect(counts_);
    return ranks_.AllGather(out_.data(), in_.data(), in_.sizes());
  }

  SparseTable& table_;
  Collective& ranks_;
  PackedPushes out_;
  PackedPushes in_;
  std::vector<size_t> counts_;
  SparsePush merged_;
};

// Every rank holds all rows. Each key's gradients are reduced at the key's owner, and the owners'
// results are all-gathered. All ranks then apply the same values in the same order.
class ReplicatedTable final : public Strategy {
 public:
  using Strategy::Strategy;

  Status Pull(std::span<TableStep* const> parts) override {
    for (TableStep* part : parts) PSCTL_TRY(table_.Pull(part->keys(), part->rows.data()));
    return {};
  }

  Status Push(const PushView& own, const psctl_step& step, bool add_counts) override {
    if (ranks_.size() == 1) return table_.Push(own, step, add_counts);
    PSCTL_TRY(SendToOwners(own));
    merged_.Merge(table_.layout(), in_.Open());
    PSCTL_TRY(AllGather(merged_.view()));
    for (const PushView& push : in_.Open()) PSCTL_TRY(table_.Push(push, step, add_counts));
    return {};
  }

 private:
  Status SendToOwners(const PushView& own) {
    RouteKeys(ranks_.size(), own.keys, &routing_);
    by_owner_.clear();
    sent_.clear();
    for (size_t rank = 0; rank < ranks_.size(); ++rank) {
      by_owner_.push_back(KeySubset::OfOwner({rank, ranks_.size()}, own.keys.size(), routing_));
      sent_.push_back(by_owner_.back().count);
    }
    out_.Expect(sent_);
    out_.Fill(own, by_owner_);
    PSCTL_TRY(ranks_.ExchangeCounts(sent_, &counts_));
    in_.Expect(counts_);
    return ranks_.AllToAll(out_.data(), out_.sizes(), in_.data(), in_.sizes());
  }

  std::vector<uint32_t> routing_;
  std::vector<KeySubset> by_owner_;
  std::vector<size_t> sent_;
};

// Each rank holds the rows of its own shards. For a pull, it looks up its own keys among those of
// all ranks, and writes zeros for the rest. So the sum over ranks has every row exactly once.
class SplitTable final : public Strategy {
 public:
  using Strategy::Strategy;

  Status Pull(std::span<TableStep* const> parts) override {
    keys_.clear();
    for (const TableStep* part : parts) {
      AppendAll(part->keys(), &keys_);
    }
    PSCTL_TRY(ranks_.GatherCounts(keys_.size(), &counts_));
    all_keys_.resize(Total(counts_));
    PSCTL_TRY(ranks_.AllGather(keys_.data(), all_keys_.data(), SizesOf(sizeof(uint64_t))));
    PSCTL_TRY(LookUpOwnRows());

    const size_t width = table_.layout().pull_width();
    rows_.resize(counts_[ranks_.rank()] * width);
    PSCTL_TRY(ranks_.ReduceScatter(all_rows_.data(), SizesOf(width * sizeof(float)), rows_.data()));
    const float* rows = rows_.data();
    for (TableStep* part : parts) {
      std::copy_n(std::exchange(rows, rows + part->rows.size()), part->rows.size(),
                  part->rows.data());
    }
    return {};
  }

  Status Push(const PushView& own, const psctl_step& step, bool add_counts) override {
    PSCTL_TRY(AllGather(own));
    merged_.Merge(table_.layout(), in_.Open(), {ranks_.rank(), ranks_.size()});
    return table_.Push(merged_.view(), step, add_counts);
  }

 private:
  std::span<const size_t> SizesOf(size_t bytes_per_key) {
    sizes_.clear();
    for (const size_t count : counts_) sizes_.push_back(count * bytes_per_key);
    return sizes_;
  }

  Status LookUpOwnRows() {
    const Partition own = {ranks_.rank(), ranks_.size()};
    keys_.resize(all_keys_.size());
    places_.resize(all_keys_.size());
    size_t count = 0;
    // Branch-free, because ownership is unpredictable.
    for (size_t i = 0; i < all_keys_.size(); ++i) {
      keys_[count] = all_keys_[i];
      places_[count] = i;
      count += own.OwnsShard(ShardOf(all_keys_[i])) ? 1 : 0;
    }
    keys_.resize(count);
    const size_t width = table_.layout().pull_width();
    rows_.resize(keys_.size() * width);
    PSCTL_TRY(table_.Pull(keys_, rows_.data()));
    all_rows_.assign(all_keys_.size() * width, 0);
    for (size_t i = 0; i < count; ++i) {
      std::copy_n(&rows_[i * width], width, &all_rows_[places_[i] * width]);
    }
    return {};
  }

  std::vector<uint64_t> keys_;
  std::vector<uint64_t> all_keys_;
  std::vector<size_t> places_;
  std::vector<size_t> sizes_;
  std::vector<float> rows_;
  std::vector<float> all_rows_;
};

}  // namespace

std::unique_ptr<PlacedTable> PlacedTable::New(TableSpec::Placement placement, SparseTable& table,
                                              Collective& ranks) {
  if (placement == TableSpec::Placement::kSplit && ranks.size() > 1) {
    return std::make_unique<SplitTable>(table, ranks);
  }
  return std::make_unique<ReplicatedTable>(table, ranks);
}

}  // namespace psctl
