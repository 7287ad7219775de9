#pragma once

#include "engine/inference/score_files.h"
#include "engine/python/frame_reader.h"

namespace psctl {

// A model in a Python process, with what loading it needs. Thread-safe once it is loaded.
class FrameModel {
 public:
  // `prefix` is the installed tree.
  explicit FrameModel(const std::string& prefix);

  // Call it once, before any other method. `threads` load and score, and 0 means one for each
  // usable core. The other arguments are as for Model::Load.
  Status Load(const std::string& path, const std::vector<std::string>& overrides,
              Placement::Map map, size_t threads);

  const Model& model() const { return *model_; }
  FileSystem& files() const { return *files_; }
  size_t threads() const { return threads_; }

  // The checkpoint, version or export that was loaded. A run may have gone on to later ones.
  const std::string& directory() const { return stored_.directory; }

  // Fails if directory() no longer holds this model.
  Status CheckStillStored() const;

  // Writes known[ids], weights[ids] and vectors[ids][dim], for `count` ids from `first`.
  Status FindEmbeddings(size_t slot, const ArrowSchema& type, const ArrowArray& ids, int64_t first,
                        int64_t count, bool* known, float* weights, float* vectors) const;

 private:
  struct Stored {
    std::string directory;
    uint64_t fingerprint = 0;
  };

  // Calls `use` on what `path` stands for, and again if training removes that meanwhile.
  Status WithStored(const std::string& path, const std::function<Status(const Stored&)>& use) const;

  const std::unique_ptr<FileSystem> files_;
  const PluginLoader plugins_;
  size_t threads_ = 1;
  Stored stored_;
  std::unique_ptr<Model> model_;
};

// Scores one frame in steps, between which Python can handle a signal. Not thread-safe.
class FrameScoring {
 public:
  // `model` and `stream` must outlive this.
  FrameScoring(const FrameModel& model, ArrowArrayStream& stream);

  // Call it once, before Score.
  Status Open();

  // Scores whole batches, on the model's threads, for as long as their predictions fit in `out`.
  // Returns the number of predictions, which is 0 at the end. The batches are those of ScoreFiles,
  // so the predictions equal its own bit for bit. REQUIRES: one batch fits.
  Result<size_t> Score(std::span<double> out);

  // As from WarnOfUnknownIds, for the rows since the last call.
  std::optional<std::string> TakeWarning();

 private:
  const FrameModel& model_;
  const RowBuilder builder_;
  FrameReader reader_;
  ThreadScorers scorers_;
};

}  // namespace psctl
