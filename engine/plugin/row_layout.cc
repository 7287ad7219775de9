#include "engine/plugin/row_layout.h"

#include <bit>
#include <cmath>
#include <limits>

#include "engine/base/text.h"

namespace psctl {
namespace {

// 0 for an unknown type.
size_t ElementBytes(uint32_t type) {
  switch (type) {
    case PSCTL_FIELD_I8:
    case PSCTL_FIELD_U8:
      return 1;
    case PSCTL_FIELD_F16:
    case PSCTL_FIELD_BF16:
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

float FromHalf(uint16_t bits) {
  const int exponent = (bits >> 10) & 0x1f;
  const auto fraction = static_cast<float>(bits & 0x3ff);
  float size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0x1f) size = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

// The first row in which an element of the field has all of its exponent bits set, or rows.count.
template <typename Bits>
size_t FindNonFinite(const RowField& field, const psctl_rows& rows, Bits exponent) {
  void* const* parts = field.in_tail() ? rows.tails : rows.heads;
  for (size_t row = 0; row < rows.count; ++row) {
    if (parts[row] == nullptr) continue;
    const char* element = static_cast<const char*>(parts[row]) + field.offset;
    for (size_t i = 0; i < field.count; ++i, element += sizeof(Bits)) {
      if ((Load<Bits>(element) & exponent) == exponent) return row;
    }
  }
  return rows.count;
}

size_t FindNonFinite(const RowField& field, const psctl_rows& rows) {
  switch (field.type) {
    case PSCTL_FIELD_F16:
      return FindNonFinite<uint16_t>(field, rows, 0x7c00);
    case PSCTL_FIELD_BF16:
      return FindNonFinite<uint16_t>(field, rows, 0x7f80);
    case PSCTL_FIELD_F32:
      return FindNonFinite<uint32_t>(field, rows, 0x7f800000);
    case PSCTL_FIELD_F64:
      return FindNonFinite<uint64_t>(field, rows, 0x7ff0000000000000);
    default:
      return rows.count;
  }
}

}  // namespace

Status RowLayout::Validate() const {
  if (head_bytes > kMaxPartBytes || tail_bytes > kMaxPartBytes) {
    return Failed("a head or tail may have at most {} bytes", kMaxPartBytes);
  }
  if (inputs.size() > kMaxInputs || count_columns > kMaxCountColumns) {
    return Failed("at most {} inputs and {} count columns are allowed", kMaxInputs,
                  kMaxCountColumns);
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
    if (field.offset + field.count * ElementBytes(field.type) >
        (field.in_tail() ? tail_bytes : head_bytes)) {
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

Status CheckFinite(const RowLayout& layout, const psctl_rows& rows) {
  for (const RowField& field : layout.fields) {
    const size_t row = FindNonFinite(field, rows);
    if (row < rows.count) {
      return Failed("training diverged: {} of key {} is not finite; lower the learning rate",
                    Quote(field.name), rows.keys[row]);
    }
  }
  return {};
}

}  // namespace psctl
