#include "engine/graph/onnx_builder.h"

#include <algorithm>

#include "engine/base/bytes.h"

namespace psctl {

std::string OnnxBuilder::Floats(const std::vector<float>& values) {
  return Constant(Type::kFloat, AsBytes(values), {std::ssize(values)});
}

std::string OnnxBuilder::Integers(const Ints& values) {
  return Constant(Type::kInt64, AsBytes(values), {std::ssize(values)});
}

std::string OnnxBuilder::Add(const std::string& a, const std::string& b) {
  return a.empty() || b.empty() ? a + b : Apply("Add", {a, b});
}

std::string OnnxBuilder::Sum(const std::string& x, const Ints& axes, bool keep_dims) {
  return Apply("ReduceSum", {x, Integers(axes)}, "keepdims", keep_dims ? 1 : 0);
}

std::string OnnxBuilder::Slice(const std::string& x, size_t begin, size_t end) {
  return Apply("Slice", {x, Integers({static_cast<int64_t>(begin)}),
                         Integers({static_cast<int64_t>(end)}), Integers({-1})});
}

std::string OnnxBuilder::Gather(const std::string& x, const std::vector<size_t>& positions) {
  return Apply("Gather", {x, Integers(Ints(positions.begin(), positions.end()))}, "axis", 1);
}

const OnnxBuilder::TableIds& OnnxBuilder::IdsOf(size_t table) {
  const auto [entry, is_new] = tables_.try_emplace(table);
  TableIds& ids = entry->second;
  if (!is_new) return ids;
  for (size_t slot = 0; slot < job_.slots.size(); ++slot) {
    if (job_.slots[slot].table != table) continue;
    ids.slots.push_back(slot);
    ids.is_mean.push_back(job_.slots[slot].pooling == Slot::Pooling::kMean ? 1 : 0);
  }
  const TableSpec& spec = job_.tables[table];
  const std::vector<Size> sizes = {"rows", ids.slots.size(), spec.name + "_ids"};
  ids.ids = Input(spec.name + ".rows", Type::kInt64, sizes);
  const std::string weights = Input(spec.name + ".weights", Type::kFloat, sizes);
  ids.pulled = Apply("Gather", {NameOf(spec), ids.ids});
  const std::string learnt = spec.count_columns > 0
                                 ? Slice(ids.pulled, spec.count_columns, spec.pull_width())
                                 : ids.pulled;
  ids.weighted = Mul(learnt, Factors(weights, ids));
  return ids;
}

std::string OnnxBuilder::Factors(const std::string& weights, const TableIds& table) {
  std::string factors = weights;
  if (std::ranges::count(table.is_mean, 1.0F) > 0) {
    const std::string total = Sum(Apply("Abs", {weights}), {2}, true);
    const std::string inverse = Apply("Where", {Apply("Greater", {total, Floats({1e-30F})}),
                                                Apply("Reciprocal", {total}), Floats({0})});
    const std::string flags =
        Constant(Type::kFloat, AsBytes(table.is_mean), {std::ssize(table.is_mean), 1});
    const std::string is_mean = Apply("Greater", {flags, Floats({0})});
    factors = Mul(weights, Apply("Where", {is_mean, inverse, Floats({1})}));
  }
  return Apply("Unsqueeze", {factors, Integers({-1})});
}

const OnnxBuilder::Items& OnnxBuilder::ItemsOf(const ItemAxis& axis) {
  const auto [entry, is_new] = items_.try_emplace({axis.sequence, axis.length});
  Items& items = entry->second;
  if (!is_new) return items;
  items.length = Integers({static_cast<int64_t>(axis.length)});
  if (!axis.sequence) return items;
  // Each table's ids are padded to a length of its own, which is enough for all of its slots.
  const Sequence& sequence = job_.sequences[*axis.sequence];
  for (const Slot& list : std::span(job_.slots).subspan(sequence.first_slot, sequence.lists)) {
    items.length =
        Apply("Min", {items.length, Slice(Apply("Shape", {IdsOf(list.table).ids}), 2, 3)});
  }
  const std::string ids =
      ListOf(IdsOf(job_.slots[sequence.first_slot].table).ids, sequence.first_slot, items.length);
  const std::string present = Apply("Cast", {Apply("Greater", {ids, Integers({0})})}, "to",
                                    static_cast<int64_t>(Type::kFloat));
  items.mask = Apply("Unsqueeze", {present, Integers({-1})});
  return items;
}

std::string OnnxBuilder::ListOf(const std::string& of_table, size_t slot,
                                const std::string& length) {
  const std::vector<size_t>& slots = IdsOf(job_.slots[slot].table).slots;
  const auto position = static_cast<size_t>(std::ranges::find(slots, slot) - slots.begin());
  const std::string all = Apply("Squeeze", {Gather(of_table, {position}), Integers({1})});
  return Apply("Slice", {all, Integers({0}), length, Integers({1})});
}

std::string OnnxBuilder::ByExample(const std::string& x, const ItemAxis& axis, const Ints& sizes) {
  const std::string shape =
      Apply("Concat", {Integers({-1}), ItemsOf(axis).length, Integers(sizes)}, "axis", 0);
  return Apply("Reshape", {x, shape});
}

std::string OnnxBuilder::AsRows(const std::string& x, size_t width) {
  return Apply("Reshape", {x, Integers({-1, static_cast<int64_t>(width)})});
}

std::string OnnxBuilder::MaskedSoftmax(const std::string& scores, const std::string& mask,
                                       int64_t axis) {
  if (mask.empty()) return Apply("Softmax", {scores}, "axis", axis);
  const std::string penalty = Mul(Apply("Sub", {mask, Floats({1})}), Floats({1e30F}));
  // The second use of the mask gives zeros to an example without items.
  return Mul(Apply("Softmax", {Add(scores, penalty)}, "axis", axis), mask);
}

}  // namespace psctl
