#include "engine/migrate/net_transfer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "engine/base/text.h"
#include "engine/migrate/namesake.h"

namespace psctl {
namespace {

// A feature, and where it lies in a net's input.
struct Feature {
  std::string name;
  size_t first = 0;
  size_t counts = 0;  // These come first, and then `width` more.
  size_t width = 0;
  std::optional<size_t> table;
};

// Each by a text that is equal for those whose values mean the same.
using Features = std::multimap<std::string, Feature>;

// `table_name` gives the name that a table has in the earlier job.
template <typename TableName>
Features ListFeatures(const NetTransfer::Net& net, TableName table_name) {
  Features features;
  for (size_t i = 0; i < net.job.slots.size(); ++i) {
    const Slot& slot = net.job.slots[i];
    std::vector<std::string> meaning = {table_name(slot.table), slot.name, slot.cross_space,
                                        std::to_string(static_cast<int>(slot.pooling))};
    for (const IdSource& source : slot.sources) {
      meaning.push_back(source.id_space ? "in " + *source.id_space : "keys");
      meaning.push_back(std::to_string(static_cast<int>(source.buckets)));
      meaning.emplace_back(AsBytes(std::span(source.boundaries)));
    }
    const size_t first = net.shape.slot_offsets[i];
    features.emplace(Join(meaning, "\n"),
                     Feature{slot.name, first, net.shape.scalar_columns[i] - first,
                             net.job.tables[slot.table].weight_width(), slot.table});
  }
  size_t first = net.shape.dense_offset;
  for (const DenseFeature& dense : net.job.dense) {
    features.emplace(
        fmt::format("{} {} {} {}", static_cast<int>(dense.transform), dense.width, dense.bins,
                    dense.column),
        Feature{dense.column, std::exchange(first, first + dense.width), 0, dense.width, {}});
  }
  return features;
}

std::string Listed(const char* title, std::vector<std::string> names) {
  constexpr size_t kMost = 8;
  if (names.empty()) return "";
  const size_t more = names.size() - std::min(names.size(), kMost);
  names.resize(names.size() - more);
  return fmt::format("; {}: {}{}", title, Printable(Join(names, ", ")),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

}  // namespace

NetTransfer::NetTransfer(const Net& from, const Net& to, const std::vector<size_t>& shared_counts) {
  if (from.shape.norm_stats_size > 0 && to.shape.norm_stats_size == 0) {
    description_ = "starts anew, because the earlier net had data_norm";
    return;
  }
  const std::string inputs = MatchInputs(from, to, shared_counts);
  if (std::any_of(inputs_.begin(), inputs_.end(), [](size_t source) { return source < kZero; })) {
    MatchSide(from.shape, to.shape);
    const bool deep = to.job.phases[to.phase].model.IsDeep();
    Sources rows = deep ? inputs_ : Sources();
    const bool trunk = deep == from.job.phases[from.phase].model.IsDeep() &&
                       MatchCross(from.shape, to.shape) &&
                       MatchLayers(from.shape.hidden, to.shape.hidden, &rows);
    for (size_t head = 0; trunk && head < to.job.heads.size(); ++head) {
      const std::optional<size_t> before = FindNamesake(from.job.heads, to.job.heads, head);
      if (!before) continue;
      MatchHead(from.shape.heads[*before], to.shape.heads[head], rows,
                from.job.phases[from.phase].model.HasLinearTerm());
    }
  }
  if (!to.job.phases[to.phase].model.HasLinearTerm()) first_scale_offset_.reset();
  loses_first_scale_ = first_scale_offset_.has_value();
  first_head_ = to.job.heads[0].name;
  description_ =
      takes_any() ? DescribeTensors(to.shape) + inputs : "starts anew, because no layer fits";
}

void NetTransfer::SetRowScale(RowScale rows, float first_scale) {
  row_scale_ = rows;
  loses_first_scale_ = first_scale_offset_ && first_scale != rows.scalar;
}

std::string NetTransfer::description() const {
  if (!loses_first_scale_) return description_;
  return fmt::format("{}; but head {} is now the first and loses its scale, so its scores change",
                     description_, Printable(first_head_));
}

// A new number would disturb what the net has learnt, so it gets no weight yet. A new embedding
// starts near zero itself, and would get no gradient through zeros.
std::string NetTransfer::MatchInputs(const Net& from, const Net& to,
                                     const std::vector<size_t>& shared_counts) {
  Features before = ListFeatures(from, [&](size_t table) { return from.job.tables[table].name; });
  const Features now = ListFeatures(to, [&](size_t table) {
    const std::optional<size_t> source = FindNamesake(from.job.tables, to.job.tables, table);
    return source ? from.job.tables[*source].name : "";
  });
  inputs_.assign(to.shape.input_width, kZero);
  input_kinds_.assign(to.shape.input_width, Input::kOther);
  std::vector<std::string> added;
  bool counts_added = false;
  bool counts_dropped = false;
  for (const auto& [meaning, feature] : now) {
    const auto weights = inputs_.begin() + static_cast<ptrdiff_t>(feature.first + feature.counts);
    const auto found = before.lower_bound(meaning);
    if (found == before.end() || found->first != meaning) {
      if (feature.table) std::fill_n(weights, feature.width, kInitial);
      added.push_back(feature.name);
      continue;
    }
    if (feature.table) {
      const auto kinds = input_kinds_.begin() + (weights - inputs_.begin());
      std::fill_n(kinds, feature.width, Input::kVector);
      *kinds = Input::kScalar;
    }
    const Feature& old = found->second;
    const size_t shared =
        std::min({old.counts, feature.counts, feature.table ? shared_counts[*feature.table] : 0});
    for (size_t i = 0; i < shared; ++i) inputs_[feature.first + i] = old.first + i;
    counts_added |= feature.counts > shared;
    counts_dropped |= old.counts > shared;
    std::iota(weights, weights + static_cast<ptrdiff_t>(feature.width), old.first + old.counts);
    before.erase(found);
  }
  if (counts_added) added.insert(added.begin(), "counts");
  std::vector<std::string> dropped(counts_dropped ? 1 : 0, "counts");
  for (const auto& [meaning, feature] : before) dropped.push_back(feature.name);
  return Listed("new inputs", added) + Listed("dropped inputs", dropped);
}

void NetTransfer::MatchSide(const NetShape& from, const NetShape& to) {
  const std::vector<size_t>& before = from.side_columns;
  Sources rows;
  for (const size_t column : to.side_columns) {
    const auto found = std::lower_bound(before.begin(), before.end(), inputs_[column]);
    rows.push_back(found != before.end() && *found == inputs_[column] ? found - before.begin()
                                                                      : kZero);
  }
  if (!before.empty()) Take(from.side_weights, to.side_weights, rows);
}

// This and the next return whether the two stacks are alike, so that what lies above fits too.
bool NetTransfer::MatchCross(const NetShape& from, const NetShape& to) {
  const auto rank = [](const CrossShape& layer) { return layer.down ? layer.up.inputs() : 0; };
  for (size_t i = 0; i < std::min(from.cross.size(), to.cross.size()); ++i) {
    const CrossShape& a = from.cross[i];
    const CrossShape& b = to.cross[i];
    if (rank(a) != rank(b)) return false;
    if (a.down && b.down) Take(a.down->weights, b.down->weights, inputs_);
    Take(a.up.weights, b.up.weights, b.down ? Sources() : inputs_, inputs_);
    Take(a.up.bias, b.up.bias, {}, inputs_);
  }
  return from.cross.size() == to.cross.size();
}

// `*rows` are those of the first layer, and become those of the next above.
bool NetTransfer::MatchLayers(const std::vector<LinearShape>& from,
                              const std::vector<LinearShape>& to, Sources* rows) {
  for (size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
    if (from[i].outputs() != to[i].outputs()) return false;
    Take(from[i].weights, to[i].weights, std::exchange(*rows, {}));
    Take(from[i].bias, to[i].bias);
  }
  return from.size() == to.size();
}

void NetTransfer::MatchHead(const HeadShape& from, const HeadShape& to, Sources rows,
                            bool had_linear_term) {
  if (!MatchLayers(from.hidden, to.hidden, &rows)) return;
  MatchLayers({from.output}, {to.output}, &rows);
  if (!had_linear_term) return;
  const auto offset = from.scale ? std::optional(from.scale->offset) : std::nullopt;
  if (to.scale) {
    scales_.push_back({offset, to.scale->offset});
  } else {
    first_scale_offset_ = offset;
  }
}

void NetTransfer::Take(const Tensor& from, const Tensor& to, Sources rows, Sources columns) {
  if (to.size() > 0) copies_.push_back({from, to, std::move(rows), std::move(columns)});
}

std::string NetTransfer::DescribeTensors(const NetShape& to) const {
  std::vector<std::string> fresh;
  for (const Tensor& tensor : to.tensors) {
    const auto is_it = [&tensor](const Copy& copy) { return copy.to.offset == tensor.offset; };
    const auto is_scale = [&tensor](const ScaleCopy& copy) { return copy.to == tensor.offset; };
    if (std::ranges::none_of(copies_, is_it) && std::ranges::none_of(scales_, is_scale)) {
      fresh.push_back(tensor.name);
    }
  }
  return fresh.empty() ? "every layer" : "the layers that fit" + Listed("new tensors", fresh);
}

// What an input column has been multiplied by.
float NetTransfer::InputFactor(size_t column) const {
  if (input_kinds_[column] == Input::kOther) return 1;
  return input_kinds_[column] == Input::kScalar ? row_scale_.scalar : row_scale_.vector;
}

// What keeps a row of weights doing what it did. The side weights are part of the linear term, and
// grow with it. Rows that read the input undo its factor; a cross layer passes that factor on.
float NetTransfer::WeightFactor(const Copy& copy, size_t row, bool keeps_statistics) const {
  if (copy.to.role == Tensor::Role::kLinearWeights) return row_scale_.scalar;
  if (copy.rows.empty()) return 1;
  // With statistics that are multiplied too, data_norm undoes all but the sign.
  return keeps_statistics ? std::copysign(1.0F, InputFactor(row)) : 1 / InputFactor(row);
}

void NetTransfer::Apply(const DenseValues& from, DenseValues* to) const {
  const auto source = [](const Sources& sources, size_t i) {
    return sources.empty() ? i : sources[i];
  };
  for (const Copy& copy : copies_) {
    for (size_t i = 0; i < copy.to.rows; ++i) {
      const size_t row = source(copy.rows, i);
      const float factor = WeightFactor(copy, i, !from.norm_stats.empty());
      for (size_t j = 0; j < copy.to.columns && row != kInitial; ++j) {
        const size_t column = source(copy.columns, j);
        float& weight = to->weights[copy.to.offset + i * copy.to.columns + j];
        if (row == kZero) {
          weight = 0;
        } else if (column < kZero) {
          weight = factor * from.weights[copy.from.offset + row * copy.from.columns + column];
        }
      }
    }
  }
  for (const ScaleCopy& scale : scales_) {
    to->weights[scale.to] = (scale.from ? from.weights[*scale.from] : 1) / row_scale_.scalar;
  }
  // The statistics are three arrays, each as wide as the input: counts, sums and sums of squares.
  const size_t width = from.norm_stats.size() / 3;
  for (size_t i = 0; i < to->norm_stats.size() && width > 0; ++i) {
    const size_t column = inputs_[i % inputs_.size()];
    if (column >= kZero) continue;
    const size_t power = i / inputs_.size();
    to->norm_stats[i] =
        from.norm_stats[power * width + column] *
        std::pow(double{InputFactor(i % inputs_.size())}, static_cast<double>(power));
  }
}

}  // namespace psctl
