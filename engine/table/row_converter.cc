#include "engine/table/row_converter.h"

#include <algorithm>
#include <cstring>

#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr const char* kScalarState = "weight_state";
constexpr const char* kVectorState = "vector_state";

Status CheckWeights(const RowLayout& layout, const char* whose) {
  for (const auto& [name, count] :
       {std::pair("weight", size_t{1}), std::pair("vector", layout.dim)}) {
    const RowField* field = layout.Find(name);
    if (count == 0 || (field != nullptr && field->is_floating() && field->count == count)) continue;
    return InvalidArgument("{} rows have no floating-point field \"{}\" of width {}", whose, name,
                           count);
  }
  return {};
}

}  // namespace

Result<RowConverter> RowConverter::Create(const RowLayout& from, const Accessor& to,
                                          SameOptimizers same) {
  const RowLayout& layout = to.layout();
  PSCTL_TRY(CheckWeights(from, "the earlier"));
  PSCTL_TRY(CheckWeights(layout, "this accessor's"));
  RowConverter converter;
  converter.new_head_.resize(layout.head_bytes);
  converter.new_tail_.resize(layout.tail_bytes);
  PSCTL_TRY(converter.PrepareState(layout, kScalarState, to.scalar_optimizer(), 1));
  PSCTL_TRY(converter.PrepareState(layout, kVectorState, to.vector_optimizer(), layout.dim));
  for (const RowField& field : layout.fields) {
    if (field.count == 0) continue;
    const RowField* old = from.Find(field.name);
    const bool stale = (field.name == kScalarState && !same.scalar) ||
                       (field.name == kVectorState && !same.vector);
    if (old != nullptr && old->count == field.count && !stale) {
      converter.copies_.push_back({*old, field});
    } else {
      converter.fresh_.push_back(field.name);
    }
  }
  for (const RowField& old : from.fields) {
    const RowField* field = layout.Find(old.name);
    if (old.count > 0 && (field == nullptr || field->count == 0)) {
      converter.dropped_.push_back(old.name);
    }
  }
  return converter;
}

Status RowConverter::PrepareState(const RowLayout& layout, const char* name,
                                  const Optimizer& optimizer, size_t width) {
  std::vector<float> state(optimizer.StateWidth(width));
  if (state.empty()) return {};
  const RowField* field = layout.Find(name);
  if (field == nullptr || !field->is_floating() || field->count != state.size()) {
    return InvalidArgument(
        "this accessor's rows have no floating-point field \"{}\" of width {} for optimizer {}",
        name, state.size(), Quote(optimizer.choice().plugin->name()));
  }
  optimizer.Init(width, state.data());
  for (size_t i = 0; i < state.size(); ++i) {
    if (WriteField(*field, (field->in_tail() ? new_tail_ : new_head_).data(), i, state[i])) {
      continue;
    }
    return InvalidArgument("field \"{}\" cannot hold the initial state {}", name, state[i]);
  }
  return {};
}

Status RowConverter::Add(const psctl_rows& rows, SparseTable* table) {
  for (size_t row = 0; row < rows.count; ++row) {
    head_ = new_head_;
    tail_ = new_tail_;
    void* head = head_.data();
    void* tail = nullptr;
    for (const auto& [from, to] : copies_) {
      const auto* source =
          static_cast<const char*>((from.in_tail() ? rows.tails : rows.heads)[row]);
      if (source == nullptr) continue;
      if (to.in_tail()) tail = tail_.data();
      char* target = (to.in_tail() ? tail_ : head_).data();
      if (from.type == to.type) {
        std::memcpy(target + to.offset, source + from.offset, to.bytes());
        continue;
      }
      for (size_t i = 0; i < to.count; ++i) {
        const FieldValue value = ReadField(from, source, i);
        if (WriteField(to, target, i, value)) continue;
        return Failed("field {} of key {} is {}, which accessor {} cannot store", Quote(to.name),
                      rows.keys[row],
                      std::visit([](auto x) { return fmt::format("{}", x); }, value),
                      Quote(table->accessor().choice().plugin->name()));
      }
    }
    PSCTL_TRY(table->Restore(MakeRows(1, rows.keys + row, &head, &tail)));
  }
  return {};
}

}  // namespace psctl
