#pragma once

#include "engine/base/file_system.h"
#include "engine/html_report/page_data.h"

namespace psctl {

struct Curves {
  PageData series = PageData::array();  // One for each event, phase and head.
  uint64_t unreadable_lines = 0;        // An unfinished last line does not count.
};

// Reads the learning curves in a metrics.jsonl, in memory that does not grow with the passes. In a
// long series, each point is the mean of several passes, weighted by their rows.
Result<Curves> ReadCurves(FileSystem& files, const std::string& path);

}  // namespace psctl
