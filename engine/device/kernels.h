// The bodies of all kernels. Each computes one cell of a grid of rows and columns, and shares
// nothing with the other cells. So the same source runs on a GPU and on the host, and no result
// depends on the order of the cells. A cell belongs to one thread, or to a team as in team.h.
// Matrices are row-major. An array may be null where it says so.
#pragma once

#include <variant>

#include "engine/base/random.h"
#include "engine/device/attention_kernels.h"
#include "engine/device/id_kernels.h"
#include "engine/device/item_kernels.h"
#include "engine/device/norm_kernels.h"
#include "engine/device/training_kernels.h"

namespace psctl::kernel {

// Long sums take two launches: the first sums pieces of this many terms, and the second adds up the
// pieces.
inline constexpr size_t kPieceTerms = 32;

constexpr size_t CountPieces(size_t terms) { return (terms + kPieceTerms - 1) / kPieceTerms; }

// Grid: [1][values].
struct Zero {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t i) const { y[i] = 0; }

  float* y;
};

// Grid: [1][values].
struct Add {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t i) const { y[i] = a[i] + b[i]; }

  const float* a;
  const float* b;
  float* y;
};

// Grid: [1][values].
struct Multiply {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t i) const { y[i] = a[i] * b[i]; }

  const float* a;
  const float* b;
  float* y;
};

// Grid: [rows][columns] of a block. Each matrix has its own width.
struct CopyBlock {
  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    to[row * to_width + column] = from[row * from_width + column];
  }

  const float* from;
  size_t from_width;
  float* to;
  size_t to_width;
};

// Grid: [rows][count]. y has the listed columns of x.
struct GatherColumns {
  PSCTL_PORTABLE void operator()(size_t row, size_t i) const {
    y[row * count + i] = x[row * width + columns[i]];
  }

  const float* x;
  size_t width;
  const size_t* columns;
  size_t count;
  float* y;
};

// Grid: [rows][count]. The backward pass of GatherColumns, which adds to dx. No column is listed
// twice.
struct ScatterColumns {
  PSCTL_PORTABLE void operator()(size_t row, size_t i) const {
    dx[row * width + columns[i]] += dy[row * count + i];
  }

  const float* dy;
  const size_t* columns;
  size_t count;
  float* dx;
  size_t width;
};

// Some columns of a matrix that is `width` wide, each with a weight.
struct WeightedColumns {
  PSCTL_PORTABLE size_t At(size_t row, size_t i) const {
    return row * width + (columns ? columns[i] : i);
  }

  size_t width;
  const size_t* columns;  // Null selects the first `count` columns.
  size_t count;
  const float* weights;  // Null means that every weight is 1.
};

// Grid: [rows][1]. Each row's weighted sum of some of its columns.
struct SumRow {
  PSCTL_PORTABLE void operator()(size_t row, size_t /*column*/) const {
    float sum = 0;
    for (size_t i = 0; i < of.count; ++i) {
      sum += (of.weights ? of.weights[i] : 1) * x[of.At(row, i)];
    }
    y[row] = sum;
  }

  const float* x;
  WeightedColumns of;
  float* y;
};

// Grid: [rows][count]. The backward pass of SumRow, which adds to dx. No column is listed twice.
struct SpreadOverRow {
  PSCTL_PORTABLE void operator()(size_t row, size_t i) const {
    dx[of.At(row, i)] += (of.weights ? of.weights[i] : 1) * dy[row];
  }

  const float* dy;
  WeightedColumns of;
  float* dx;
};

// Grid: [rows][1]. Each row's sum of the products of `count` pairs of its columns.
struct SumColumnProducts {
  PSCTL_PORTABLE void operator()(size_t row, size_t /*column*/) const {
    float sum = 0;
    for (size_t i = 0; i < count; ++i) sum += x[row * width + left[i]] * x[row * width + right[i]];
    y[row] = sum;
  }

  const float* x;
  size_t width;
  const size_t* left;
  const size_t* right;
  size_t count;
  float* y;
};

