#include "engine/migrate/paddle_files.h"

#include <map>

#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

// Returns the shard in a name like part-SERVER-SHARD. A dense table's file names have no shard.
std::optional<uint64_t> ShardOfName(std::string_view name) {
  for (const std::string_view suffix : {".gz", ".zst"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  const std::vector<std::string_view> pieces = Split(name, '-');
  if (pieces.size() != 3 || pieces[0] != "part" || !ParseUnsigned(pieces[1])) return std::nullopt;
  return ParseUnsigned(pieces[2]);
}

// Adds the table in `directory`, if there is one.
Status AddTable(FileSystem& files, const std::string& directory, std::vector<PaddleTable>* tables) {
  PSCTL_ASSIGN(const std::vector<std::string> names, files.List(directory));
  std::map<uint64_t, std::string> shards;
  for (const std::string& name : names) {
    const std::optional<uint64_t> shard = ShardOfName(name);
    if (!shard || shards.emplace(*shard, name).second) continue;
    return BadData("{}: {} and {} are the same shard, so two saves are mixed here", directory,
                   shards[*shard], name);
  }
  PaddleTable table = {directory, {}};
  for (const auto& [shard, name] : shards) {
    if (shard != table.shards.size()) {
      return BadData(
          "{}: the file of shard {} is missing; Paddle writes one even for an empty shard",
          directory, table.shards.size());
    }
    table.shards.push_back(JoinPath(directory, name));
  }
  if (!shards.empty()) tables->push_back(std::move(table));
  return {};
}

}  // namespace

Result<std::vector<PaddleTable>> FindPaddleTables(FileSystem& files, const std::string& directory) {
  PSCTL_ASSIGN(const bool present, IsDirectory(files, directory));
  if (!present) {
    return InvalidArgument("{}: no such directory", directory);
  }
  std::vector<PaddleTable> tables;
  PSCTL_TRY(AddTable(files, directory, &tables));
  if (!tables.empty()) return tables;
  PSCTL_ASSIGN(const std::vector<std::string> names, files.List(directory));
  for (const std::string& name : names) {
    const std::string path = JoinPath(directory, name);
    if (!ParseUnsigned(name)) continue;
    PSCTL_ASSIGN(const bool is_folder, IsDirectory(files, path));
    if (is_folder) PSCTL_TRY(AddTable(files, path, &tables));
  }
  if (!tables.empty()) return tables;
  return InvalidArgument(
      "{}: no sparse table is saved here; expected files like part-000-00000, or folders like 000 "
      "with such files",
      directory);
}

}  // namespace psctl
