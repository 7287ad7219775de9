#include "engine/inference/mapped_rows.h"

#include <algorithm>
#include <numeric>

#include "engine/base/mapped_reads.h"
#include "engine/base/path.h"
#include "engine/table/sharding.h"

namespace psctl {
namespace {

constexpr size_t kKeyBytes = sizeof(uint64_t);
constexpr size_t kKeysPerBucket = 16;
constexpr size_t kLargeRecordBytes = 16 << 10;

}  // namespace

struct MappedRows::Header {
  size_t group;
  size_t file;
  RecordReader::Place place;
  uint64_t first_key;
};

// This only has to rise with the key, so rounding does no harm.
size_t MappedRows::Record::BucketOf(uint64_t key) const {
  // Halving makes the conversion a signed one, which needs no branch.
  const auto half = static_cast<float>(static_cast<int64_t>((key - first_key_) / 2));
  return std::min<size_t>(static_cast<int64_t>(2 * half * buckets_per_key_),
                          count_ / kKeysPerBucket - 1);
}

// Fills in the range of the keys and the zeroed buckets. Returns false if the keys are out of
// order, or do not begin with the key that a record other than its shard's first was opened with.
bool MappedRows::Record::Index(bool is_first) {
  if (is_first) first_key_ = Key(0);
  last_key_ = Key(count_ - 1);
  bool in_order = Key(0) == first_key_;
  for (size_t i = 1; i < count_; ++i) in_order &= Key(i - 1) < Key(i);
  if (!in_order || buckets_ == nullptr) return in_order;

  const size_t buckets = count_ / kKeysPerBucket;
  buckets_per_key_ = static_cast<float>(buckets) / static_cast<float>(last_key_ - first_key_);
  for (uint32_t i = 0; i < count_; ++i) buckets_[BucketOf(Key(i)) + 1] = i + 1;
  for (size_t i = 1; i <= buckets; ++i) buckets_[i] = std::max(buckets_[i], buckets_[i - 1]);
  return true;
}

std::string_view MappedRows::Record::Candidates(uint64_t key) const {
  if (buckets_ == nullptr) return {payload_, count_ * kKeyBytes};
  const uint32_t* bucket = &buckets_[BucketOf(key)];
  return {payload_ + bucket[0] * kKeyBytes, (bucket[1] - bucket[0]) * kKeyBytes};
}

const float* MappedRows::Record::Search(uint64_t key, std::string_view candidates,
                                        size_t row_bytes) const {
  if (candidates.empty()) return nullptr;
  size_t at = (candidates.data() - payload_) / kKeyBytes;
  for (size_t left = candidates.size() / kKeyBytes; left > 1; left -= left / 2) {
    at += Key(at + left / 2) <= key ? left / 2 : 0;
  }
  if (Key(at) != key) return nullptr;
  return reinterpret_cast<const float*>(payload_ + count_ * kKeyBytes + at * row_bytes);
}

Result<std::unique_ptr<MappedRows>> MappedRows::Open(FileSystem& files, const StoredModel& model,
                                                     size_t table) {
  std::unique_ptr<MappedRows> rows(
      new MappedRows(model.Codec(table).stored_width() * sizeof(float)));
  const auto& parts = model.manifest.tables(static_cast<int>(table)).parts();
  std::vector<Header> headers;
  for (int part = 0; part < parts.size(); ++part) {
    PSCTL_ASSIGN(RecordReader reader,
                 model.TakeFile(files, model.TablePath(table, part), kModelTableFile, parts[part]));
    PSCTL_TRY(rows->AddFile(reader, part, parts.size(), &headers));
  }
  std::ranges::stable_sort(headers, {}, &Header::group);

  rows->records_ = std::vector<Record>(headers.size());
  rows->group_starts_.resize(2 * kShards + 1);
  for (size_t i = 0; i < headers.size(); ++i) {
    const Header& header = headers[i];
    Record& record = rows->records_[i];
    record.payload_ = rows->files_[header.file].mapping->bytes().data() + header.place.offset;
    record.checksum_ = header.place.checksum;
    record.first_key_ = header.first_key;
    record.file_ = header.file;
    record.shard_ = header.group / 2;
    record.is_deletions_ = header.group % 2 == 1;
    record.count_ =
        header.place.bytes / (kKeyBytes + (record.is_deletions_ ? 0 : rows->row_bytes_));
    if (!record.is_deletions_) rows->size_ += record.count_;
    ++rows->group_starts_[header.group + 1];
  }
  std::partial_sum(rows->group_starts_.begin(), rows->group_starts_.end(),
                   rows->group_starts_.begin());
  return rows;
}

// Reaching the end of the file checks the headers against the manifest.
Status MappedRows::AddFile(RecordReader& reader, size_t part, size_t parts,
                           std::vector<Header>* headers) {
  PSCTL_ASSIGN(const FileInfo info, reader.file().Stat());
  // An object is downloaded here, so that the headers are then read from the copy.
  PSCTL_ASSIGN(auto mapping, reader.file().Map());
  const size_t headers_before = headers->size();
  std::vector<bool> has_rows(kShards);
  while (!reader.done()) {
    const size_t shard = reader.tag() % kShards;
    const bool deletions = reader.tag() >= kDeletionsTag;
    Header header = {2 * shard + (deletions ? 1 : 0), files_.size(), reader.place(), 0};
    if (header.place.bytes % (kKeyBytes + (deletions ? 0 : row_bytes_)) != 0) {
      return reader.Damaged("a block has the wrong size");
    }
    if (reader.tag() >= kDeletionsTag + kShards || Partition::OwnerOfShard(shard, parts) != part) {
      return reader.Damaged("a block is in the wrong place");
    }
    if (header.place.bytes > 0) {
      // A lookup chooses among a shard's records by the first keys of all but the first.
      if (!deletions && has_rows[shard]) {
        char* key = reinterpret_cast<char*>(&header.first_key);
        PSCTL_TRY(reader.file().ReadAt(header.place.offset, key, kKeyBytes).status());
      }
      if (!deletions) has_rows[shard] = true;
      headers->push_back(header);
    }
    PSCTL_TRY(reader.Skip());
  }
  if (headers->size() == headers_before) return {};
  if (mapping->bytes().size() != info.bytes) return reader.Damaged("it is being changed");
  files_.push_back({reader.path(), std::move(mapping), info});
  return {};
}

size_t MappedRows::PayloadBytes(const Record& record) const {
  return record.count_ * (kKeyBytes + (record.is_deletions_ ? 0 : row_bytes_));
}

size_t MappedRows::OffsetOf(const Record& record, const char* byte) const {
  return byte - files_[record.file_].mapping->bytes().data();
}

Status MappedRows::Verify(size_t record) {
  Record& found = records_[record];
  if (found.state_ == Record::State::kSound) return {};
  const MutexLock lock(record_mutexes_[record % record_mutexes_.size()]);
  if (found.state_ == Record::State::kSound) return {};
  PSCTL_TRY(Check(found));
  found.state_ = Record::State::kSound;
  return {};
}

Status MappedRows::VerifyAll() {
  for (size_t i = 0; i < records_.size(); ++i) PSCTL_TRY(Verify(i));
  Release();
  return {};
}

Status MappedRows::Check(Record& record) {
  const File& file = files_[record.file_];
  const std::string_view payload(record.payload_, PayloadBytes(record));
  const size_t offset = OffsetOf(record, record.payload_);
  const uint32_t tag = record.shard_ + (record.is_deletions_ ? kDeletionsTag : 0);
  const bool is_first = &record == &records_[group_starts_[2 * record.shard_]];
  // Other threads may be using the index of a record that was sound before.
  const bool needs_index = record.state_ == Record::State::kUnread && !record.is_deletions_;
  if (const size_t buckets = record.count_ / kKeysPerBucket; needs_index && buckets > 1) {
    record.buckets_ = std::make_unique<uint32_t[]>(buckets + 1);
  }

  const char* fault = nullptr;
  const auto check = [&] {
    if (Hash(payload, tag) != record.checksum_) {
      fault = "wrong checksum for";
    } else if (needs_index && !record.Index(is_first)) {
      fault = "the keys are out of order in";
    }
  };
  // A small record is not worth two system calls. Without the second, verifying a model would make
  // all of it count as this process's memory.
  const bool is_large = payload.size() >= kLargeRecordBytes;
  if (is_large) file.mapping->WillRead(offset, payload.size());
  if (!TryMappedReads(check)) return Unreadable(record);
  if (is_large) file.mapping->Release(offset, payload.size());
  if (fault == nullptr) return {};
  return Corruption("{}: damaged: {} the record at byte {}", file.path, fault,
                    offset - kRecordHeaderBytes);
}

Status MappedRows::FindRecord(uint64_t key, size_t shard, const Record** record) {
  *record = nullptr;
  size_t at = group_starts_[2 * shard];
  const size_t end = group_starts_[2 * shard + 1];
  if (at == end) return {};
  for (size_t left = end - at; left > 1; left -= left / 2) {
    at += records_[at + left / 2].first_key_ <= key ? left / 2 : 0;
  }
  const Record& found = records_[at];
  if (found.state_ != Record::State::kSound) PSCTL_TRY(Verify(at));
  if (key > found.last_key_) {
    // The key is absent only if the next record's first key can be trusted.
    return at + 1 < end ? Verify(at + 1) : Status();
  }
  if (key >= found.first_key_) *record = &found;
  return {};
}

Status MappedRows::ReadKeys(size_t shard, std::vector<uint64_t>* keys,
                            std::vector<uint64_t>* deleted) {
  keys->clear();
  deleted->clear();
  for (size_t at = group_starts_[2 * shard]; at < group_starts_[2 * shard + 2]; ++at) {
    PSCTL_TRY(Verify(at));
    const Record& record = records_[at];
    std::vector<uint64_t>& to = record.is_deletions_ ? *deleted : *keys;
    to.resize(to.size() + record.count_);
    const auto copy = [&] {
      std::memcpy(&to[to.size() - record.count_], record.payload_, record.count_ * kKeyBytes);
    };
    if (!TryMappedReads(copy)) return Unreadable(record);
  }
  return {};
}

void MappedRows::WillRead(const Record& record, std::string_view bytes) const {
  files_[record.file_].mapping->WillRead(OffsetOf(record, bytes.data()), bytes.size());
}

void MappedRows::Release() const {
  for (const File& file : files_) file.mapping->Release(0, file.mapping->bytes().size());
}

Status MappedRows::Unreadable(const Record& record) const {
  return IoError("{}: cannot read this mapped file: it has been cut short, or its disk has lost it",
                 files_[record.file_].path);
}

bool MappedRows::NoticeChangedFiles(FileSystem& files) {
  const MutexLock lock(info_mutex_);
  bool changed = false;
  for (size_t file = 0; file < files_.size(); ++file) {
    if (IsUrl(files_[file].path)) continue;  // Nothing can change the private copy that is mapped.
    FileInfo& before = files_[file].info;
    auto now = files.Stat(files_[file].path);
    if (!now.ok() || !now->exists()) continue;
    if (now->bytes == before.bytes && now->modified == before.modified) continue;
    before = *now;
    changed = true;
    for (size_t i = 0; i < records_.size(); ++i) {
      const MutexLock record_lock(record_mutexes_[i % record_mutexes_.size()]);
      if (records_[i].file_ != file || records_[i].state_ != Record::State::kSound) continue;
      records_[i].state_ = Record::State::kFileChanged;
    }
  }
  return changed;
}

}  // namespace psctl
