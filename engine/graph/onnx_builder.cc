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

}  // namespace psctl
