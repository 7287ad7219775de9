#pragma once

#include <deque>
#include <memory>
#include <thread>
#include <vector>

#include "engine/checkpoint/checkpoint.h"
#include "engine/graph/net_shape.h"
#include "engine/store/store_writer.h"
#include "engine/table/dense_table.h"
#include "engine/table/sparse_table.h"
#include "engine/table/weight_decay.h"

namespace psctl {

// One server's or rank's partition of all the tables and nets of a job. In collective mode, the
// store holds a full copy of each replicated table or net, but saves only its partition of it. Not
// thread-safe.
class Store {
 public:
  // `files` and `job` must outlive the store. `run` is the run directory.
  Store(FileSystem& files, const std::string& run, const Job& job,
        const std::vector<NetShape>& shapes, Partition partition);

  // Abandons what is still being written.
  ~Store();

  const Job& job() const { return job_; }
  SparseTable& table(size_t index) { return *tables_[index]; }
  DenseTable& net(size_t phase) { return nets_[phase]; }

  // Returns the part of a phase's net that the store of `partition` holds.
  static Partition HeldOfNet(const Job& job, size_t phase, Partition partition);

  // Returns the part of a table that this store holds.
  Partition HeldOfTable(size_t index) const;

  // Names this store's owner in messages: "server 2" or "rank 2".
  std::string Holder() const;

  // The step count of the checkpoint that Load has read.
  uint64_t loaded_steps() const { return loaded_steps_; }

  psctl_step Moment(uint64_t step, double rate_scale = 1) const {
    return MakeStep(job_.seed, earlier_steps_ + step, days_, rate_scale);
  }

  // Whether the phase trains a table that has a weight_decay.
  static bool Decays(const Job& job, size_t phase);

  // Applies the weight_decay of the tables that the phase trains, for one step of `examples`
  // examples. Every store must be given every step, whether or not the step has rows for it.
  Status Decay(size_t phase, const psctl_step& step, size_t examples);

  // These three take effect at once, and do their work in the background, while the tables are in
  // use. If the end of a day fails, so does the next use of that table.
  void BeginEndDay(uint64_t step);
  void BeginSave(const std::string& directory, const SavePlan& plan);
  void BeginVersion(const std::string& directory, bool base);

  // Returns the writer of one of the last few saves or versions, by its directory's name, or null.
  // This may be called while another thread trains.
  StoreWriter* FindWriter(const std::string& name);

  // Loads a checkpoint that is compatible with the job. After a failure, the store can only be
  // destroyed.
  // REQUIRES: the store is new.
  Status Load(const Checkpoint& checkpoint);
  // Like Load, but takes only the tables, from the checkpoint of another job.
  Status Inherit(const std::string& directory, uint64_t earlier_steps);

 private:
  StoreWriter::Source WriterSource();
  void AddWriter(const std::string& directory, std::unique_ptr<StoreWriter> writer);

  FileSystem& files_;
  const Job& job_;
  const std::vector<NetShape> shapes_;
  const Partition partition_;
  std::vector<std::unique_ptr<SparseTable>> tables_;
  std::vector<std::unique_ptr<WeightDecay>> decays_;  // By table. Null without a weight_decay.
  std::vector<DenseTable> nets_;
  uint32_t days_ = 0;
  uint64_t earlier_steps_ = 0;
  uint64_t loaded_steps_ = 0;
  std::jthread day_end_;
  std::deque<std::pair<std::string, std::unique_ptr<StoreWriter>>> writers_;
};

}  // namespace psctl
