// What a manifest records of plugins and their rows, and whether a job's can go on from that.
#pragma once

#include <string>

#include "engine/checkpoint/manifest.pb.h"
#include "engine/job/job.h"

namespace psctl {

proto::StoredPlugin StorePlugin(const PluginChoice& choice);

// Without parts.
proto::StoredTable StoreTable(const TableSpec& table);

// All but the inputs.
RowLayout StoredLayout(const proto::StoredTable& stored);

// These two fail, as kInvalidArgument and naming the setting, unless the present plugins can read
// what was saved. The dim is not compared.
Status CheckPlugin(const std::string& setting, const proto::StoredPlugin& saved,
                   const proto::StoredPlugin& now, bool can_upgrade = false);
Status CheckTable(const proto::StoredTable& saved, const TableSpec& table);

}  // namespace psctl
