#pragma once

#include "engine/graph/op_call.h"

namespace psctl {

// Sums columns of a matrix over its rows, in a fixed order, as the gradient of a bias needs.
class ColumnSums {
 public:
  // `device` must outlive this.
  explicit ColumnSums(Device& device) : device_(device), pieces_(device) {}

  // Writes sums[columns.count]. It sets `columns.pieces` itself.
  void Sum(kernel::SumColumns columns, float* sums) {
    const size_t pieces = kernel::CountPieces(columns.rows);
    columns.pieces = pieces_.Room(pieces * columns.count);
    device_.Launch({pieces, columns.count}, columns);
    device_.Launch({1, columns.count},
                   kernel::SumPieces<float>{columns.pieces, pieces, columns.count, sums});
  }

  // Writes the sum of each column of x, which has the size of the call's output. Unless `factors`
  // is null, each number is first multiplied by its own factor.
  void SumLikeOutput(const OpCall& call, const float* x, const float* factors, float* sums);

 private:
  Device& device_;
  DeviceArray<float> pieces_;
};

}  // namespace psctl
