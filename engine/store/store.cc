#include "engine/store/store.h"

#include <algorithm>

#include "engine/base/cpu.h"
#include "engine/base/path.h"
#include "engine/checkpoint/net_file.h"
#include "engine/checkpoint/table_file.h"
#include "engine/migrate/warm_start.h"

namespace psctl {
namespace {

std::unique_ptr<SparseTable> NewTable(FileSystem& files, const std::string& run,
                                      const TableSpec& table) {
  if (!table.cache_bytes) return std::make_unique<SparseTable>(table.accessor, table.max_bytes);
  return std::make_unique<SparseTable>(
      table.accessor,
      RowCache::Options{files, table.cache_directory.value_or(run), *table.cache_bytes});
}

std::unique_ptr<WeightDecay> NewWeightDecay(const Job& job, size_t index, SparseTable& table) {
  const double strength = job.tables[index].weight_decay;
  if (strength == 0) return nullptr;
  std::optional<RowPenalty> penalty = RowPenalty::Of(table.accessor());
  PSCTL_CHECK(penalty.has_value());  // Reading the job has checked this.
  const auto slots = static_cast<size_t>(std::ranges::count(job.slots, index, &Slot::table));
  return std::make_unique<WeightDecay>(table, std::move(*penalty), strength, slots);
}

}  // namespace

Store::Store(FileSystem& files, const std::string& run, const Job& job,
             const std::vector<NetShape>& shapes, Partition partition)
    : files_(files), job_(job), shapes_(shapes), partition_(partition) {
  for (const TableSpec& table : job.tables) {
    tables_.push_back(NewTable(files, run, table));
    decays_.push_back(NewWeightDecay(job, decays_.size(), *tables_.back()));
  }
  for (size_t phase = 0; phase < job.phases.size(); ++phase) {
    nets_.emplace_back(job.phases[phase].optimizer, shapes[phase].weight_count,
                       shapes[phase].NormDecays(), HeldOfNet(job, phase, partition));
  }
}

Store::~Store() {
  for (const auto& table : tables_) table->Close();
}

Partition Store::HeldOfNet(const Job& job, size_t phase, Partition partition) {
  const bool replicated =
      job.train.mode == TrainSpec::Mode::kCollective && !job.phases[phase].model.splits_layers;
  return replicated ? Partition() : partition;
}

std::string Store::Holder() const {
  return fmt::format("{} {}", job_.train.mode == TrainSpec::Mode::kCollective ? "rank" : "server",
                     partition_.index);
}

Partition Store::HeldOfTable(size_t index) const {
  return job_.tables.at(index).placement == TableSpec::Placement::kReplicated ? Partition()
                                                                              : partition_;
}

bool Store::Decays(const Job& job, size_t phase) {
  for (size_t i = 0; i < job.tables.size(); ++i) {
    if (job.tables[i].weight_decay > 0 && job.phases[phase].pushes[i] != Phase::Push::kNone) {
      return true;
    }
  }
  return false;
}

Status Store::Decay(size_t phase, const psctl_step& step, size_t examples) {
  for (size_t i = 0; i < decays_.size(); ++i) {
    if (decays_[i] == nullptr || job_.phases[phase].pushes[i] == Phase::Push::kNone) continue;
    PSCTL_TRY(decays_[i]->Apply(step, examples));
  }
  return {};
}

void Store::BeginEndDay(uint64_t step) {
  std::vector<TableSweep> sweeps;
  for (const auto& table : tables_) sweeps.push_back(table->BeginEndDay(Moment(step)));
  ++days_;
  day_end_ = std::jthread([sweeps = std::move(sweeps)]() mutable {
    FlushSubnormalsToZero();
    // The tables advance together, as in the sweeps that follow this one. Each keeps its failure.
    for (size_t shard = 0; shard < kShards; ++shard) {
      for (TableSweep& sweep : sweeps) static_cast<void>(sweep.Next());
    }
  });
}

StoreWriter::Source Store::WriterSource() {
  StoreWriter::Source source = {files_, job_, partition_, {}};
  for (const auto& table : tables_) source.tables.push_back(table.get());
  return source;
}

void Store::BeginSave(const std::string& directory, const SavePlan& plan) {
  AddWriter(directory, StoreWriter::Save(WriterSource(), nets_, directory, plan));
}

void Store::BeginVersion(const std::string& directory, bool base) {
  AddWriter(directory, StoreWriter::Publish(WriterSource(), directory, base));
}

// A result is kept after it has been asked for, because the asking goes on until every store is
// done. Several of an updater's clients may be saving at once.
void Store::AddWriter(const std::string& directory, std::unique_ptr<StoreWriter> writer) {
  constexpr size_t kKeptWriters = 16;
  if (writers_.size() == kKeptWriters) writers_.pop_back();
  writers_.emplace_front(BaseName(directory), std::move(writer));
}

StoreWriter* Store::FindWriter(const std::string& name) {
  for (const auto& [directory, writer] : writers_) {
    if (directory == name) return writer.get();
  }
  return nullptr;
}

Status Store::Load(const Checkpoint& checkpoint) {
  const std::string& directory = checkpoint.directory;
  const proto::Manifest& manifest = checkpoint.manifest;
  for (int i = 0; i < manifest.tables_size(); ++i) {
    PSCTL_TRY(
        LoadTable(files_, directory, manifest.tables(i), HeldOfTable(i), tables_.at(i).get()));
  }
  for (int i = 0; i < manifest.nets_size(); ++i) {
    PSCTL_TRY(LoadNet(files_, directory, manifest.nets(i), &nets_.at(i)));
  }
  loaded_steps_ = manifest.steps();
  days_ = manifest.days();
  earlier_steps_ = manifest.origin().steps();
  return {};
}

Status Store::Inherit(const std::string& directory, uint64_t earlier_steps) {
  PSCTL_ASSIGN(Checkpoint checkpoint, Checkpoint::Open(files_, directory));
  PSCTL_ASSIGN(const WarmStart start, WarmStart::Of(files_, std::move(checkpoint), job_, shapes_));
  for (size_t i = 0; i < tables_.size(); ++i) {
    PSCTL_TRY(start.LoadTable(files_, i, HeldOfTable(i), tables_[i].get()));
  }
  days_ = start.days();
  earlier_steps_ = earlier_steps;
  return {};
}

}  // namespace psctl