// Grid: [rows][width]. The backward pass of SumColumnProducts, which adds to dx.
struct AddPartners {
  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    float sum = 0;
    for (size_t i = begins[column]; i < begins[column + 1]; ++i) {
      sum += x[row * width + partners[i]];
    }
    dx[row * width + column] += dy[row] * sum;
  }

  const float* x;
  size_t width;
  const size_t* begins;    // [width + 1], in `partners`.
  const size_t* partners;  // The columns that each column is multiplied with.
  const float* dy;
  float* dx;
};

// Grid: [pieces of the rows][count]. Weighted sums of some columns.
struct SumColumns {
  PSCTL_PORTABLE void operator()(size_t piece, size_t i) const {
    const size_t column = columns ? columns[i] : i;
    float sum = 0;
    for (size_t row = piece * kPieceTerms; row < rows && row < (piece + 1) * kPieceTerms; ++row) {
      const size_t at = row * width + column;
      sum += (weights ? weights[row] : 1) * (factors ? factors[at] : 1) * x[at];
    }
    pieces[piece * count + i] = sum;
  }

  const float* x;
  size_t rows;
  size_t width;
  const size_t* columns;  // Null selects the first `count` columns.
  size_t count;
  const float* weights = nullptr;  // [rows]. Null means that every weight is 1.
  const float* factors = nullptr;  // One for each number of x, or null.
  float* pieces = nullptr;
};

// Grid: [1][width], of teams. Adds up pieces[count][width].
template <typename T>
struct SumPieces {
  template <typename Team = OneThread>
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t column, Team team = {}) const {
    const T sum = team.Sum(count, [&](size_t piece) { return pieces[piece * width + column]; });
    team.Once([&] { sums[column] = sum; });
  }

  const T* pieces;
  size_t count;
  size_t width;
  T* sums;
};

// Grid: [pieces of the rows][width]. Computes what each piece adds to a norm's count (N), sum (S)
// and sum of squared deviations (Q), as [pieces][3][width].
struct MeasureColumns {
  PSCTL_PORTABLE void operator()(size_t piece, size_t column) const {
    const size_t first = piece * kPieceTerms;
    const size_t count = rows - first < kPieceTerms ? rows - first : kPieceTerms;
    double sum = 0;
    double squares = 0;
    for (size_t row = first; row < first + count; ++row) {
      const double deviation = double{x[row * width + column]} - means[column];
      sum += x[row * width + column];
      squares += deviation * deviation + epsilon;
    }
    pieces[3 * piece * width + column] = static_cast<double>(count);
    pieces[(3 * piece + 1) * width + column] = sum;
    pieces[(3 * piece + 2) * width + column] = squares;
  }

  const float* x;
  size_t rows;
  size_t width;
  const float* means;
  double epsilon;
  double* pieces;
};

// Grid: [rows][width].
struct Normalize {
  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    y[row * width + column] = (x[row * width + column] - means[column]) * scales[column];
  }

  const float* x;
  size_t width;
  const float* means;
  const float* scales;
  float* y;
};

// Grid: [rows][width], in place.
struct ScaleColumns {
  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    y[row * width + column] *= scales[column];
  }

  float* y;
  size_t width;
  const float* scales;
};

// Grid: [rows][width], in place.
struct AddBias {
  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    y[row * width + column] += bias[column];
  }

  float* y;
  size_t width;
  const float* bias;
};

enum class Function { kRelu, kSigmoid, kTanh };

// Grid: [1][values]. Each function lets a NaN through, so that divergence shows in the loss.
struct Activate {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t i) const {
    if (function == Function::kRelu) {
      y[i] = x[i] < 0 ? 0 : x[i];
    } else {
      y[i] = function == Function::kTanh ? std::tanh(x[i]) : 1 / (1 + std::exp(-x[i]));
    }
  }

  Function function;
  const float* x;
  float* y;
};

