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
  // Small pages are quick to copy and to verify. With room for eight rows, at most an eighth is
  // left empty.
  return RoundUp(sizeof(PageHeader) + 8 * layout.long_bytes, 1024);
}

Row* SortedRun::FindInPages(const PackedLayout& layout, std::span<char> pages, uint64_t key) {
  for (size_t first = 0; first < pages.size(); first += PageBytes(layout)) {
    auto* header = reinterpret_cast<PageHeader*>(&pages[first]);
    Row* row = header->first_row();
    for (size_t left = header->rows; left > 0; --left, row = RowAfter(layout, row)) {
      if (row->key >= key) return row->key == key ? row : nullptr;
    }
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

PageFile::Extent SortedRun::BlockOf(uint64_t key) const {
  constexpr size_t kNear = 4;
  const size_t guess = GuessBlock(key);
  size_t low = guess - std::min(guess, kNear);
  size_t high = std::min(guess + kNear, first_keys_.size());
  if (key < first_keys_[low]) low = 0;
  if (key >= first_keys_[high - 1]) high = first_keys_.size();
  const uint64_t* keys = first_keys_.data();
  const size_t page =
      (std::upper_bound(keys + low + 1, keys + high, key) - keys - 1) * block_pages_;
  return {extents_[page / PageFile::kExtentPages].first + page % PageFile::kExtentPages,
          std::min(block_pages_, pages_ - page)};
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
  const size_t written = RoundUp(pages_, PageFile::kAlignedPages);
  buffer_.resize(written * page_bytes_ / sizeof(uint64_t));
  PSCTL_ASSIGN(const PageFile::Extent extent,
               run_->file_.Write(reinterpret_cast<char*>(buffer_.data()), written));
  run_->pages_ += pages_;
  run_->extents_.push_back(extent);
  pages_ = 0;
  buffer_.clear();
  return {};
}

Result<std::shared_ptr<const SortedRun>> SortedRun::Builder::Finish(double bits) {
  constexpr double kFewestFilterBits = 3;
  constexpr double kMostFilterBits = 14;  // These let about one absent key in 150 through.
  if (pages_ > 0) PSCTL_TRY(Flush());
  SortedRun& run = *run_;
  run.rows_ = hashes_.size();
  const auto rows = static_cast<double>(run.rows_);

  // The index gets up to a third of the memory. A larger block only takes longer to read.
  std::vector<uint64_t>& index = run.first_keys_;
  const auto index_bits = [&] {
    return 64 * static_cast<double>(run.pages_) / static_cast<double>(run.block_pages_);
  };
  while (run.block_pages_ < PageFile::kExtentPages && 3 * index_bits() > bits * rows) {
    run.block_pages_ *= 2;
  }
  size_t blocks = 0;
  for (size_t page = 0; page < run.pages_; page += run.block_pages_) index[blocks++] = index[page];
  index.resize(blocks);
  index.shrink_to_fit();

  const double filter_bits = std::min(kMostFilterBits * rows, bits * rows - index_bits());
  if (filter_bits >= kFewestFilterBits * rows) {
    run.filter_.resize(static_cast<size_t>(filter_bits) / 64 + 1);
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
  if (next_page_ == run_->pages_) return {};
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
