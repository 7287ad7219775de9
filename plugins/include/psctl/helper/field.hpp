// Describing the members of an accessor's Stats.
#pragma once

#include <psctl/plugin.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace psctl::plugin::internal {

// The element size of each psctl_field_type.
inline constexpr std::array<uint32_t, 13> kElementBytes = {0, 4, 8, 2, 2, 1, 1, 2, 4, 4, 8, 8, 2};

template <typename T>
constexpr uint32_t FieldType() {
  if constexpr (std::is_same_v<T, float>) return PSCTL_FIELD_F32;
  if constexpr (std::is_same_v<T, double>) return PSCTL_FIELD_F64;
  constexpr bool kSigned = std::is_signed_v<T>;
  switch (std::is_integral_v<T> ? sizeof(T) : 0) {
    case 1:
      return kSigned ? PSCTL_FIELD_I8 : PSCTL_FIELD_U8;
    case 2:
      return kSigned ? PSCTL_FIELD_I16 : PSCTL_FIELD_U16;
    case 4:
      return kSigned ? PSCTL_FIELD_I32 : PSCTL_FIELD_U32;
    case 8:
      return kSigned ? PSCTL_FIELD_I64 : PSCTL_FIELD_U64;
    default:
      return 0;
  }
}

template <typename Member>
struct ElementOf {
  using Type = std::remove_extent_t<Member>;
};
template <typename T, size_t kSize>
struct ElementOf<std::array<T, kSize>> {
  using Type = T;
};

template <typename Member>
constexpr psctl_field Field(const char* name, uint32_t offset) {
  using Element = typename ElementOf<Member>::Type;
  constexpr uint32_t kType = FieldType<Element>();
  static_assert(kType != 0,
                "a field is a float, a double, an integer, or an array of one of these");
  const uint32_t flags = std::is_same_v<Element, Member> ? 0 : PSCTL_FIELD_ARRAY;
  return {sizeof(psctl_field), kType, name, flags, offset, sizeof(Member) / kElementBytes[kType]};
}

// Throws if a gap between the fields is too wide to be padding.
template <typename Stats>
void CheckAllListed(std::vector<psctl_field> fields) {
  std::sort(fields.begin(), fields.end(), [](auto& a, auto& b) { return a.offset < b.offset; });
  size_t end = std::is_empty_v<Stats> ? 1 : 0;
  const auto reach = [&end](size_t offset, size_t alignment) {
    if (offset < end + alignment) return;
    throw std::logic_error("kFields leaves out the member at byte " + std::to_string(end) +
                           " of Stats");
  };
  for (const psctl_field& field : fields) {
    reach(field.offset, kElementBytes.at(field.type));
    end = field.offset + field.count * kElementBytes.at(field.type);
  }
  reach(sizeof(Stats), alignof(Stats));
}

}  // namespace psctl::plugin::internal

// Declares a member of Stats, which `psctl inspect` then shows and a warm start finds by its name.
#define PSCTL_FIELD(Stats, member) \
  ::psctl::plugin::internal::Field<decltype(Stats::member)>(#member, offsetof(Stats, member))
