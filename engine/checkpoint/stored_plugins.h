// What a manifest records about plugins and their rows, and whether a job's plugins can read that.
#pragma once

#include <string>

#include "engine/checkpoint/manifest.pb.h"
#include "engine/job/job.h"

namespace psctl {

proto::StoredPlugin StorePlugin(const PluginChoice& choice);

// Returns the table's manifest entry, with no parts listed yet.
proto::StoredTable StoreTable(const TableSpec& table);

// Returns the stored row layout. Its `inputs` are empty, because they are not stored.
RowLayout StoredLayout(const proto::StoredTable& stored);

// Fails with kInvalidArgument, naming the setting, unless the current plugin can read what was
// saved.
Status CheckPlugin(const std::string& setting, const proto::StoredPlugin& saved,
                   const proto::StoredPlugin& now, bool can_upgrade = false);
// Like CheckPlugin, for a table's accessor, optimizers and rows. The dim is not compared.
Status CheckTable(const proto::StoredTable& saved, const TableSpec& table);

}  // namespace psctl
