// Scores batches of rows on several threads, for psctl predict and the Python package.
#pragma once

#include "engine/inference/model.h"

namespace psctl {

// A scorer for each of several threads. Each is made when its thread first needs it.
class ThreadScorers {
 public:
  // The references must outlive this.
  ThreadScorers(const Model& model, FileSystem& files, size_t threads)
      : model_(model), files_(files), scorers_(threads) {}

  // Returns the predictions of `batch` as Scorer::Score does. `place` is that of its last row, for
  // messages. Calls with different values of `thread` may run at once.
  Result<std::span<const double>> Score(size_t thread, Rows& batch, const std::string& place);

  // As in Scorer, for all threads together.
  IdCounts TakeIdCounts();

 private:
  const Model& model_;
  FileSystem& files_;
  std::vector<std::unique_ptr<Scorer>> scorers_;
};

// Scores the rows of the files, and passes them to `visit` with their predictions, in input order.
// Afterwards it logs the shares of unknown ids. The batches, messages and failures are the same for
// any number of threads. `visit` is called by one of them at a time.
Status ScoreFiles(const ReaderEnv& env, const Model& model,
                  const std::vector<std::string>& patterns, Purpose purpose,
                  const std::function<Status(const Rows&, std::span<const double>)>& visit,
                  size_t threads = 1);

}  // namespace psctl