// Grid: [1][values]. The backward pass of Activate, in place.
struct ActivationGradient {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t i) const {
    if (function == Function::kRelu) {
      dy[i] = y[i] > 0 ? dy[i] : 0;
    } else {
      dy[i] *= function == Function::kTanh ? 1 - y[i] * y[i] : y[i] * (1 - y[i]);
    }
  }

  Function function;
  const float* y;
  float* dy;
};

// Grid: [rows][width / 4, rounded up], in place. Dropout: each 64-bit random number decides four
// units.
struct Drop {
  PSCTL_PORTABLE void operator()(size_t row, size_t draw) const {
    const size_t example = items.examples ? items.examples[row] : row;
    const size_t earlier_items = items.examples ? row - items.begins[example] : 0;
    Random random(seed, step, first_row + example);
    random.Skip(earlier_items * ((width + 3) / 4) + draw);
    uint64_t bits = random.Next();
    for (size_t i = 4 * draw; i < width && i < 4 * draw + 4; ++i, bits >>= 16) {
      y[row * width + i] *=
          static_cast<float>(bits & 0xffff) + 1 <= rate * 65536 ? 0 : 1 / (1 - rate);
    }
  }

  float* y;
  size_t width;
  float rate;
  uint64_t seed;
  uint64_t step;
  size_t first_row;
  Items items = {};  // Null if y has a row for each example.
};

// Grid: [rows][m * n]. For each row of a batch, c[m][n] = a[m][k] * b[k][n].
struct BatchedProduct {
  // Each row's matrix has its element (i, j) at i * down + j * across.
  struct Matrices {
    const float* values;
    size_t down;
    size_t across;
  };

  PSCTL_PORTABLE void operator()(size_t row, size_t cell) const {
    const float* left = a.values + row * m * k + cell / n * a.down;
    const float* right = b.values + row * k * n + cell % n * b.across;
    float sum = 0;
    for (size_t l = 0; l < k; ++l) sum += left[l * a.across] * right[l * b.down];
    c[row * m * n + cell] = sum;
  }

  size_t m;
  size_t n;
  size_t k;
  Matrices a;
  Matrices b;
  float* c;
};

using Any =
    std::variant<WeighIds, Pool, SumPairs, Unpool, UnpoolPairs, AddKeyPieces, Zero, Add, Multiply,
                 CopyBlock, GatherColumns, ScatterColumns, SumRow, SpreadOverRow, SumColumns,
                 SumPieces<float>, SumPieces<double>, MeasureColumns, Normalize, ScaleColumns,
                 AddBias, Activate, ActivationGradient, Drop, BatchedProduct, GatherList,
                 ScatterLists, RepeatForItems, SumItems, SoftmaxOfItems, ScoreGradient,
                 AddPositions, SumByPosition, Attend, QueryGradient, KeyAndValueGradients, FitBatch,
                 BatchNormGradient, NormalizeRow, RowNormGradient, Affine, Leak, LeakGradient,
                 SumColumnProducts, AddPartners, ReadNormStats, ScaleAndAdd, SumSquares, AdamStep,
                 AdamD2SumStep, MergeNormStats>;

struct Grid {
  size_t rows;
  size_t columns;
};

// How many of a GPU's threads each cell takes.
template <typename Body>
inline constexpr size_t kCellThreads = kUsesTeam<Body> ? kWarpThreads : 1;

// The work of one GPU thread: a grid-stride loop, so that one launch can cover a grid of any size.
// The threads of a team take the same cells. REQUIRES: `threads` is a multiple of kWarpThreads.
template <typename Body, typename Team>
PSCTL_PORTABLE void RunShare(const Body& body, Grid grid, size_t thread, size_t threads,
                             [[maybe_unused]] Team team) {
  const size_t stride = threads / kCellThreads<Body>;
  for (size_t cell = thread / kCellThreads<Body>; cell < grid.rows * grid.columns; cell += stride) {
    if constexpr (kUsesTeam<Body>) {
      body(cell / grid.columns, cell % grid.columns, team);
    } else {
      body(cell / grid.columns, cell % grid.columns);
    }
  }
}

}  // namespace psctl::kernel
