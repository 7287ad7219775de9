#include "engine/graph/device_batch.h"

namespace psctl {

DeviceBatch::DeviceBatch(Device& device, const Job& job, const Phase& phase)
    : device_(device), job_(job) {
  for (size_t index = 0; index < job.tables.size(); ++index) {
    if (phase.pushes[index] == Phase::Push::kNone) continue;
    trained_.push_back({index, DeviceArray<uint32_t>(device), DeviceArray<uint32_t>(device),
                        DeviceArray<uint32_t>(device), DeviceArray<float>(device)});
  }
  for (const Slot& slot : job.slots) {
    const TableSpec& table = job.tables[slot.table];
    slot_list_.push_back(
        {0, table.pull_width(), table.count_columns, slot.pooling == Slot::Pooling::kMean});
  }
}

void DeviceBatch::Upload(const Step& step) {
  const Rows& rows = step.batch;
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
      {rows.count, batch_.slot_count},
      kernel::WeighIds{batch_, rows.weighted ? key_weights_.Upload(rows.key_weights) : nullptr});
  for (size_t index = 0; index < step.tables.size(); ++index) {
    const std::vector<float>& pulled = step.tables[index].rows;
    device_.Upload(pulled.data(), pulled.size() * sizeof(float),
                   pulled_.data() + table_offsets_[index]);
  }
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

void DeviceBatch::BeginGradients(const Step& step) {
  for (TableWork& work : trained_) {
    SortIds(step, work.table);
    work.pieces = piece_begins_.size() - 1;
    work.keys = key_begins_.size() - 1;
    work.ids.Upload(ids_);
    work.piece_begins.Upload(piece_begins_);
    work.key_begins.Upload(key_begins_);
    const size_t count = work.keys * job_.tables[work.table].weight_width();
    device_.Launch({1, count}, kernel::Zero{work.gradients.Room(count)});
  }
}

void DeviceBatch::AddGradients(const GradientKernel& make_kernel) {
  for (const TableWork& work : trained_) {
    const size_t width = job_.tables[work.table].weight_width();
    float* sums = pieces_.Room(work.pieces * width);
    device_.Launch({work.pieces, width},
                   make_kernel({batch_, work.ids.data(), work.piece_begins.data(), width, sums}));
    device_.Launch({work.keys, width}, kernel::AddKeyPieces{sums, width, work.key_begins.data(),
                                                            work.gradients.data()});
  }
}

void DeviceBatch::DownloadGradients(Step* step) {
  for (const TableWork& work : trained_) {
    std::vector<float>& gradients = step->tables[work.table].gradients;
    device_.Download(work.gradients.data(), gradients.size() * sizeof(float), gradients.data());
  }
}

}  // namespace psctl
