#include "engine/base/path.h"

#include "engine/base/text.h"

namespace psctl {

std::string_view WithoutTrailingSlashes(std::string_view path) {
  while (path.size() > 1 && path.back() == '/') path.remove_suffix(1);
  return path;
}

std::string JoinPath(std::string_view directory, std::string_view path) {
  if (directory.empty() || directory == "." || path.starts_with('/')) return std::string(path);
  std::string joined(directory);
  if (joined.back() != '/') joined += '/';
  return joined.append(path);
}

bool IsUrl(std::string_view path) {
  const size_t scheme = path.find("://");
  return scheme != std::string_view::npos && IsPlainName(path.substr(0, scheme));
}

std::string DirName(std::string_view path) {
  path = WithoutTrailingSlashes(path);
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

std::string BaseName(std::string_view path) {
  path = WithoutTrailingSlashes(path);
  const size_t slash = path.rfind('/');
  return std::string(slash == std::string_view::npos ? path : path.substr(slash + 1));
}

}  // namespace psctl
