// Writes a store's part of a checkpoint or of a version, on a thread of its own, while training
// goes on. What it writes is the state at the moment of its creation.
#pragma once

#include <future>
#include <string>
#include <vector>

#include "engine/checkpoint/shared_layers.h"
#include "engine/table/dense_table.h"
#include "engine/table/sparse_table.h"

namespace psctl {

class StoreWriter {
 public:
  // What a store has. The references and the tables must outlive the writer.
  struct Source {
    FileSystem& files;
    const Job& job;
    Partition partition;
    std::vector<SparseTable*> tables;
  };

  struct Written {
    // A file for each table and then, in a checkpoint, for each net.
    std::vector<proto::StoredFile> parts;
    SaveOutcome outcome = {};
  };

  // `nets` are copies. The plan's parent is beside `directory`.
  static std::unique_ptr<StoreWriter> Save(Source source, std::vector<DenseTable> nets,
                                           const std::string& directory, const SavePlan& plan);
  static std::unique_ptr<StoreWriter> Publish(Source source, const std::string& directory,
                                              bool base);

  // Makes a save write less from here on, if its plan allows.
  void Hurry();

  // Whether result() is ready.
  bool done() const;
  // Waits for the thread, as the destructor does too.
  Result<Written> result() const { return result_.get(); }

 private:
  explicit StoreWriter(Source source) : source_(std::move(source)) {}

  void Start(std::function<Result<Written>()> write);
  Status WriteLayers(const std::string& directory, const SavePlan& plan, Written* written);
  Status WriteNets(const std::string& directory, std::vector<DenseTable>& nets, Written* written);
  Result<Written> WriteVersion(const std::string& directory);
  std::string TablePath(const std::string& directory, size_t table) const;

  const Source source_;
  std::vector<TableSweep> sweeps_;  // By table.
  bool may_hurry_ = false;
  std::shared_future<Result<Written>> result_;  // Last, so that the thread ends first.
};

}  // namespace psctl
