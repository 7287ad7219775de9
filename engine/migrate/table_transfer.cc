#include "engine/migrate/table_transfer.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/checkpoint/stored_plugins.h"
#include "engine/checkpoint/table_file.h"

namespace psctl {

Result<TableTransfer> TableTransfer::Of(const proto::StoredTable& stored, const TableSpec& table) {
  const std::string setting = "tables." + table.name;
  if (stored.dim() != table.dim) {
    return InvalidArgument("{}.dim is {}, but the checkpoint has {}", setting, table.dim,
                           stored.dim());
  }
  const proto::StoredTable now = StoreTable(table);
  const RowConverter::SameOptimizers same = {
      CheckPlugin("", stored.scalar_optimizer(), now.scalar_optimizer()).ok(),
      CheckPlugin("", stored.vector_optimizer(), now.vector_optimizer()).ok()};
  TableTransfer transfer;
  transfer.stored_ = stored;
  transfer.shared_counts_ = std::min<size_t>(stored.count_columns(), table.count_columns);
  if (stored.accessor().name() == now.accessor().name()) {
    transfer.upgrades_ = stored.accessor().layout_version() < now.accessor().layout_version();
    if (same.scalar && same.vector) {
      PSCTL_TRY(CheckTable(stored, table));
      return transfer;
    }
    if (transfer.upgrades_ && table.accessor->can_upgrade()) {
      return InvalidArgument(
          "{}: plugin {} can upgrade the checkpoint's layout {} only with the same optimizers; "
          "change them in a later run",
          setting, Quote(now.accessor().name()), stored.accessor().layout_version());
    }
    PSCTL_TRY(CheckPlugin(setting + ".accessor", stored.accessor(), now.accessor()));
  } else {
    const auto counts_clicks = [](const RowLayout& layout) {
      return layout.Find("show") != nullptr && layout.Find("click") != nullptr;
    };
    const bool both =
        counts_clicks(StoredLayout(stored)) && counts_clicks(table.accessor->layout());
    transfer.shared_counts_ = std::min<size_t>(transfer.shared_counts_, both ? 2 : 0);
  }
  auto converter = RowConverter::Create(StoredLayout(stored), *table.accessor, same);
  PSCTL_TRY(converter.status().At(
      fmt::format("{}: plugin {} cannot take over from {} with optimizer {}", setting,
                  Quote(now.accessor().name()), Quote(stored.accessor().name()),
                  Quote(stored.vector_optimizer().name()))));
  transfer.converter_ = std::move(*converter);
  return transfer;
}

Status TableTransfer::Load(FileSystem& files, const std::string& directory, Partition partition,
                           SparseTable* table) const {
  if (!converter_) return LoadTable(files, directory, stored_, partition, table);
  RowConverter converter = *converter_;
  return TableReader(files, directory, stored_)
      .ReadShare(partition, [&](size_t /*number*/, StoredShard& shard) {
        return converter.Add(shard.rows(), table);
      });
}

std::string TableTransfer::Describe() const {
  std::string text = fmt::format("{} keys", keys());
  if (upgrades_) {
    text += fmt::format(", upgraded from layout {}", stored_.accessor().layout_version());
  }
  if (!converter_) return text;
  if (!converter_->fresh().empty()) text += "; new fields: " + Join(converter_->fresh(), ", ");
  if (!converter_->dropped().empty()) text += "; dropped: " + Join(converter_->dropped(), ", ");
  return Printable(text);
}

}  // namespace psctl
