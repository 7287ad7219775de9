// Helpers to read a plugin's structs. Each struct begins with its own size, because later versions
// of the interface may append fields.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "engine/base/bytes.h"

namespace psctl {

// Copies the fields that both the plugin and this build know, and zeroes the remaining fields.
template <typename T>
T CopyStruct(const void* from) {
  T copy = {};
  std::memcpy(&copy, from, std::min<size_t>(Load<uint32_t>(from), sizeof copy));
  return copy;
}

// Copies an array whose element size may be that of another interface version. If `first` is null,
// returns `count` zeroed structs.
template <typename T>
std::vector<T> CopyStructs(const T* first, size_t count) {
  std::vector<T> copies;
  if (first == nullptr) return std::vector<T>(count);
  const char* next = reinterpret_cast<const char*>(first);
  for (size_t i = 0; i < count; ++i, next += Load<uint32_t>(first)) {
    copies.push_back(CopyStruct<T>(next));
  }
  return copies;
}

}  // namespace psctl
