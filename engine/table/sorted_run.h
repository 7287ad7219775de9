#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/table/page_file.h"
#include "engine/table/row_list.h"

namespace psctl {

// Packed rows of one shard on disk, sorted by key. Memory holds only each page's first key and a
// Bloom filter, so finding a row reads one page, and an absent key seldom reads any. Immutable.
class SortedRun {
 public:
  class Builder;
  class Cursor;

  // The smallest page that suits these rows.
  static size_t PageBytes(const PackedLayout& layout);

  // Returns the row of `key` in a page that has been read, or null.
  static Row* FindInPage(const PackedLayout& layout, char* page, uint64_t key);

  explicit SortedRun(PageFile& file) : file_(file) {}
  SortedRun(const SortedRun&) = delete;
  SortedRun& operator=(const SortedRun&) = delete;
  ~SortedRun();

  size_t rows() const { return rows_; }
  uint16_t flags() const { return flags_; }  // Those that any row has.

  // The two steps of a lookup, apart so that the cache misses of many keys can overlap. `hash` is
  // Mix(key). PageOf returns the number of the only page that may have the key.
  void PrefetchFilter(uint64_t hash) const;
  std::optional<uint64_t> PageOf(uint64_t key, uint64_t hash) const;

 private:
  size_t FilterWord(uint64_t hash) const {
    return ((hash >> 22) & UINT32_MAX) * filter_.size() >> 32;
  }
  static uint64_t FilterBits(uint64_t hash);

  PageFile& file_;
  std::vector<PageFile::Extent> extents_;  // All but the last are full.
  std::vector<uint64_t> first_keys_;       // By page.
  std::vector<uint64_t> filter_;           // If it is empty, any key may be here.
  size_t rows_ = 0;
  uint16_t flags_ = 0;
};

// Writes a run. `file` must outlive the run.
class SortedRun::Builder {
 public:
  Builder(PageFile& file, const PackedLayout& layout);

  // Adds a packed row. REQUIRES: keys come in ascending order.
  Status Add(const Row& row);

  // The filter gets that many bits for each key. Twelve let about one absent key in 100 through.
  Result<std::shared_ptr<const SortedRun>> Finish(double filter_bits);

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
