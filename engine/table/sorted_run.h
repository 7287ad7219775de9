#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/table/page_file.h"
#include "engine/table/row_list.h"

namespace psctl {

// Packed rows of one shard on disk, sorted by key. Memory holds only a Bloom filter, and the first
// key of each block of pages. So finding a row reads one block, and an absent key seldom reads any.
// Immutable.
class SortedRun {
 public:
  class Builder;
  class Cursor;

  // The smallest page that suits these rows.
  static size_t PageBytes(const PackedLayout& layout);

  // Returns the row of `key` in pages that have been read, or null.
  static Row* FindInPages(const PackedLayout& layout, std::span<char> pages, uint64_t key);

  explicit SortedRun(PageFile& file) : file_(file) {}
  SortedRun(const SortedRun&) = delete;
  SortedRun& operator=(const SortedRun&) = delete;
  ~SortedRun();

  size_t rows() const { return rows_; }
  uint16_t flags() const { return flags_; }  // Those that any row has.

  // The steps of a lookup, apart so that the cache misses of many keys can overlap. `hash` is
  // Mix(key). BlockOf returns the only pages that may have the key.
  void PrefetchFilter(uint64_t hash) const {
    if (!filter_.empty()) __builtin_prefetch(&filter_[FilterWord(hash)]);
  }
  bool MayHave(uint64_t hash) const {
    return filter_.empty() || (FilterBits(hash) & ~filter_[FilterWord(hash)]) == 0;
  }
  void PrefetchIndex(uint64_t key) const { __builtin_prefetch(&first_keys_[GuessBlock(key)]); }
  PageFile::Extent BlockOf(uint64_t key) const;

 private:
  size_t FilterWord(uint64_t hash) const {
    return ((hash >> 22) & UINT32_MAX) * filter_.size() >> 32;
  }
  static uint64_t FilterBits(uint64_t hash);
  // It is close if the keys are hashes.
  size_t GuessBlock(uint64_t key) const { return (key >> 32) * first_keys_.size() >> 32; }

  std::vector<uint64_t> filter_;           // If it is empty, any key may be here.
  std::vector<uint64_t> first_keys_;       // By block.
  std::vector<PageFile::Extent> extents_;  // All but the last are full.
  PageFile& file_;
  size_t pages_ = 0;        // Those with rows.
  size_t block_pages_ = 1;  // A power of two, so that a block is within one extent.
  size_t rows_ = 0;
  uint16_t flags_ = 0;
};

// Writes a run. `file` must outlive the run.
class SortedRun::Builder {
 public:
  Builder(PageFile& file, const PackedLayout& layout);

  // Adds a packed row. REQUIRES: keys come in ascending order.
  Status Add(const Row& row);

  // The filter and the index together get about that many bits of memory for each key.
  Result<std::shared_ptr<const SortedRun>> Finish(double bits);

 private:
  Status Flush();

  const PackedLayout layout_;
  const size_t page_bytes_;
  std::shared_ptr<SortedRun> run_;
  std::vector<uint64_t> hashes_;
  std::vector<uint64_t> buffer_;  // The pages of the extent that is being filled.
  size_t pages_ = 0;
  size_t used_ = 0;  // The bytes of the last of those pages.
};

// Reads a run in order. The run must outlive the cursor.
class SortedRun::Cursor {
 public:
  Cursor(const SortedRun& run, const PackedLayout& layout) : run_(&run), layout_(layout) {}

  // Moves to the first row, and then to each next one.
  Status Next();

  // Null at the end. The row is a copy, and is valid until Next.
  Row* row() const { return row_; }

 private:
  const SortedRun* run_;
  PackedLayout layout_;
  std::vector<uint64_t> buffer_;
  size_t next_page_ = 0;
  size_t rows_left_ = 0;  // In this page, after row_.
  Row* row_ = nullptr;
};

}  // namespace psctl
