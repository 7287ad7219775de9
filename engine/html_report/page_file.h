#pragma once

#include "engine/base/file_system.h"
#include "engine/html_report/page_data.h"

namespace psctl {

// Fails with kInvalidArgument if `path` is anything but missing, an empty file or a report.
Status CheckMayHoldPage(FileSystem& files, const std::string& path);

// Joins `data` and the files in the folder `page_files` into one page, and writes it atomically.
Status WritePage(FileSystem& files, const std::string& page_files, const PageData& data,
                 const std::string& path);

}  // namespace psctl
