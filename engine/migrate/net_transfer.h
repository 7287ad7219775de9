#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/graph/column_label.h"
#include "engine/graph/graph.h"
#include "engine/migrate/row_scale.h"

namespace psctl {

// Copies as much as fits of an earlier job's net into a new net. A layer takes the tensors of the
// earlier layer with the same name, if both have the same width and share some inputs. Weight rows
// are matched by the labels of those inputs.
class NetTransfer {
 public:
  struct Net {
    const Job& job;  // Of the fields that plugins fill in, only count_columns is needed.
    size_t phase;
    const Graph& graph;
  };

  // `shared_counts` holds TableTransfer::shared_counts() for each of the new job's tables.
  NetTransfer(const Net& from, const Net& to, const std::vector<size_t>& shared_counts);

  bool takes_any() const { return !copies_.empty(); }

  // Says what is transferred, for example "every layer; new inputs: city".
  std::string description() const;

  // If the new first head was not first in the earlier job, returns the offset of its scale in the
  // earlier weights. A first head has no scale tensor, so it keeps its scores only if that scale is
  // folded into the tables' rows.
  std::optional<size_t> first_scale_offset() const { return first_scale_offset_; }

  // Records that the tables' rows are multiplied by `rows`, so that Apply compensates.
  // `first_scale` is the earlier weight at first_scale_offset(), or 1 if there is no such offset.
  void SetRowScale(RowScale rows, float first_scale);

  // Copies the matched values. REQUIRES: `to` holds the new net's initial values.
  void Apply(const DenseValues& from, DenseValues* to) const;

 private:
  // A row or column of a new tensor or norm, with the index that it is copied from, if any.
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

  // The offsets of a head's scale in both nets. `from` is empty for the earlier first head, whose
  // scale is implicitly 1.
  struct ScaleCopy {
    std::optional<size_t> from;
    size_t to;
  };

  // The labels of a node's output columns, and of the rows of its weights.
  struct NodeLabels {
    ColumnLabels columns;
    ColumnLabels weight_rows;
    bool follows_inputs = false;  // Whether the columns are those of other nodes, and may change.
  };

  // A graph whose nodes are being labelled, in their order.
  struct LabelledNet;

  static Matches MatchLabels(const ColumnLabels& from, const ColumnLabels& to);

  // Plans copies of the earlier node's tensors if they fit the new node. Returns whether they fit.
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
  bool keeps_data_norm_ = false;
  bool loses_first_scale_ = false;
  std::string first_head_;
  std::string description_;
};

}  // namespace psctl
