#include "engine/migrate/net_transfer.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "engine/base/text.h"
#include "engine/graph/op.h"
#include "engine/migrate/input_match.h"
#include "engine/migrate/namesake.h"

namespace psctl {
namespace {

bool IsScale(const Node& node) {
  return !node.tensors.empty() && node.tensors[0].role == Tensor::Role::kScale;
}

// Counts the linear and pair terms' sums of table rows, which no weight of the net multiplies.
size_t CountUnweightedSums(const Graph& graph, std::string_view op) {
  return std::ranges::count_if(graph.nodes, [op](const Node& node) {
    return node.type->name == op && node.tensors.empty();
  });
}

// How a head makes its logit.
struct HeadParts {
  bool adds_term = false;
  std::optional<size_t> scale_offset;
};

HeadParts PartsOfHead(const Graph& graph, size_t head) {
  HeadParts parts;
  for (const Node& node : graph.nodes) {
    if (node.head != head) continue;
    parts.adds_term |= node.type->name == "add";
    if (IsScale(node)) parts.scale_offset = node.tensors[0].offset;
  }
  return parts;
}

}  // namespace

struct NetTransfer::LabelledNet {
  // Returns the key that identifies a node in both nets. The prefix of a head's tensor names
  // depends on the head's position, so the key uses the head's position in the earlier job instead.
  std::string KeyOf(const Node& node) const {
    std::string name = node.layer;
    if (node.norm) name = node.norm->name;
    if (!node.tensors.empty()) name = node.tensors[0].name;
    if (!node.head) return fmt::format("{} {}", node.type->name, name);
    if (*node.head > 0) name.erase(0, net.job.heads[*node.head].name.size() + 1);
    const std::optional<size_t> earlier = earlier_heads[*node.head];
    return fmt::format("{} {} of head {}", node.type->name, name,
                       earlier ? std::to_string(*earlier) : "new");
  }

  // Labels the next node.
  NodeLabels& Add(const Node& node) {
    std::vector<ColumnLabels> inputs;
    for (const size_t input : node.inputs) inputs.push_back(labels[input].columns);
    if (node.type->reads_tables) inputs = {input_labels};
    NodeLabels added = {node.op->LabelColumns(inputs), node.op->LabelWeightRows(inputs)};
    for (const ColumnLabel& mixture : node.op->LabelMixtures(inputs)) mixtures.insert(mixture.id);
    added.follows_inputs = node.columns_of || !added.columns.empty();
    if (added.columns.empty()) {
      const std::string key = KeyOf(node);
      for (size_t i = 0; i < node.shape.width(); ++i) {
        const uint64_t id = node.columns_of ? labels[*node.columns_of].columns[i].id : i;
        added.columns.push_back({Hash(key, id)});
      }
    }
    return labels.emplace_back(std::move(added));
  }

