#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/model/net_shape.h"

namespace psctl {

// How as much as fits of an earlier job's net becomes part of another. Inputs are matched by their
// features, and a layer is taken if it and all below it have the same widths as before.
class NetTransfer {
 public:
  struct Net {
    const Job& job;  // Only its tables' count_columns are needed of its plugins.
    size_t phase;
    const NetShape& shape;
  };

  // `shared_counts` is as in TableTransfer, for each of the new job's tables.
  NetTransfer(const Net& from, const Net& to, const std::vector<size_t>& shared_counts);

  bool takes_any() const { return !copies_.empty(); }

  // "every layer; new inputs: city"
  const std::string& description() const { return description_; }

  // REQUIRES: `to` holds its net's initial values.
  void Apply(const DenseValues& from, DenseValues* to) const;

 private:
  // For each row or column of a new tensor, the earlier one's, or one of these two.
  using Sources = std::vector<size_t>;
  static constexpr size_t kInitial = SIZE_MAX;
  static constexpr size_t kZero = SIZE_MAX - 1;

  struct Copy {
    Tensor from;
    Tensor to;
    Sources rows;  // These two are empty where each keeps its place.
    Sources columns;
  };

  std::string MatchInputs(const Net& from, const Net& to, const std::vector<size_t>& shared_counts);
  void MatchSide(const NetShape& from, const NetShape& to);
  bool MatchCross(const NetShape& from, const NetShape& to);
  bool MatchLayers(const std::vector<LinearShape>& from, const std::vector<LinearShape>& to,
                   Sources* rows);
  void MatchHead(const HeadShape& from, const HeadShape& to, Sources rows);
  void Take(const Tensor& from, const Tensor& to, Sources rows = {}, Sources columns = {});
  std::string DescribeTensors(const NetShape& to) const;

  Sources inputs_;
  std::vector<Copy> copies_;
  std::string description_;
};

}  // namespace psctl
