#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/graph/column_label.h"
#include "engine/graph/graph.h"
#include "engine/migrate/row_scale.h"

namespace psctl {

// How as much as fits of an earlier job's net becomes part of another. A layer takes the tensors of
// the earlier layer with its name, if that has the same width and some of the same inputs. The rows
// of its weights are matched by the labels of those inputs.
class NetTransfer {
 public:
  struct Net {
    const Job& job;  // Only its tables' count_columns are needed of its plugins.
    size_t phase;
    const Graph& graph;
  };

  // `shared_counts` is as in TableTransfer, for each of the new job's tables.
  NetTransfer(const Net& from, const Net& to, const std::vector<size_t>& shared_counts);

  bool takes_any() const { return !copies_.empty(); }

  // "every layer; new inputs: city"
  std::string description() const;

  // If the first head was a later one before: where its scale lies in the earlier weights. This net
  // has no tensor for it, so the head keeps its scores only if the rows take that scale.
  std::optional<size_t> first_scale_offset() const { return first_scale_offset_; }

  // Says that the rows are multiplied by `rows`, so that Apply makes up for it. `first_scale` is
  // the earlier weight at first_scale_offset(), or 1 without one.
  void SetRowScale(RowScale rows, float first_scale);

  // REQUIRES: `to` holds its net's initial values.
  void Apply(const DenseValues& from, DenseValues* to) const;

 private:
  // One row or column of a new tensor or norm, and the earlier one that it takes, if any.
  struct Match {
    std::optional<size_t> earlier;
    ColumnLabel label = {};
  };
  using Matches = std::vector<Match>;

  struct Copy {
    Tensor from;
    Tensor to;
    Matches rows;
    Matches columns;
  };

  struct NormCopy {
    NormBuffer from;
    NormBuffer to;
    Matches columns;
  };

  // A head's scale. That of the earlier first head is 1, and has no offset.
  struct ScaleCopy {
    std::optional<size_t> from;
    size_t to;
  };

  // The labels of a node's output columns, and of the rows of its weights.
  struct NodeLabels {
    ColumnLabels columns;
    ColumnLabels weight_rows;
  };

  // A graph whose nodes are being labelled, in their order.
  struct LabelledNet;

  static Matches MatchLabels(const ColumnLabels& from, const ColumnLabels& to);

  // Returns whether the new node takes the earlier one's tensors.
  bool TakeNode(const Node& from, const NodeLabels& from_labels, const Node& to,
                const NodeLabels& to_labels);
  void MatchScales(const Net& from, const Net& to);
  std::string DescribeTensors(const NetShape& to) const;

  float InputFactor(ColumnLabel::Source source) const;
  float WeightFactor(const Copy& copy, const Match& row) const;

  std::vector<Copy> copies_;
  std::vector<NormCopy> norms_;
  std::vector<ScaleCopy> scales_;
  std::optional<size_t> first_scale_offset_;
  RowScale row_scale_;
  bool loses_first_scale_ = false;
  std::string first_head_;
  std::string description_;
};

}  // namespace psctl
