// File paths as text. Nothing here touches the disk.
#pragma once

#include <string>
#include <string_view>

namespace psctl {

// `path` if it is absolute, otherwise `path` inside `directory`.
std::string JoinPath(std::string_view directory, std::string_view path);

// Whether `path` begins like "hdfs://" or "s3://".
bool IsUrl(std::string_view path);

// "a/b/" gives "a", and "b" gives ".".
std::string DirName(std::string_view path);

// "a/b/" gives "b".
std::string BaseName(std::string_view path);

std::string_view WithoutTrailingSlashes(std::string_view path);

}  // namespace psctl
