#include "engine/train/checkpoint_writer.h"

#include "engine/checkpoint/table_file.h"
#include "engine/checkpoint/table_growth.h"

namespace psctl {

void CheckpointWriter::SetParent(Checkpoint parent) {
  parent.manifest.mutable_position()->Clear();
  std::vector<ListedFile> tables = parent.ListFiles();
  std::erase_if(tables, [](const ListedFile& file) { return file.type.magic != kTableFile.magic; });
  scrubber_.Watch(std::move(tables));
  if (!parent.manifest.has_cut()) last_pass_ = parent.manifest.passes();
  parent_ = std::move(parent);
}

void CheckpointWriter::NoteDamage(const std::string& damage) {
  is_damaged_ = true;
  environment_.logger.Warning(
      damage +
      "; the checkpoints that share this file cannot be loaded, so all rows are saved again");
}

bool CheckpointWriter::FindDamage(int64_t bytes) {
  if (is_damaged_) return true;
  if (const Status damage = scrubber_.Check(bytes); !damage.ok()) NoteDamage(damage.message());
  return is_damaged_;
}

Result<SavePlan> CheckpointWriter::Plan(const proto::Manifest& manifest, bool all_changed) {
  if (!parent_ || is_damaged_ || has_hard_links_ == false) return SavePlan();
  const size_t stores = job_.train.mode == TrainSpec::Mode::kCollective
                            ? job_.cluster.trainers
                            : job_.cluster.CountServers();
  SavePlan plan = PlanSave(*parent_, manifest, stores, environment_.stop);
  if (plan.parent.empty() || all_changed) return SavePlan();
  if (FindDamage(Scrubber::kFewBytes)) return SavePlan();
  if (has_hard_links_) return plan;
  const Status linked = TryHardLinks(environment_.files, *parent_, directory_);
  if (linked.code() == Status::Code::kNotFound) return SavePlan();
  has_hard_links_ = linked.ok();
  if (linked.ok()) return plan;
  environment_.logger.Warning(linked.message() +
                              "; so checkpoints cannot share files, and each has all rows");
  return SavePlan();
}

Status CheckpointWriter::Begin(const proto::Manifest& manifest, bool all_changed) {
  id_ = CheckpointId::Of(manifest);
  PSCTL_ASSIGN(directory_, run_.BeginCheckpoint(id_));
  PSCTL_ASSIGN(plan_, Plan(manifest, all_changed));
  return admin_.BeginSave(directory_, plan_);
}

Status CheckpointWriter::AwaitFiles(proto::Manifest* manifest) {
  PSCTL_ASSIGN(const SaveOutcome outcome,
               admin_.AwaitSave(
                   directory_, [this] { return environment_.stop.load(); }, manifest));
  damage_ = outcome.damage;
  manifest->set_independent_pass(parent_ ? parent_->manifest.independent_pass() : 0);
  if (outcome.whole && last_pass_ && !is_damaged_) manifest->set_independent_pass(*last_pass_);
  if (outcome.whole) {
    damage_.clear();
    return {};
  }
  const int layers =
      CountLayers(parent_->manifest.tables(0)) - (damage_.empty() ? plan_.merged_layers : 0);
  Status shared = ShareLayers(environment_.files, *parent_, layers, directory_, manifest);
  if (shared.code() != Status::Code::kCorruption) return shared;
  damage_ = shared.message();
  return {};
}

// A checkpoint with a damaged layer is committed all the same. It records a version that may be
// waiting, and the training that it stands for cannot be saved in any other way before the next.
Status CheckpointWriter::Commit(proto::Manifest manifest) {
  *manifest.mutable_growth() = ExtendGrowth(parent_ ? parent_->manifest : manifest, manifest);
  PSCTL_TRY(run_.FinishCheckpoint(manifest));
  SetParent({run_.CheckpointPath(id_), std::move(manifest)});
  is_damaged_ = false;
  if (!damage_.empty()) NoteDamage(damage_);
  return {};
}

}  // namespace psctl
