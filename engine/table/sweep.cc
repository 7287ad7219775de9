#include "engine/table/sweep.h"

namespace psctl {
namespace {

using GroupFlags = std::array<uint8_t, RowGroup::kCapacity>;

void Yield(const Sweep& sweep, const RowGroup& group, const Sweep::Output& output) {
  for (size_t i = 0; i < group.count; ++i) {
    const uint64_t key = group.keys[i];
    if (!sweep.Yields(ShardOf(key))) continue;
    output(key).rows.Add(key, group.row(i).flags & Row::kStoredFlags, group.heads[i],
                         group.tails[i], group.places[i]);
  }
}

Status ApplyRewrite(const Sweep& sweep, const RowGroup& group) {
  GroupFlags keep;
  keep.fill(1);
  PSCTL_TRY(sweep.rewrite(group.view(), keep.data()));
  for (size_t i = 0; i < group.count; ++i) {
    group.row(i).flags |=
        keep[i] != 0 ? sweep.unsaved_flag | Row::kUnpublished | Row::kDirty : Row::kAbsent;
  }
  return {};
}

// A row that the accessor holds back from a delta loses kUnpublished too. The accessor's choice
// depends on the row alone, so it cannot change before the row does.
Status ApplyPublish(const Sweep& sweep, const Accessor& accessor, const RowGroup& group,
                    const Sweep::Output& output) {
  GroupFlags in_model;
  GroupFlags due;
  due.fill(1);
  PSCTL_TRY(accessor.Select(group.view(), PSCTL_EXPORT_BASE, in_model.data()));
  if (!sweep.base) PSCTL_TRY(accessor.Select(group.view(), PSCTL_EXPORT_DELTA, due.data()));
  RowGroup chosen;
  for (size_t i = 0; i < group.count; ++i) {
    Row& row = group.row(i);
    row.flags = (row.flags & ~Row::kUnpublished) | sweep.unsaved_flag | Row::kDirty;
    if (in_model[i] == 0 && row.Has(Row::kPublished)) {
      row.flags &= ~Row::kPublished;
      if (!sweep.base) output(row.key).deleted.push_back(row.key);
    }
    if (in_model[i] == 0 || due[i] == 0) continue;
    row.flags |= Row::kPublished;
    chosen.Add(row, group.tails[i], row.key);
  }
  if (chosen.count == 0) return {};
  // The accessor is told first, so that the version has the rows as the checkpoint will.
  PSCTL_TRY(accessor.Published(chosen.view(), sweep.base ? PSCTL_EXPORT_BASE : PSCTL_EXPORT_DELTA));
  Yield(sweep, chosen, output);
  return {};
}

}  // namespace

uint16_t Sweep::early_flag() const {
  if (kind == Kind::kSave) return Row::kUnsaved & ~unsaved_flag;
  return kind == Kind::kRewrite ? Row::kRewrittenEarly : Row::kPublishedEarly;
}

Status Sweep::Apply(const Accessor& accessor, const RowGroup& group, const Output& output) const {
  if (group.count == 0) return {};
  if (kind == Kind::kRewrite) return ApplyRewrite(*this, group);
  if (kind == Kind::kPublish) return ApplyPublish(*this, accessor, group, output);
  for (size_t i = 0; i < group.count; ++i) group.row(i).flags &= ~(unsaved_flag | Row::kNeverSaved);
  Yield(*this, group, output);
  return {};
}

}  // namespace psctl
