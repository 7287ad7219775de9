#include "engine/plugin/state_fields.h"

#include <algorithm>
#include <cstring>

namespace psctl {
namespace {

bool FindStateField(const RowLayout& layout, const char* name, size_t floats, RowField* found) {
  if (floats == 0) return true;
  const RowField* field = layout.Find(name);
  if (field == nullptr || field->type != PSCTL_FIELD_F32 || field->count != floats) return false;
  *found = *field;
  return true;
}

// Returns the field's address in row `i`, or null if the row has no storage for it.
char* PlaceOfField(const RowField& field, const psctl_rows& rows, size_t i) {
  void* part = field.in_tail() ? rows.tails[i] : rows.heads[i];
  return part != nullptr && field.count > 0 ? static_cast<char*>(part) + field.offset : nullptr;
}

}  // namespace

std::optional<StateFields> StateFields::Of(const Accessor& accessor) {
  const RowLayout& layout = accessor.layout();
  StateFields fields(accessor);
  const bool found =
      FindStateField(layout, "weight_state", accessor.scalar_optimizer().StateWidth(1),
                     &fields.scalar_) &&
      FindStateField(layout, "vector_state", accessor.vector_optimizer().StateWidth(layout.dim),
                     &fields.vector_);
  return found ? std::optional(fields) : std::nullopt;
}

void StateFields::Init(float* state) const {
  std::fill_n(state, width(), 0.0F);
  accessor_->scalar_optimizer().Init(1, state);
  accessor_->vector_optimizer().Init(accessor_->layout().dim, state + scalar_.count);
}

void StateFields::Read(const psctl_rows& rows, size_t i, float* state) const {
  if (rows.tails[i] == nullptr) Init(state);  // A row with a tail stores both fields.
  for (const RowField* field : {&scalar_, &vector_}) {
    if (const char* place = PlaceOfField(*field, rows, i)) {
      std::memcpy(state, place, field->bytes());
    }
    state += field->count;
  }
}

void StateFields::Write(const psctl_rows& rows, size_t i, const float* state) const {
  for (const RowField* field : {&scalar_, &vector_}) {
    if (char* place = PlaceOfField(*field, rows, i)) std::memcpy(place, state, field->bytes());
    state += field->count;
  }
}

}  // namespace psctl
