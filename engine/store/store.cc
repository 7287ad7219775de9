#include "engine/store/store.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/checkpoint/net_file.h"
#include "engine/checkpoint/table_file.h"
#include "engine/migrate/warm_start.h"
#include "engine/saved_model/version_part.h"

namespace psctl {
namespace {

std::unique_ptr<WeightDecay> NewWeightDecay(const Job& job, size_t index, SparseTable& table) {
  const double strength = job.tables[index].weight_decay;
  if (strength == 0) return nullptr;
  std::optional<RowPenalty> penalty = RowPenalty::Of(table.accessor());
  PSCTL_CHECK(penalty.has_value());  // Reading the job has checked this.
  const auto slots = static_cast<size_t>(std::ranges::count(job.slots, index, &Slot::table));
  return std::make_unique<WeightDecay>(table, std::move(*penalty), strength, slots);
}

}  // namespace

Store::Store(const Job& job, const std::vector<NetShape>& shapes, Partition partition)
    : job_(job), shapes_(shapes), partition_(partition) {
  for (const TableSpec& table : job.tables) {
    tables_.push_back(std::make_unique<SparseTable>(table.accessor, table.max_bytes));
    decays_.push_back(NewWeightDecay(job, decays_.size(), *tables_.back()));
  }
  for (size_t phase = 0; phase < job.phases.size(); ++phase) {
    nets_.emplace_back(job.phases[phase].optimizer, shapes[phase].weight_count,
                       shapes[phase].NormDecays(), HeldOfNet(job, phase, partition));
  }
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

Status Store::EndDay(uint64_t step) {
  for (const auto& table : tables_) PSCTL_TRY(table->EndDay(Moment(step)));
  ++days_;
  return {};
}

Result<std::vector<proto::StoredFile>> Store::Save(FileSystem& files,
                                                   const std::string& directory) {
  std::vector<proto::StoredFile> parts;
  for (size_t i = 0; i < tables_.size(); ++i) {
    const std::string& name = job_.tables[i].name;
    auto part = SaveTable(files, JoinPath(directory, TableFileName(name, partition_.index)),
                          *tables_[i], partition_);
    PSCTL_TRY(part.status().At(fmt::format("cannot save table \"{}\"", name)));
    parts.push_back(*part);
  }
  for (size_t i = 0; i < nets_.size(); ++i) {
    const std::string& name = job_.phases[i].name;
    auto part = SaveNet(files, JoinPath(directory, NetFileName(name, partition_.index)), nets_[i],
                        partition_);
    PSCTL_TRY(part.status().At(fmt::format("cannot save the net of phase \"{}\"", name)));
    parts.push_back(*part);
  }
  return parts;
}

Result<std::vector<proto::StoredFile>> Store::WriteVersion(
    FileSystem& files, const std::string& directory, const std::optional<std::string>& parent) {
  std::optional<Chain> chain;
  if (parent) {
    PSCTL_ASSIGN(chain, Chain::Open(files, *parent));
    if (chain->newest().job.tables.size() != tables_.size()) {
      return Corruption("{}: this is another job's", *parent);
    }
  }
  std::vector<proto::StoredFile> parts(tables_.size());
  for (size_t i = 0; i < tables_.size(); ++i) {
    const std::string path =
        JoinPath(directory, TableFileName(job_.tables[i].name, partition_.index));
    std::optional<ChainReader> parent_rows;
    if (chain) parent_rows.emplace(files, *chain, i);
    PSCTL_ASSIGN(parts[i], WriteVersionPart(files, path, *tables_[i], partition_,
                                            parent_rows ? &*parent_rows : nullptr));
  }
  return parts;
}

Status Store::Load(FileSystem& files, const Checkpoint& checkpoint) {
  const std::string& directory = checkpoint.directory;
  const proto::Manifest& manifest = checkpoint.manifest;
  for (int i = 0; i < manifest.tables_size(); ++i) {
    PSCTL_TRY(LoadTable(files, directory, manifest.tables(i), HeldOfTable(i), tables_.at(i).get()));
  }
  for (int i = 0; i < manifest.nets_size(); ++i) {
    PSCTL_TRY(LoadNet(files, directory, manifest.nets(i), &nets_.at(i)));
  }
  loaded_steps_ = manifest.steps();
  days_ = manifest.days();
  earlier_steps_ = manifest.origin().steps();
  return {};
}

Status Store::Inherit(FileSystem& files, const std::string& directory, uint64_t earlier_steps) {
  PSCTL_ASSIGN(Checkpoint checkpoint, Checkpoint::Open(files, directory));
  PSCTL_ASSIGN(const WarmStart start, WarmStart::Of(files, std::move(checkpoint), job_, shapes_));
  for (size_t i = 0; i < tables_.size(); ++i) {
    PSCTL_TRY(start.LoadTable(files, i, HeldOfTable(i), tables_[i].get()));
  }
  days_ = start.days();
  earlier_steps_ = earlier_steps;
  return {};
}

}  // namespace psctl
