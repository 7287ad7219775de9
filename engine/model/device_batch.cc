#include "engine/model/device_batch.h"

#include <algorithm>

namespace psctl {

DeviceBatch::DeviceBatch(Device& device, const Job& job, const Phase& phase, const NetShape& shape)
    : device_(device), job_(job), phase_(phase), shape_(shape) {
  for (const TableSpec& table : job.tables) {
    if (phase.model.HasPairTerm()) dim_ = std::max(dim_, table.dim);
    tables_.push_back({DeviceArray<uint32_t>(device), DeviceArray<uint32_t>(device),
                       DeviceArray<uint32_t>(device), DeviceArray<float>(device)});
  }
  std::vector<uint32_t> slot_of_column;
  for (size_t slot = 0; slot < job.slots.size(); ++slot) {
    const TableSpec& table = job.tables[job.slots[slot].table];
    slot_of_column.resize(shape.scalar_columns[slot] + table.weight_width(),
                          static_cast<uint32_t>(slot));
    slot_list_.push_back({0, table.pull_width(), table.count_columns, table.dim,
                          shape.scalar_columns[slot],
                          job.slots[slot].pooling == Slot::Pooling::kMean});
  }
  slot_of_column_.Upload(slot_of_column);
  scalar_columns_.Upload(shape.scalar_columns);
}

void DeviceBatch::Pool(const Step& step, float* input) {
  const Rows& rows = step.batch;
  rows_ = rows.count;
  table_offsets_.assign(1, 0);
  for (const TableStep& table : step.tables) {
    table_offsets_.push_back(table_offsets_.back() + table.rows.size());
  }
  for (size_t slot = 0; slot < slot_list_.size(); ++slot) {
    slot_list_[slot].rows_offset = table_offsets_[job_.slots[slot].table];
  }
  batch_ = {slots_.Upload(slot_list_),           slot_list_.size(),
            offsets_.Upload(rows.offsets),       numbers_.Upload(step.key_numbers),
            pulled_.Room(table_offsets_.back()), factors_.Room(rows.keys.size()),
            cells_.Room(rows.keys.size())};
  device_.Launch(
      {rows_, batch_.slot_count},
      kernel::WeighIds{batch_, rows.weighted ? key_weights_.Upload(rows.key_weights) : nullptr});
  for (size_t index = 0; index < step.tables.size(); ++index) {
    const std::vector<float>& pulled = step.tables[index].rows;
    device_.Upload(pulled.data(), pulled.size() * sizeof(float),
                   pulled_.data() + table_offsets_[index]);
  }
  device_.Launch({rows_, shape_.dense_offset},
                 kernel::Pool{batch_, slot_of_column_.data(), input, shape_.input_width});
  device_.Launch({rows_, rows.dense_width},
                 kernel::CopyBlock{dense_.Upload(rows.dense), rows.dense_width,
                                   input + shape_.dense_offset, shape_.input_width});
}

void DeviceBatch::AddTerms(const float* input, float* terms) {
  device_.Launch({rows_, 1}, kernel::AddColumns{input, shape_.input_width, scalar_columns_.data(),
                                                nullptr, batch_.slot_count, terms});
  if (dim_ == 0) return;
  device_.Launch({rows_, dim_}, kernel::SumPairs{batch_, dim_, vector_sums_.Room(rows_ * dim_),
                                                 pairs_.Room(rows_ * dim_)});
  device_.Launch({rows_, 1},
                 kernel::AddColumns{pairs_.data(), dim_, nullptr, nullptr, dim_, terms});
}

// A key's gradient is then a sum in a fixed order, which atomic additions would not give.
void DeviceBatch::SortIds(const Step& step, size_t table) {
  const Rows& rows = step.batch;
  const auto for_each_id = [&](auto visit) {
    for (size_t slot = 0; slot < job_.slots.size(); ++slot) {
      for (size_t row = 0; job_.slots[slot].table == table && row < rows.count; ++row) {
        for (size_t id = rows.KeysBegin(row, slot); id < rows.KeysBegin(row, slot + 1); ++id) {
          visit(static_cast<uint32_t>(id), next_id_[step.key_numbers[id]]);
        }
      }
    }
  };
  next_id_.assign(step.tables[table].keys().size(), 0);
  for_each_id([](uint32_t /*id*/, uint32_t& count) { ++count; });
  piece_begins_.clear();
  key_begins_.assign(1, 0);
  uint32_t total = 0;
  for (uint32_t& next : next_id_) {
    const uint32_t count = std::exchange(next, total);
    for (uint32_t i = 0; i < count; i += kernel::kPieceTerms) piece_begins_.push_back(total + i);
    key_begins_.push_back(static_cast<uint32_t>(piece_begins_.size()));
    total += count;
  }
  piece_begins_.push_back(total);
  ids_.resize(total);
  for_each_id([this](uint32_t id, uint32_t& next) { ids_[next++] = id; });
}

void DeviceBatch::Unpool(const float* dinput, const float* dterms, Step* step) {
  for (size_t index = 0; index < tables_.size(); ++index) {
    if (phase_.pushes[index] == Phase::Push::kNone) continue;
    SortIds(*step, index);
    TableWork& work = tables_[index];
    const size_t width = job_.tables[index].weight_width();
    const size_t pieces = piece_begins_.size() - 1;
    const size_t keys = key_begins_.size() - 1;
    device_.Launch({pieces, width}, kernel::Unpool{batch_, work.ids.Upload(ids_),
                                                   work.piece_begins.Upload(piece_begins_), dinput,
                                                   dterms, vector_sums_.data(), shape_.input_width,
                                                   width, pieces_.Room(pieces * width)});
    device_.Launch({keys, width}, kernel::SumPieces<float>{pieces_.data(), width,
                                                           work.key_begins.Upload(key_begins_), 0,
                                                           work.gradients.Room(keys * width)});
    std::vector<float>& gradients = step->tables[index].gradients;
    gradients.resize(keys * width);
    device_.Download(work.gradients.data(), gradients.size() * sizeof(float), gradients.data());
  }
}

}  // namespace psctl
