#include "engine/migrate/table_transfer.h"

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
  if (stored.accessor().name() == now.accessor().name()) {
    if (same.scalar && same.vector) {
      PSCTL_TRY(CheckTable(stored, table));
      return transfer;
    }
    if (stored.accessor().layout_version() < now.accessor().layout_version() &&
        table.accessor->can_upgrade()) {
      return InvalidArgument(
          "{}: plugin {} can upgrade the checkpoint's layout {} only with the same optimizers; "
          "change them in a later run",
          setting, Quote(now.accessor().name()), stored.accessor().layout_version());
    }
    PSCTL_TRY(CheckPlugin(setting + ".accessor", stored.accessor(), now.accessor()));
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
  PSCTL_ASSIGN(TableReader reader, TableReader::Open(files, directory, stored_));
  return reader.ReadShare(partition,
                          [&](const psctl_rows& rows) { return converter.Add(rows, table); });
}

std::string TableTransfer::Describe() const {
  std::string text = fmt::format("{} keys", keys());
  if (!converter_) return text;
  if (!converter_->fresh().empty()) text += "; new fields: " + Join(converter_->fresh(), ", ");
  if (!converter_->dropped().empty()) text += "; dropped: " + Join(converter_->dropped(), ", ");
  return Printable(text);
}

}  // namespace psctl
