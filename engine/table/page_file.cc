#include "engine/table/page_file.h"

#include <bit>

#include "engine/base/bytes.h"
#include "engine/base/hash.h"

namespace psctl {
namespace {

constexpr std::string_view kPlace = "the cache_directory of a table on disk";

size_t SizeClass(size_t pages) { return std::countr_zero(std::bit_ceil(pages)); }

// The page's number counts too, so that a page from the wrong place is noticed.
uint64_t PageChecksum(const char* page, size_t bytes, uint64_t number) {
  return Hash(std::string_view(page, bytes).substr(PageFile::kChecksumBytes), 0) ^ Mix(number);
}

}  // namespace

Result<uint64_t> PageFile::Allocate(size_t pages) {
  const MutexLock lock(mutex_);
  if (file_ == nullptr) {
    PSCTL_TRY(MakeDirectories(files_, directory_).At(kPlace));
    PSCTL_ASSIGN(file_, files_.OpenScratch(directory_));
  }
  std::vector<uint64_t>& free = free_.at(SizeClass(pages));
  if (free.empty()) return std::exchange(end_, end_ + std::bit_ceil(pages));
  const uint64_t first = free.back();
  free.pop_back();
  return first;
}

void PageFile::Free(Extent extent) {
  const MutexLock lock(mutex_);
  free_.at(SizeClass(extent.pages)).push_back(extent.first);
}

Result<PageFile::Extent> PageFile::Write(char* pages, size_t count) {
  PSCTL_ASSIGN(const uint64_t first, Allocate(count));
  for (size_t i = 0; i < count; ++i) {
    const uint64_t checksum = PageChecksum(pages + i * page_bytes_, page_bytes_, first + i);
    std::memcpy(pages + i * page_bytes_, &checksum, sizeof checksum);
  }
  PSCTL_TRY(file_->Write(first * page_bytes_, {pages, count * page_bytes_}).At(kPlace));
  return Extent{first, count};
}

bool PageFile::IsIntact(Extent extent, const char* pages) const {
  for (size_t i = 0; i < extent.pages; ++i, pages += page_bytes_) {
    if (Load<uint64_t>(pages) != PageChecksum(pages, page_bytes_, extent.first + i)) return false;
  }
  return true;
}

Status PageFile::Read(Extent extent, char* to) {
  PSCTL_TRY(file_->Read(extent.first * page_bytes_, to, extent.pages * page_bytes_));
  if (IsIntact(extent, to)) return {};
  return IoError("{}: the disk has returned other rows than were written to it", directory_);
}

bool PageFile::ReadIfCached(Extent extent, char* to) {
  return file_->ReadIfCached(extent.first * page_bytes_, to, extent.pages * page_bytes_) &&
         IsIntact(extent, to);
}

void PageFile::WillRead(Extent extent) {
  file_->WillRead(extent.first * page_bytes_, extent.pages * page_bytes_);
}

}  // namespace psctl
