#pragma once

#include <mutex>
#include <shared_mutex>

#include "engine/data/row_reader.h"
#include "engine/export/model_table.h"
#include "engine/export/scorer.h"
#include "engine/export/versions.h"

namespace psctl {

// An exported model in memory. Any number of threads may score with it, while one applies deltas.
class Model {
 public:
  // What each delta replaces.
  struct Version {
    std::string name;  // Its number, or for a model that has none, its id in hexadecimal.
    proto::ModelManifest manifest;
    DenseValues net;
  };

  struct Scored {
    std::span<const double> probabilities;  // As from Scorer::Score.
    std::shared_ptr<const Version> version;
  };

  // These check every file as they read it. `path` is as for Chain::Open, and `overrides` are as
  // for --set, of how files are read. REQUIRES: `whole` is no delta.
  static Result<std::unique_ptr<Model>> Load(FileSystem& files, const std::string& path,
                                             const std::vector<std::string>& overrides = {});
  static Result<std::unique_ptr<Model>> Load(FileSystem& files, const StoredModel& whole,
                                             const std::vector<std::string>& overrides = {});

  // Each batch sees all of the delta or none of it. A failure changes nothing, and neither does the
  // delta that was applied last.
  Status Apply(FileSystem& files, const StoredModel& delta);

  // Its one phase is the model's.
  const Job& job() const { return job_; }
  std::shared_ptr<const Version> version() const;
  uint64_t CountKeys(size_t table) const;

  // The model must outlive it.
  std::unique_ptr<Scorer> NewScorer() const { return std::make_unique<Scorer>(job_, 0, shape_); }

  // Scores the batch of one of this model's scorers.
  Result<Scored> Score(Scorer& scorer) const;

 private:
  Model() = default;

  std::shared_lock<std::shared_mutex> LockToRead() const;
  std::unique_lock<std::shared_mutex> LockToWrite();

  Job job_;
  NetShape shape_;

  mutable std::mutex turnstile_;     // Keeps a stream of readers from starving the writer.
  mutable std::shared_mutex mutex_;  // Guards all below. It is never held for long.
  std::shared_ptr<const Version> version_;
  std::vector<std::unique_ptr<ModelTable>> tables_;
  const std::vector<ModelTable::Overlay>* overlays_ = nullptr;
};

// Streams the rows of files through a model, and shows their probabilities in input order.
Status ScoreFiles(const ReaderWorld& world, const Model& model,
                  const std::vector<std::string>& patterns, Purpose purpose,
                  const std::function<Status(const Rows&, std::span<const double>)>& visit);

}  // namespace psctl