  const Net& net;
  const ColumnLabels& input_labels;
  std::vector<std::optional<size_t>> earlier_heads = {};  // For each head.
  std::vector<NodeLabels> labels = {};
  std::unordered_set<uint64_t> mixtures = {};
};

NetTransfer::NetTransfer(const Net& from, const Net& to, const std::vector<size_t>& shared_counts) {
  keeps_data_norm_ = from.job.phases[from.phase].data_norm;
  if (keeps_data_norm_ && !to.job.phases[to.phase].data_norm) {
    description_ = "starts anew, because the earlier net had data_norm";
    return;
  }
  description_ = "starts anew, because no layer fits";
  const InputMatch inputs =
      InputMatch::Of({from.job, from.phase}, {to.job, to.phase}, shared_counts);
  if (!inputs.any) return;

  LabelledNet before = {from, inputs.from};
  LabelledNet now = {to, inputs.to};
  for (size_t head = 0; head < from.job.heads.size(); ++head) {
    before.earlier_heads.emplace_back(head);
  }
  for (size_t head = 0; head < to.job.heads.size(); ++head) {
    std::optional<size_t> earlier = FindNamesake(from.job.heads, to.job.heads, head);
    // Under another link, the head's output would mean something else.
    if (earlier && from.job.heads[*earlier].link() != to.job.heads[head].link()) earlier.reset();
    now.earlier_heads.push_back(earlier);
  }
  std::map<std::string, size_t> earlier_nodes;
  for (const Node& node : from.graph.nodes) {
    earlier_nodes.emplace(before.KeyOf(node), before.labels.size());
    before.Add(node);
  }
  for (const Node& node : to.graph.nodes) {
    NodeLabels& labels = now.Add(node);
    const auto found = earlier_nodes.find(now.KeyOf(node));
    const bool has_namesake = found != earlier_nodes.end();
    if (node.norm && has_namesake) {
      const std::optional<NormBuffer>& norm = from.graph.nodes[found->second].norm;
      const ColumnLabels& columns = before.labels[found->second].columns;
      if (norm) norms_.push_back({*norm, *node.norm, MatchLabels(columns, labels.columns)});
    }
    if (node.tensors.empty() || IsScale(node)) continue;
    if (has_namesake &&
        TakeNode(from.graph.nodes[found->second], before.labels[found->second], node, labels)) {
      continue;
    }
    // A node that passes an input's labels on starts by changing nothing, so they still hold.
    const auto passes_on = [&](size_t input) {
      return std::ranges::equal(now.labels[input].columns, labels.columns, {}, &ColumnLabel::id,
                                &ColumnLabel::id);
    };
    if (std::ranges::any_of(node.inputs, passes_on)) continue;
    // This layer is reinitialized, so relabel its outputs: they no longer match the earlier
    // layer's.
    for (ColumnLabel& label : labels.columns) label.id = Hash("new", label.id);
  }
  if (!takes_any()) return;
  MatchScales(from, to);
  loses_first_scale_ = first_scale_offset_.has_value();
  first_head_ = to.job.heads[0].name;
  description_ = DescribeTensors(to.graph.shape) + inputs.description;
  const auto changes = [&](std::string_view op) {
    return CountUnweightedSums(from.graph, op) != CountUnweightedSums(to.graph, op);
  };
  if (changes("sum") || changes("pair_sum") || changes("column_products")) {
    description_ += "; a linear or pair term is added or dropped, so the scores change";
  } else if (std::ranges::any_of(before.mixtures,
                                 [&](uint64_t id) { return !now.mixtures.contains(id); })) {
    description_ += "; a layer norm or pairs of fields have other inputs, so the scores change";
  }
}

// If an id occurs several times, the occurrences are matched in their order.
NetTransfer::Matches NetTransfer::MatchLabels(const ColumnLabels& from, const ColumnLabels& to) {
  std::unordered_map<uint64_t, std::vector<size_t>> unmatched;
  for (size_t i = from.size(); i-- > 0;) unmatched[from[i].id].push_back(i);
  Matches matches;
  for (const ColumnLabel& label : to) {
    Match& match = matches.emplace_back(Match{std::nullopt, label});
    std::vector<size_t>& candidates = unmatched[label.id];
    if (candidates.empty()) continue;
    match.earlier = candidates.back();
    candidates.pop_back();
  }
  return matches;
}

bool NetTransfer::TakeNode(const Node& from, const NodeLabels& from_labels, const Node& to,
                           const NodeLabels& to_labels) {
  const Matches rows = MatchLabels(from_labels.weight_rows, to_labels.weight_rows);
  const auto is_matched = [](const Match& match) { return match.earlier.has_value(); };
  const Matches columns = MatchLabels(from_labels.columns, to_labels.columns);
  if (from.tensors.size() != to.tensors.size() ||
      from_labels.follows_inputs != to_labels.follows_inputs ||
      (to_labels.follows_inputs ? std::ranges::none_of(columns, is_matched)
                                : from.shape.width() != to.shape.width()) ||
      (!rows.empty() && std::ranges::none_of(rows, is_matched))) {
    return false;
  }
  for (size_t i = 0; i < to.tensors.size(); ++i) {
    const Tensor& tensor = to.tensors[i];
    const bool has_rows = tensor.IsPenalized() || tensor.role == Tensor::Role::kPositions;
    copies_.push_back({from.tensors[i], tensor, has_rows ? rows : Matches{{0}}, columns});
  }
  return true;
}

// A head keeps its scale only if it keeps its output layer, because the two were trained together.
void NetTransfer::MatchScales(const Net& from, const Net& to) {
  for (size_t head = 0; head < to.job.heads.size(); ++head) {
    const std::optional<size_t> earlier = FindNamesake(from.job.heads, to.job.heads, head);
    const auto is_its_bias = [&](const Copy& copy) {
      return copy.to.offset == to.graph.shape.head_biases[head];
    };
    if (!earlier || std::ranges::none_of(copies_, is_its_bias)) continue;
    const HeadParts before = PartsOfHead(from.graph, *earlier);
    const HeadParts now = PartsOfHead(to.graph, head);
    if (!before.adds_term || !now.adds_term) continue;
    if (now.scale_offset) {
      scales_.push_back({before.scale_offset, *now.scale_offset});
    } else {
      first_scale_offset_ = before.scale_offset;
    }
  }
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

std::string NetTransfer::DescribeTensors(const NetShape& to) const {
  std::vector<std::string> fresh;
  for (const Tensor& tensor : to.tensors) {
    const auto is_it = [&tensor](const Copy& copy) { return copy.to.offset == tensor.offset; };
    const auto is_scale = [&tensor](const ScaleCopy& copy) { return copy.to == tensor.offset; };
    if (std::ranges::none_of(copies_, is_it) && std::ranges::none_of(scales_, is_scale)) {
      fresh.push_back(tensor.name);
    }
  }
  return fresh.empty() ? "every layer" : "the layers that fit" + ListNames("new tensors", fresh);
}

// Returns the factor by which scaling the tables' rows multiplies an input column.
float NetTransfer::InputFactor(ColumnLabel::Source source) const {
  if (source == ColumnLabel::Source::kOther) return 1;
  return source == ColumnLabel::Source::kScalar ? row_scale_.scalar : row_scale_.vector;
}

// Returns the factor for a row of weights that compensates for scaling the tables' rows. The linear
// term's own weights are scaled like the rest of that term. Other rows undo their input column's
// factor.
float NetTransfer::WeightFactor(const Copy& copy, const Match& row) const {
  if (copy.to.role == Tensor::Role::kLinearWeights) return row_scale_.scalar;
  const float factor = InputFactor(row.label.source);
  // data_norm's statistics are scaled too, which cancels all of the factor but its sign.
  return keeps_data_norm_ ? std::copysign(1.0F, factor) : 1 / factor;
}

void NetTransfer::Apply(const DenseValues& from, DenseValues* to) const {
  for (const Copy& copy : copies_) {
    for (size_t i = 0; i < copy.to.rows; ++i) {
      const Match& row = copy.rows[i];
      float* weights = &to->weights[copy.to.offset + i * copy.to.columns];
      if (!row.earlier) {
        // A new input gets zero weights, so that it does not disturb what the layer has learnt. A
        // new embedding keeps its initial weights: it starts near zero, and zero weights would
        // block its gradient.
        if (!row.label.is_untrained) std::fill_n(weights, copy.to.columns, 0.0F);
        continue;
      }
      const float* earlier = &from.weights[copy.from.offset + *row.earlier * copy.from.columns];
      const float factor = WeightFactor(copy, row);
      for (size_t j = 0; j < copy.to.columns; ++j) {
        if (const auto column = copy.columns[j].earlier) weights[j] = factor * earlier[*column];
      }
    }
  }
  for (const ScaleCopy& scale : scales_) {
    to->weights[scale.to] = (scale.from ? from.weights[*scale.from] : 1) / row_scale_.scalar;
  }
  // The three arrays of a norm are counts, sums and sums of squares.
  for (const NormCopy& norm : norms_) {
    for (size_t i = 0; i < norm.to.size(); ++i) {
      const Match& column = norm.columns[i % norm.to.width];
      if (!column.earlier) continue;
      const size_t power = i / norm.to.width;
      to->norm_stats[norm.to.offset + i] =
          from.norm_stats[norm.from.offset + power * norm.from.width + *column.earlier] *
          std::pow(double{InputFactor(column.label.source)}, static_cast<double>(power));
    }
  }
}

}  // namespace psctl
