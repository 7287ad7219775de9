// How a checkpoint shares the layers of its tables with the checkpoint before it, its parent. A
// shared file is a hard link, so each checkpoint's directory is complete on its own, and the file
// system frees a file when the last checkpoint that has it is removed.
#pragma once

#include <string>

#include "engine/checkpoint/checkpoint.h"

namespace psctl {

// What the servers are to write.
struct SavePlan {
  // The name of the parent, if the checkpoint may share its layers.
  std::string parent;
  // Whether to write all rows. With a parent, a save that must hurry may still write fewer.
  bool whole = true;
  // How many of the parent's newest layers to merge into the new one.
  int merged_layers = 0;
};

// What they have written.
struct SaveOutcome {
  bool whole = true;  // Whether the new layer needs no other.
  // Set if a layer that was to be merged is damaged. The new layer then replaces none.
  std::string damage;
};

inline bool SharesLayers(const proto::Manifest& manifest) {
  return manifest.tables_size() > 0 && manifest.tables(0).earlier_size() > 0;
}

// Plans a save of the tables of `next` by that many servers. The plan keeps the layers few, and
// their total size within about twice the tables'. With `in_a_hurry`, it writes as little as it
// can instead.
SavePlan PlanSave(const Checkpoint& parent, const proto::Manifest& next, size_t servers,
                  bool in_a_hurry);

// Fails unless the file system can share the files of `parent` with a checkpoint that is being
// written in `directory`.
Status TryHardLinks(FileSystem& files, const Checkpoint& parent, const std::string& directory);

// Links the oldest `layers` layers of `parent` into `directory`, and lists them in `manifest`. If
// a file is missing or has the wrong size, it still does the rest, and then fails with kCorruption.
Status ShareLayers(FileSystem& files, const Checkpoint& parent, int layers,
                   const std::string& directory, proto::Manifest* manifest);

}  // namespace psctl
