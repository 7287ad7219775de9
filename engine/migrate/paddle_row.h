// A line of a sparse table that PaddlePaddle saved. man/psctl-warm-start.7.md has the columns.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/job/job.h"

namespace psctl {

// Paddle's files do not describe their layout, so it is inferred from the destination table's
// settings. Not thread-safe.
class PaddleRow {
 public:
  enum class Order {
    kCommon,  // CtrCommonAccessor and SparseAccessor.
    kDouble,  // CtrDoubleAccessor.
  };

  // Fails, as kInvalidArgument, if the table's optimizers are not Paddle's.
  static Result<PaddleRow> For(const Job& job, size_t table, Order order);

  // The layout of a parsed row, with the field names of the `ctr` accessor.
  const RowLayout& layout() const { return layout_; }

  // Failures are kBadRow. The result is valid until the next call.
  Result<psctl_rows> Parse(std::string_view line);

 private:
  // Consecutive numbers of a line that form one field.
  struct Columns {
    enum class Kind { kAny, kNotNegative, kAge, kSlot, kIgnored };

    const char* name;
    Kind kind;
    size_t count;
    RowField field = {};
  };

  PaddleRow() = default;
  void Add(Columns columns, uint32_t type, bool in_tail);
  Status Store(const Columns& columns, size_t i, std::string_view text);
  Status WrongWidth(size_t numbers) const;

  Order order_ = Order::kCommon;
  std::string setting_;
  std::map<double, uint64_t> features_;  // Maps Paddle's slot number to an index in Job::slots.
  RowLayout layout_;
  std::vector<Columns> columns_;
  size_t head_numbers_ = 0;
  size_t tail_numbers_ = 0;

  std::vector<std::string_view> words_;
  uint64_t key_ = 0;
  std::string head_;
  std::string tail_;
  void* head_pointer_ = nullptr;
  void* tail_pointer_ = nullptr;
};

}  // namespace psctl
