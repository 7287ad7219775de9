#pragma once

#include "engine/base/mutex.h"
#include "engine/formats/row_reader.h"
#include "engine/inference/mapped_tables.h"
#include "engine/inference/model_table.h"
#include "engine/inference/placement.h"
#include "engine/inference/scorer.h"
#include "engine/saved_model/model_source.h"
#include "engine/saved_model/versions.h"

namespace psctl {

// An exported model, whose tables are either loaded into memory or mapped from their files. Both
// give the same scores. Any number of threads may score with it, while one applies deltas.
class Model {
 public:
  // The state that each delta replaces in full.
  struct Version {
    // The version number, or else the checkpoint's name or the model's id in hexadecimal.
    std::string name;
    proto::ModelManifest manifest;
    DenseValues net;
  };

  struct Scored {
    std::span<const double> predictions;  // As from Scorer::Score.
    std::shared_ptr<const Version> version;
  };

  // Options for reading data files with the model.
  struct Reading {
    std::vector<std::string> overrides;  // As for --set.

    // Whether rows have labels, and the weight, user and slice columns that training's metrics
    // used.
    bool evaluates;
  };

  // Loads a model, and verifies every file as it reads it. `path` is as for Chain::Open. With
  // `plugins`, it may also be a run or a checkpoint, which loads the model that psctl export-model
  // would write. That cannot be mapped.
  static Result<std::unique_ptr<Model>> Load(FileSystem& files, const std::string& path,
                                             const Reading& reading = {},
                                             const PluginLoader* plugins = nullptr,
                                             const Placement& placement = {});
  // Loads a model that is already open. `threads` is as in Placement. REQUIRES: `whole` is not a
  // delta.
  static Result<std::unique_ptr<Model>> Load(FileSystem& files, const StoredModel& whole,
                                             const Reading& reading = {}, size_t threads = 1);
  // Maps a model that is already open. `verifies_first` is as in Placement. REQUIRES: `whole` is
  // not a delta.
  static Result<std::unique_ptr<Model>> Map(FileSystem& files, const StoredModel& whole,
                                            bool verifies_first, const Reading& reading = {});

  // Applies a delta atomically: each batch sees all of it or none of it. A failure changes nothing.
  // Applying the latest delta again has no effect.
  Status Apply(FileSystem& files, const StoredModel& delta);

  // The model's job, which has only the served phase.
  const Job& job() const { return job_; }
  const Graph& graph() const { return graph_; }
  std::shared_ptr<const Version> version() const;
  TrainingShares UnknownIdsInTraining() const;

  bool is_mapped() const { return mapped_ != nullptr; }

  // As in MappedTables. A loaded model no longer needs its files.
  void NoticeChangedFiles(FileSystem& files) const {
    if (mapped_ != nullptr) mapped_->NoticeChangedFiles(files);
  }
  bool CheckMore() { return mapped_ != nullptr && mapped_->CheckMore(); }
  Status damage() const { return mapped_ != nullptr ? mapped_->damage() : Status(); }

  // For a mapped model, this is as MappedTable::size.
  std::optional<uint64_t> CountKeys(size_t table) const;

  // Estimates the memory that the loaded tables take.
  uint64_t EstimateBytes() const;

  // Writes a key's row to out[the table's pull_width], and returns whether the model has one. If
  // not, the row is zeros.
  Result<bool> Find(size_t table, uint64_t key, float* out) const;

  // The model must outlive the result.
  std::unique_ptr<Scorer> NewScorer() const { return std::make_unique<Scorer>(job_, 0, graph_); }

  // Scores the batch in `scorer`, which must come from NewScorer. Fails with kCorruption or
  // kIoError only if a mapped file is at fault.
  Result<Scored> Score(Scorer& scorer) const;

  // Fills in the rows of a step's numbered keys, and returns the version that they are from. Fails
  // only if a mapped file is at fault.
  Result<std::shared_ptr<const Version>> Pull(std::span<TableStep> parts) const;

 private:
  Model() = default;

  static Result<std::unique_ptr<Model>> Load(const ModelSource& source, const Reading& reading,
                                             const Placement& placement);
  static Result<std::unique_ptr<Model>> WithoutTables(FileSystem& files, const StoredModel& whole,
                                                      const Reading& reading);
  Status ApplyToLoaded(FileSystem& files, const StoredModel& delta,
                       std::shared_ptr<const Version> after);

  Job job_;
  Graph graph_;
  std::unique_ptr<MappedTables> mapped_;

  mutable SharedMutex mutex_;  // Never held for long once the model is loaded.
  std::shared_ptr<const Version> version_ PSCTL_GUARDED_BY(mutex_);
  size_t mapped_deltas_ PSCTL_GUARDED_BY(mutex_) = 0;  // How many of them version_ includes.
  std::vector<std::unique_ptr<ModelTable>> tables_ PSCTL_GUARDED_BY(mutex_);  // Empty if mapped.
  const std::vector<ModelTable::Overlay>* overlays_ PSCTL_GUARDED_BY(mutex_) = nullptr;
};

}  // namespace psctl
