// train.init_from: a job begins with what it can use of another job's checkpoint.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/migrate/net_transfer.h"
#include "engine/migrate/table_transfer.h"

namespace psctl {

// Immutable.
class WarmStart {
 public:
  // Builds a WarmStart from the checkpoint that train.init_from refers to, and calls `use` with it.
  // Retries if a run that is still training deletes that checkpoint meanwhile. Every failure names
  // the setting. REQUIRES: the job sets train.init_from.
  static Status With(FileSystem& files, const Job& job, const std::vector<NetShape>& shapes,
                     const std::function<Status(const WarmStart&)>& use);

  // Fails with kInvalidArgument if a matched table is incompatible, if no feature would find its
  // rows, or if both jobs have tables but none match. `job` and `shapes` must outlive the result.
  static Result<WarmStart> Of(FileSystem& files, Checkpoint source, const Job& job,
                              const std::vector<NetShape>& shapes);

  const Checkpoint& source() const { return source_; }
  const Job& earlier_job() const { return earlier_; }

  // days() and origin() give the counts of days and steps that the new job continues from.
  uint32_t days() const { return source_.manifest.days(); }
  proto::Origin origin() const;

  uint64_t CountKeys(size_t table) const { return tables_[table] ? tables_[table]->keys() : 0; }

  // Adds the rows of table `index` that `partition` owns. Does nothing if no earlier table matches.
  Status LoadTable(FileSystem& files, size_t index, Partition partition, SparseTable* table) const;

  // Returns a net's initial values, overwritten with whatever fits from the earlier net.
  Result<DenseValues> NetValues(FileSystem& files, size_t phase) const;

  // Returns a line for each table and net of either job, saying what happens to it.
  std::vector<std::string> Describe() const;

  // Applies Job::RefuseLabelLeak if the earlier job has trained on any file in `train`.
  Status CheckNoLabelLeak(const std::vector<DataFile>& train) const;

  // Returns warnings about features that will not find their rows, and about evaluation files that
  // the earlier job has trained on.
  std::vector<std::string> Warnings(const std::vector<DataFile>& eval) const;

 private:
  WarmStart(Checkpoint source, const Job& job, const std::vector<NetShape>& shapes)
      : source_(std::move(source)), job_(&job), shapes_(&shapes) {}

  const DataFile* FindTrained(const std::vector<DataFile>& files) const;
  Status MatchTables();
  Status MatchKeys(size_t before, size_t table);
  Status MatchNets();
  Status MatchHeadScales(FileSystem& files);
  Result<DenseValues> EarlierValues(FileSystem& files, size_t before) const;
  std::optional<size_t> EarlierPhase(size_t phase) const;

  Checkpoint source_;
  const Job* job_;
  const std::vector<NetShape>* shapes_;
  Job earlier_;
  std::vector<NetShape> earlier_shapes_;  // Only those that a phase starts from are filled in.
  std::vector<std::optional<TableTransfer>> tables_;
  std::vector<std::optional<NetTransfer>> nets_;
  RowScale row_scale_;
  std::vector<std::string> warnings_;
};

}  // namespace psctl
