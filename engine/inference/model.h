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
  // What each delta replaces.
  struct Version {
    std::string name;  // Its number, or else its checkpoint's name or its id in hexadecimal.
    proto::ModelManifest manifest;
    DenseValues net;
  };

  struct Scored {
    std::span<const double> probabilities;  // As from Scorer::Score.
    std::shared_ptr<const Version> version;
  };

  // How the model is to read files.
  struct Reading {
    std::vector<std::string> overrides;  // As for --set.

    // Whether rows are labelled, and have the weights, users and slices that training measured by.
    bool evaluates;
  };

  // These check every file as they read it. `path` is as for Chain::Open. With `plugins`, it may
  // also be a run or a checkpoint, which gives what psctl export-model would make of it.
  // REQUIRES: `whole` is no delta.
  static Result<std::unique_ptr<Model>> Load(FileSystem& files, const std::string& path,
                                             const Reading& reading = {},
                                             const PluginLoader* plugins = nullptr);
  static Result<std::unique_ptr<Model>> Load(FileSystem& files, const StoredModel& whole,
                                             const Reading& reading = {});

  // Each batch sees all of the delta or none of it. A failure changes nothing, and neither does the
  // delta that was applied last.
  Status Apply(FileSystem& files, const StoredModel& delta);

  // Its one phase is the model's.
  const Job& job() const { return job_; }
  std::shared_ptr<const Version> version() const;
  uint64_t CountKeys(size_t table) const;
  TrainingShares UnknownIdsInTraining() const;

  // The model must outlive it.
  std::unique_ptr<Scorer> NewScorer() const { return std::make_unique<Scorer>(job_, 0, graph_); }

  // Scores the batch of one of this model's scorers.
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

// Streams the rows of files through a model, and shows their probabilities in input order. The
// logger then hears of the ids that were unknown.
Status ScoreFiles(const ReaderEnv& env, const Model& model,
                  const std::vector<std::string>& patterns, Purpose purpose,
                  const std::function<Status(const Rows&, std::span<const double>)>& visit);

}  // namespace psctl
