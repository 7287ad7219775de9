#pragma once

#include <memory>
#include <vector>

#include "engine/checkpoint/checkpoint.h"
#include "engine/graph/net_shape.h"
#include "engine/table/dense_table.h"
#include "engine/table/sparse_table.h"

namespace psctl {

// One partition of all of a job's tables and nets. In collective mode it holds the whole of those
// that are replicated, and writes only its partition of them. For one thread at a time.
class Store {
 public:
  // `job` must outlive the store.
  Store(const Job& job, const std::vector<NetShape>& shapes, Partition partition);

  const Job& job() const { return job_; }
  SparseTable& table(size_t index) { return *tables_[index]; }
  DenseTable& net(size_t phase) { return nets_[phase]; }

  // What the store of that partition holds of a net.
  static Partition HeldOfNet(const Job& job, size_t phase, Partition partition);

  // "server 2" or "rank 2"
  std::string Holder() const;

  // Those of the checkpoint that it has loaded.
  uint64_t loaded_steps() const { return loaded_steps_; }

  psctl_step Moment(uint64_t step, double rate_scale = 1) const {
    return MakeStep(job_.seed, earlier_steps_ + step, days_, rate_scale);
  }

  Status EndDay(uint64_t step);

  // Writes a file for each table, then for each net, and returns them in that order.
  Result<std::vector<proto::StoredFile>> Save(FileSystem& files, const std::string& directory);

  // Writes each table's part of a version, as WriteVersionPart does.
  Result<std::vector<proto::StoredFile>> WriteVersion(FileSystem& files,
                                                      const std::string& directory,
                                                      const std::optional<std::string>& parent);

  // These two need a new store, which after a failure is fit only to be destroyed. The first reads
  // a checkpoint that fits the job, and the second the tables of another job's.
  Status Load(FileSystem& files, const Checkpoint& checkpoint);
  Status Inherit(FileSystem& files, const std::string& directory, uint64_t earlier_steps);

 private:
  Partition HeldOfTable(size_t index) const;

  const Job& job_;
  const std::vector<NetShape> shapes_;
  const Partition partition_;
  std::vector<std::unique_ptr<SparseTable>> tables_;
  std::vector<DenseTable> nets_;
  uint32_t days_ = 0;
  uint64_t earlier_steps_ = 0;
  uint64_t loaded_steps_ = 0;
};

}  // namespace psctl
