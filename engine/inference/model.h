#pragma once

#include "engine/base/mutex.h"
#include "engine/formats/row_reader.h"
#include "engine/inference/model_table.h"
#include "engine/inference/scorer.h"
#include "engine/saved_model/model_source.h"
#include "engine/saved_model/versions.h"

namespace psctl {

// An exported model in memory. Any number of threads may score with it, while one applies deltas.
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
  // would write.
  static Result<std::unique_ptr<Model>> Load(FileSystem& files, const std::string& path,
                                             const Reading& reading = {},
                                             const PluginLoader* plugins = nullptr);
  // Loads a model that is already open. REQUIRES: `whole` is not a delta.
  static Result<std::unique_ptr<Model>> Load(FileSystem& files, const StoredModel& whole,
                                             const Reading& reading = {});

  // Applies a delta atomically: each batch sees all of it or none of it. A failure changes nothing.
  // Applying the latest delta again has no effect.
  Status Apply(FileSystem& files, const StoredModel& delta);

  // The model's job, which has only the served phase.
  const Job& job() const { return job_; }
  std::shared_ptr<const Version> version() const;
  uint64_t CountKeys(size_t table) const;
  TrainingShares UnknownIdsInTraining() const;

  // Writes a key's row to out[the table's pull_width], and returns whether the model has one. If
  // not, the row is zeros.
  bool Find(size_t table, uint64_t key, float* out) const;

  // The model must outlive the result.
  std::unique_ptr<Scorer> NewScorer() const { return std::make_unique<Scorer>(job_, 0, graph_); }

  // Scores the batch in `scorer`, which must come from NewScorer.
  Result<Scored> Score(Scorer& scorer) const;

 private:
  Model() = default;

  static Result<std::unique_ptr<Model>> Load(const ModelSource& source, const Reading& reading);

  Job job_;
  Graph graph_;

  mutable SharedMutex mutex_;  // Never held for long once the model is loaded.
  std::shared_ptr<const Version> version_ PSCTL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<ModelTable>> tables_ PSCTL_GUARDED_BY(mutex_);
  const std::vector<ModelTable::Overlay>* overlays_ PSCTL_GUARDED_BY(mutex_) = nullptr;
};

// Scores the rows of the files, and passes them to `visit` with their predictions, in input
// order. Afterwards it logs the shares of unknown ids.
Status ScoreFiles(const ReaderEnv& env, const Model& model,
                  const std::vector<std::string>& patterns, Purpose purpose,
                  const std::function<Status(const Rows&, std::span<const double>)>& visit);

}  // namespace psctl
