#pragma once

#include <array>
#include <atomic>

#include "engine/base/mutex.h"
#include "engine/saved_model/model_format.h"

namespace psctl {

// One table of one stored model or delta, mapped from its files. Opening it reads only the headers
// of the records. Each record's checksum is verified before its first use, so a damaged file gives
// a failure, and never a wrong row. Thread-safe.
class MappedRows {
 public:
  // Up to about 1 MB of one shard: ascending keys and then their rows, or else deleted keys.
  class Record {
   public:
    // The keys among which `key` must be, if the record has it: about 16, unless the keys are
    // spread very unevenly. REQUIRES: FindRecord gave this record for `key`.
    std::string_view Candidates(uint64_t key) const;

    [[gnu::always_inline]] void PrefetchCandidates(uint64_t key) const {
      if (buckets_ != nullptr) __builtin_prefetch(&buckets_[BucketOf(key)]);
    }

    // Returns the stored row of `key`, or null. REQUIRES: `candidates` are those of `key`, and the
    // caller is within TryMappedReads.
    const float* Search(uint64_t key, std::string_view candidates, size_t row_bytes) const;

   private:
    friend class MappedRows;

    enum class State : uint8_t { kUnread, kSound, kFileChanged };

    uint64_t Key(size_t i) const { return Load<uint64_t>(payload_ + i * sizeof(uint64_t)); }
    size_t BucketOf(uint64_t key) const;
    bool Index(bool is_first);

    const char* payload_ = nullptr;  // Aligned only to 4 bytes.
    uint64_t checksum_ = 0;
    uint64_t first_key_ = 0;
    uint64_t last_key_ = 0;
    // The range of the keys is cut into equal buckets. This holds the position of the first key of
    // each, and then count_. It is null if there is only one bucket.
    std::unique_ptr<uint32_t[]> buckets_;
    float buckets_per_key_ = 0;
    uint32_t count_ = 0;
    uint32_t file_ = 0;
    uint16_t shard_ = 0;
    bool is_deletions_ = false;
    std::atomic<State> state_ = State::kUnread;
  };

  // The result does not refer to `files` or `model`, and keeps no file open.
  static Result<std::unique_ptr<MappedRows>> Open(FileSystem& files, const StoredModel& model,
                                                  size_t table);

  uint64_t size() const { return size_; }
  size_t file_count() const { return files_.size(); }
  size_t record_count() const { return records_.size(); }

  // Verifies a record, unless that has been done.
  Status Verify(size_t record);
  Status VerifyAll();

  // Sets `*record` to the verified record that has the key's row if any has, or else to null.
  Status FindRecord(uint64_t key, size_t shard, const Record** record);

  // Verifies a shard, and copies the keys of its rows and its deleted keys.
  Status ReadKeys(size_t shard, std::vector<uint64_t>* keys, std::vector<uint64_t>* deleted);

  // Starts to fetch a part of a record from the disk.
  void WillRead(const Record& record, std::string_view bytes) const;

  // Calls MappedFile::Release for all of each file.
  void Release() const;

  // The failure of a TryMappedReads that was reading `record`.
  Status Unreadable(const Record& record) const;

  // Returns whether a file seems to have been written to since the last call. If so, its records
  // are verified again before their next use. A file that has been removed is still sound.
  bool NoticeChangedFiles(FileSystem& files);

 private:
  struct File {
    std::string path;
    std::unique_ptr<MappedFile> mapping;
    FileInfo info;
  };
  struct Header;

  explicit MappedRows(size_t row_bytes) : row_bytes_(row_bytes) {}

  Status AddFile(RecordReader& reader, size_t part, size_t parts, std::vector<Header>* headers);
  size_t PayloadBytes(const Record& record) const;
  size_t OffsetOf(const Record& record, const char* byte) const;
  Status Check(Record& record);

  const size_t row_bytes_;
  uint64_t size_ = 0;
  std::vector<File> files_;

  // Group 2 * S has the rows of shard S, and group 2 * S + 1 its deleted keys. The records are
  // ordered by group, and group G is records_[group_starts_[G], group_starts_[G + 1]).
  std::vector<Record> records_;
  std::vector<uint32_t> group_starts_;

  // A record's state changes only under the mutex of its number, modulo the size of this array.
  std::array<Mutex, 16> record_mutexes_;
  Mutex info_mutex_;  // Guards the `info` of each file.
};

}  // namespace psctl
