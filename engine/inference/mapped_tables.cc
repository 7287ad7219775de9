#include "engine/inference/mapped_tables.h"

#include "engine/base/text.h"

namespace psctl {
namespace {

// A process that runs out of mappings cannot start a thread or allocate memory, so some are left.
uint64_t ReadMaxMappings(FileSystem& files) {
  constexpr uint64_t kUsualLimit = 65530;
  auto text = ReadFile(files, "/proc/sys/vm/max_map_count", 64);
  const auto limit = text.ok() ? ParseUnsigned(Split(*text, '\n')[0]) : std::nullopt;
  return limit.value_or(kUsualLimit) / 4 * 3;
}

}  // namespace

Result<std::unique_ptr<MappedTables>> MappedTables::Open(FileSystem& files,
                                                         const StoredModel& whole) {
  std::unique_ptr<MappedTables> tables(new MappedTables);
  tables->max_mappings_ = ReadMaxMappings(files);
  for (size_t i = 0; i < whole.job.tables.size(); ++i) {
    PSCTL_ASSIGN(auto base, MappedRows::Open(files, whole, i));
    tables->mappings_ += base->file_count();
    tables->tables_.push_back(std::make_unique<MappedTable>(whole.Codec(i), std::move(base)));
  }
  return tables;
}

Status MappedTables::AddDelta(FileSystem& files, const StoredModel& delta) {
  PSCTL_TRY(damage());
  if (deltas_ == ChangeIndex::kMaxDeltas) {
    return Failed("{}: a mapped base may have at most {} deltas", delta.directory, deltas_);
  }
  if (mappings_ + delta.CountFiles() > max_mappings_) {
    return Failed("{}: too many files are mapped since the base; raise vm.max_map_count",
                  delta.directory);
  }
  std::vector<std::unique_ptr<MappedRows>> rows(tables_.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    PSCTL_ASSIGN(rows[i], MappedRows::Open(files, delta, i));
    PSCTL_TRY(rows[i]->VerifyAll());
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    mappings_ += rows[i]->file_count();
    PSCTL_TRY(NoteDamage(tables_[i]->AddDelta(std::move(rows[i]))));
  }
  ++deltas_;
  return {};
}

Result<size_t> MappedTables::Pull(size_t table, std::span<const uint64_t> keys,
                                  const MappedTable::Sources& sources, float* out) const {
  auto found = tables_[table]->Pull(keys, sources, out);
  PSCTL_TRY(NoteDamage(found.status()));
  return found;
}

Status MappedTables::VerifyBase() {
  for (const auto& table : tables_) PSCTL_TRY(NoteDamage(table->VerifyBase()));
  return {};
}

bool MappedTables::CheckMore() {
  if (!damage().ok()) return false;
  bool worked = false;
  for (const auto& table : tables_) {
    auto more = table->CheckMore();
    if (!NoteDamage(more.status()).ok()) return false;
    worked |= *more;
  }
  return worked;
}

void MappedTables::NoticeChangedFiles(FileSystem& files) const {
  for (const auto& table : tables_) table->NoticeChangedFiles(files);
}

Status MappedTables::damage() const {
  const MutexLock lock(mutex_);
  return damage_;
}

Status MappedTables::NoteDamage(Status status) const {
  if (status.ok()) return status;
  const MutexLock lock(mutex_);
  if (damage_.ok()) damage_ = status;
  return status;
}

}  // namespace psctl
