#include "engine/plugin/row_layout.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "engine/base/half.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr double kMaxBfloat16 = 0x1.fep127;

// 0 for an unknown type.
size_t ElementBytes(uint32_t type) {
  switch (type) {
    case PSCTL_FIELD_I8:
    case PSCTL_FIELD_U8:
      return 1;
    case PSCTL_FIELD_F16:
    case PSCTL_FIELD_BF16:
    case PSCTL_FIELD_I16:
    case PSCTL_FIELD_U16:
      return 2;
    case PSCTL_FIELD_F32:
    case PSCTL_FIELD_I32:
    case PSCTL_FIELD_U32:
      return 4;
    case PSCTL_FIELD_F64:
    case PSCTL_FIELD_I64:
    case PSCTL_FIELD_U64:
      return 8;
    default:
      return 0;
  }
}

template <typename T>
bool Store(T value, char* at) {
  std::memcpy(at, &value, sizeof value);
  return true;
}

template <typename T>
bool StoreInteger(const FieldValue& value, char* at) {
  const auto store = [at]<typename From>(From x) {
    if constexpr (std::is_integral_v<From>) {
      return std::in_range<T>(x) && Store(static_cast<T>(x), at);
    } else {
      return x == std::trunc(x) && std::abs(x) <= 0x1p53 &&
             StoreInteger<T>(static_cast<int64_t>(x), at);
    }
  };
  return std::visit(store, value);
}

}  // namespace

size_t RowField::bytes() const { return count * ElementBytes(type); }

const RowField* RowLayout::Find(std::string_view field) const {
  const auto found = std::find_if(fields.begin(), fields.end(),
                                  [field](const RowField& each) { return each.name == field; });
  return found != fields.end() ? &*found : nullptr;
}

Status RowLayout::Validate() const {
  if (head_bytes > kMaxPartBytes || tail_bytes > kMaxPartBytes) {
    return Failed("a head or tail may have at most {} bytes", kMaxPartBytes);
  }
  if (count_columns > kMaxCountColumns) {
    return Failed("at most {} count columns are allowed", kMaxCountColumns);
  }
  for (const RowInput& input : inputs) {
    if (input.name.empty() || input.merge > PSCTL_MERGE_MAX) {
      return Failed("each input needs a size, a name and a known way to merge");
    }
  }
  for (const RowField& field : fields) {
    if (field.name.empty() || ElementBytes(field.type) == 0) {
      return Failed("each field needs a size, a name and a known type");
    }
    if (Find(field.name) != &field) return Failed("two fields are named {}", Quote(field.name));
    if (field.offset + field.bytes() > (field.in_tail() ? tail_bytes : head_bytes)) {
      return Failed("field {} lies outside the row", Quote(field.name));
    }
  }
  return {};
}

FieldValue ReadField(const RowField& field, const void* part, size_t i) {
  const char* at = static_cast<const char*>(part) + field.offset + i * ElementBytes(field.type);
  switch (field.type) {
    case PSCTL_FIELD_F32:
      return Load<float>(at);
    case PSCTL_FIELD_F64:
      return Load<double>(at);
    case PSCTL_FIELD_F16:
      return FromHalf(Load<uint16_t>(at));
    case PSCTL_FIELD_BF16:
      return std::bit_cast<float>(uint32_t{Load<uint16_t>(at)} << 16);
    case PSCTL_FIELD_I8:
      return int64_t{Load<int8_t>(at)};
    case PSCTL_FIELD_I16:
      return int64_t{Load<int16_t>(at)};
    case PSCTL_FIELD_I32:
      return int64_t{Load<int32_t>(at)};
    case PSCTL_FIELD_I64:
      return Load<int64_t>(at);
    default:
      uint64_t value = 0;
      std::memcpy(&value, at, ElementBytes(field.type));
      return value;
  }
}

bool WriteField(const RowField& field, void* part, size_t i, FieldValue value) {
  char* at = static_cast<char*>(part) + field.offset + i * ElementBytes(field.type);
  const double x = std::visit([](auto each) { return static_cast<double>(each); }, value);
  switch (field.type) {
    case PSCTL_FIELD_F32:
      return std::abs(x) <= std::numeric_limits<float>::max() && Store(static_cast<float>(x), at);
    case PSCTL_FIELD_F64:
      return Store(x, at);
    case PSCTL_FIELD_F16:
      return std::abs(x) <= kMaxHalf && Store(ToHalf(x), at);
    case PSCTL_FIELD_BF16:
      return std::abs(x) <= kMaxBfloat16 && Store(ToBfloat16(static_cast<float>(x)), at);
    case PSCTL_FIELD_I8:
      return StoreInteger<int8_t>(value, at);
    case PSCTL_FIELD_U8:
      return StoreInteger<uint8_t>(value, at);
    case PSCTL_FIELD_I16:
      return StoreInteger<int16_t>(value, at);
    case PSCTL_FIELD_U16:
      return StoreInteger<uint16_t>(value, at);
    case PSCTL_FIELD_I32:
      return StoreInteger<int32_t>(value, at);
    case PSCTL_FIELD_U32:
      return StoreInteger<uint32_t>(value, at);
    case PSCTL_FIELD_I64:
      return StoreInteger<int64_t>(value, at);
    default:
      return StoreInteger<uint64_t>(value, at);
  }
}

}  // namespace psctl
