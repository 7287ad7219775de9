#include "engine/table/sorted_run.h"

#include <algorithm>
#include <bit>

#include "engine/base/hash.h"

namespace psctl {
namespace {

// A page has this header, then its packed rows, then zeros.
struct PageHeader {
  uint64_t checksum;
  uint64_t rows;

  Row* first_row() { return reinterpret_cast<Row*>(this + 1); }
};

Row* RowAfter(const PackedLayout& layout, Row* row) {
  return reinterpret_cast<Row*>(reinterpret_cast<char*>(row) + layout.BytesOf(*row));
}

}  // namespace

size_t SortedRun::PageBytes(const PackedLayout& layout) {
  // A disk reads no less than 4 KiB. With room for eight rows, at most an eighth is left empty.
  return RoundUp(sizeof(PageHeader) + 8 * layout.long_bytes, 4096);
}

Row* SortedRun::FindInPage(const PackedLayout& layout, char* page, uint64_t key) {
  auto* header = reinterpret_cast<PageHeader*>(page);
  Row* row = header->first_row();
  for (size_t left = header->rows; left > 0; --left, row = RowAfter(layout, row)) {
    if (row->key >= key) return row->key == key ? row : nullptr;
  }
  return nullptr;
}

SortedRun::~SortedRun() {
  for (const PageFile::Extent extent : extents_) file_.Free(extent);
}

// All of a key's bits are in one word, so a lookup has one cache miss.
uint64_t SortedRun::FilterBits(uint64_t hash) {
  constexpr int kProbes = 5;
  uint64_t bits = 0;
  hash *= 0x9e3779b97f4a7c15;
  for (int i = 0; i < kProbes; ++i, hash <<= 6) bits |= uint64_t{1} << (hash >> 58);
  return bits;
}

void SortedRun::PrefetchFilter(uint64_t hash) const {
  if (!filter_.empty()) __builtin_prefetch(&filter_[FilterWord(hash)]);
}

std::optional<uint64_t> SortedRun::PageOf(uint64_t key, uint64_t hash) const {
  if (!filter_.empty() && (FilterBits(hash) & ~filter_[FilterWord(hash)]) != 0) return std::nullopt;
  const size_t after = std::ranges::upper_bound(first_keys_, key) - first_keys_.begin();
  if (after == 0) return std::nullopt;
  const size_t page = after - 1;
  return extents_[page / PageFile::kExtentPages].first + page % PageFile::kExtentPages;
}

SortedRun::Builder::Builder(PageFile& file, const PackedLayout& layout)
    : layout_(layout), page_bytes_(file.page_bytes()), run_(std::make_shared<SortedRun>(file)) {}

Status SortedRun::Builder::Add(const Row& row) {
  const size_t bytes = layout_.BytesOf(row);
  const size_t page_words = page_bytes_ / sizeof(uint64_t);
  if (pages_ == 0 || used_ + bytes > page_bytes_) {
    if (pages_ == PageFile::kExtentPages) PSCTL_TRY(Flush());
    buffer_.resize(++pages_ * page_words);
    used_ = sizeof(PageHeader);
    run_->first_keys_.push_back(row.key);
  }
  char* page = reinterpret_cast<char*>(&buffer_[(pages_ - 1) * page_words]);
  std::memcpy(page + used_, &row, bytes);
  used_ += bytes;
  ++reinterpret_cast<PageHeader*>(page)->rows;
  run_->flags_ |= row.flags;
  hashes_.push_back(Mix(row.key));
  return {};
}

Status SortedRun::Builder::Flush() {
  PSCTL_ASSIGN(const PageFile::Extent extent,
               run_->file_.Write(reinterpret_cast<char*>(buffer_.data()), pages_));
  run_->extents_.push_back(extent);
  pages_ = 0;
  buffer_.clear();
  return {};
}

Result<std::shared_ptr<const SortedRun>> SortedRun::Builder::Finish(double filter_bits) {
  constexpr double kFewestUsefulBits = 3;
  if (pages_ > 0) PSCTL_TRY(Flush());
  SortedRun& run = *run_;
  run.rows_ = hashes_.size();
  run.first_keys_.shrink_to_fit();
  if (filter_bits >= kFewestUsefulBits) {
    run.filter_.resize(static_cast<size_t>(filter_bits * static_cast<double>(run.rows_)) / 64 + 1);
    for (const uint64_t hash : hashes_) run.filter_[run.FilterWord(hash)] |= FilterBits(hash);
  }
  return std::shared_ptr<const SortedRun>(std::move(run_));
}

Status SortedRun::Cursor::Next() {
  if (rows_left_ > 0) {
    --rows_left_;
    row_ = RowAfter(layout_, row_);
    return {};
  }
  row_ = nullptr;
  if (next_page_ == run_->first_keys_.size()) return {};
  PageFile& file = run_->file_;
  const size_t page_words = file.page_bytes() / sizeof(uint64_t);
  const size_t page = next_page_ % PageFile::kExtentPages;
  if (page == 0) {
    constexpr size_t kExtentsAhead = 8;
    const std::span extents =
        std::span(run_->extents_).subspan(next_page_ / PageFile::kExtentPages);
    for (size_t i = next_page_ == 0 ? 1 : kExtentsAhead; i <= kExtentsAhead && i < extents.size();
         ++i) {
      file.WillRead(extents[i]);
    }
    AtLeast(extents[0].pages * page_words, &buffer_);
    PSCTL_TRY(file.Read(extents[0], reinterpret_cast<char*>(buffer_.data())));
  }
  ++next_page_;
  auto* header = reinterpret_cast<PageHeader*>(&buffer_[page * page_words]);
  rows_left_ = header->rows - 1;
  row_ = header->first_row();
  return {};
}

}  // namespace psctl
