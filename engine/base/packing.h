// Messages between the processes of one job, as a sequence of plain values and arrays of them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "engine/base/bytes.h"
#include "engine/base/status.h"

namespace psctl {

// Appends `items` to `*out`. Each item is a trivially copyable value, or a vector or string of such
// values.
template <typename... Items>
void Pack(std::string* out, const Items&... items) {
  const auto pack = [out]<typename Item>(const Item& item) {
    if constexpr (std::is_trivially_copyable_v<Item>) {
      out->append(AsBytes(std::span(&item, 1)));
    } else {
      Pack(out, uint64_t{item.size()});
      out->append(AsBytes(item));
    }
  };
  (pack(items), ...);
}

// Reads items that Pack wrote from the front of `*in`, and advances it. Fails if `*in` is too
// short.
template <typename... Items>
Status Unpack(std::string_view* in, Items*... items) {
  const auto take = [in](void* to, size_t bytes) {
    if (bytes > in->size()) return false;
    in->copy(static_cast<char*>(to), bytes);
    in->remove_prefix(bytes);
    return true;
  };
  const auto unpack = [&]<typename Item>(Item* item) {
    if constexpr (std::is_trivially_copyable_v<Item>) {
      return take(item, sizeof(Item));
    } else {
      constexpr size_t kBytes = sizeof(typename Item::value_type);
      uint64_t count = 0;
      if (!take(&count, sizeof count) || count > in->size() / kBytes) return false;
      item->resize(count);
      return take(item->data(), count * kBytes);
    }
  };
  return (unpack(items) && ...) ? Status() : Failed("another trainer's message is cut short");
}

}  // namespace psctl
