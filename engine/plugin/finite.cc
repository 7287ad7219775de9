#include "engine/plugin/finite.h"

#include "engine/base/cpu.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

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

uint8_t TopOfExponent(uint32_t type) {
  if (type == PSCTL_FIELD_F16) return 0x7c;
  return type == PSCTL_FIELD_BF16 || type == PSCTL_FIELD_F32 || type == PSCTL_FIELD_F64 ? 0x7f : 0;
}

PSCTL_VECTORIZED bool AnyFull(std::string_view bytes, const uint8_t* masks) {
  uint8_t full = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const uint8_t mask = masks[i];
    const uint8_t bits = static_cast<uint8_t>(bytes[i]) & mask;
    full |= bits == mask ? mask : uint8_t{0};
  }
  return full != 0;
}

}  // namespace

std::optional<NonFinite> FindNonFinite(const RowLayout& layout, const psctl_rows& rows) {
  for (const RowField& field : layout.fields) {
    const size_t row = FindNonFinite(field, rows);
    if (row < rows.count) return NonFinite{&field, rows.keys[row]};
  }
  return std::nullopt;
}

Status CheckFinite(const RowLayout& layout, const psctl_rows& rows) {
  const std::optional<NonFinite> found = FindNonFinite(layout, rows);
  if (!found) return {};
  return Diverged("training diverged: {} of key {} is not finite; lower the learning rate",
                  Quote(found->field->name), found->key);
}

FastFiniteCheck::FastFiniteCheck(const RowLayout& layout, bool tails) {
  const size_t stride = tails ? layout.tail_stride() : layout.head_stride();
  if (stride == 0) return;
  masks_.resize(RoundUp(4096, stride));
  for (const RowField& field : layout.fields) {
    for (size_t i = 1; field.in_tail() == tails && i <= field.count; ++i) {
      masks_[field.offset + i * field.bytes() / field.count - 1] |= TopOfExponent(field.type);
    }
  }
  for (size_t i = stride; i < masks_.size(); ++i) masks_[i] = masks_[i - stride];
}

bool FastFiniteCheck::Passes(std::string_view parts) const {
  for (size_t first = 0; first < parts.size(); first += masks_.size()) {
    if (AnyFull(parts.substr(first, masks_.size()), masks_.data())) return false;
  }
  return true;
}

}  // namespace psctl
