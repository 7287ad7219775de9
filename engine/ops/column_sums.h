#pragma once

#include "engine/device/device.h"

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

 private:
  Device& device_;
  DeviceArray<float> pieces_;
};

}  // namespace psctl
