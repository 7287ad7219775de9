// Reading the growable structs that a plugin hands out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "engine/base/bytes.h"

namespace psctl {

// Copies as much of a struct as both sides know; the rest is zero.
template <typename T>
T CopyStruct(const void* from) {
  T copy = {};
  std::memcpy(&copy, from, std::min<size_t>(Load<uint32_t>(from), sizeof copy));
  return copy;
}

// Copies an array whose elements may be of another version's size. A null one reads as zeros.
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
