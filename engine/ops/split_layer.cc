#include "engine/ops/split_layer.h"

namespace psctl {

void SplitLayer::Multiply(Product product) {
  product.recurs = true;
  product.precision = precision_;
  device_.Multiply(product);
}

float* SplitLayer::Measure(Side side) {
  const size_t own_rows = rank_rows_[ranks_.rank()];
  own_sizes_.clear();
  all_sizes_.clear();
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    own_sizes_.push_back(own_rows * Partition{rank, ranks_.size()}.SliceSize(side.width) *
                         sizeof(float));
    all_sizes_.push_back(rank_rows_[rank] * (side.sliced ? weights_.held : side.width) *
                         sizeof(float));
  }
  return side.sliced ? blocks_.Room(own_rows * side.width) : nullptr;
}

template <typename Copy>
void SplitLayer::ForEachBlock(Side side, Copy copy) {
  const size_t own_rows = rank_rows_[ranks_.rank()];
  for (Partition part = {0, ranks_.size()}; part.index < part.count; ++part.index) {
    const size_t first = part.SliceBegin(side.width);
    const size_t width = part.SliceSize(side.width);
    device_.Launch({own_rows, width}, copy(first, blocks_.data() + own_rows * first, width));
  }
}

Status SplitLayer::Spread(Side side, const float* own, float* all) {
  const float* blocks = Measure(side);
  if (side.sliced) {
    ForEachBlock(side, [&](size_t first, float* block, size_t width) {
      return kernel::CopyBlock{own + first, side.width, block, width};
    });
  }
  PSCTL_TRY(device_.Wait());
  return side.sliced ? ranks_.AllToAll(blocks, own_sizes_, all, all_sizes_)
                     : ranks_.AllGather(own, all, all_sizes_);
}

Status SplitLayer::Collect(Side side, const float* all, float* own) {
  float* blocks = Measure(side);
  PSCTL_TRY(device_.Wait());
  if (!side.sliced) return ranks_.ReduceScatter(all, all_sizes_, own);
  PSCTL_TRY(ranks_.AllToAll(all, all_sizes_, blocks, own_sizes_));
  ForEachBlock(side, [&](size_t first, const float* block, size_t width) {
    return kernel::CopyBlock{block, width, own + first, side.width};
  });
  return {};
}

Status SplitLayer::Forward(std::span<const size_t> rank_rows, Precision precision,
                           const float* slice, const float* x, float* y) {
  rank_rows_ = rank_rows;
  precision_ = precision;
  const size_t rows = Total(rank_rows);
  const size_t in = weights_.held_rows();
  const size_t out = weights_.held_columns();
  PSCTL_TRY(Spread(inputs(), x, all_x_.Room(rows * in)));
  Multiply({rows, out, in, {all_x_.data()}, {slice}, all_y_.Room(rows * out)});
  return Collect(outputs(), all_y_.data(), y);
}

Status SplitLayer::Backward(const float* slice, const float* dy, float* slice_gradient,
                            std::optional<float*> dx) {
  const size_t rows = Total(rank_rows_);
  const size_t in = weights_.held_rows();
  const size_t out = weights_.held_columns();
  PSCTL_TRY(Spread(outputs(), dy, all_y_.data()));
  if (slice_gradient != nullptr) {
    Multiply({in, out, rows, {all_x_.data(), true}, {all_y_.data()}, slice_gradient});
  }
  if (!dx) return {};
  Multiply({rows, in, out, {all_y_.data()}, {slice, true}, all_dx_.Room(rows * in)});
  return Collect(inputs(), all_dx_.data(), *dx);
}

}  // namespace psctl
