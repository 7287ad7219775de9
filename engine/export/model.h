#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/data/row_reader.h"
#include "engine/model/net.h"
#include "engine/model/objective.h"

namespace psctl {

// An exported model in memory. Immutable, so threads share it.
class Model {
 public:
  // Checks every file as it reads it. `overrides` are as for --set, of how files are read.
  static Result<std::shared_ptr<const Model>> Load(FileSystem& files, const std::string& directory,
                                                   const std::vector<std::string>& overrides = {});

  // What a row's probabilities are of: each head, then "buy|click" for each that is given another.
  std::vector<std::string> OutputNames() const;

  // Its one phase is the model's.
  const Job& job() const { return job_; }

 private:
  friend class Scorer;

  struct Table {
    KeyNumbering keys;
    std::vector<float> rows;
  };

  Job job_;
  NetShape shape_;
  std::vector<Table> tables_;
  DenseValues net_;
};

// Scores batches with a model. For one thread at a time.
class Scorer {
 public:
  explicit Scorer(std::shared_ptr<const Model> model);

  // Fill this, then call Score.
  Rows& batch() { return step_.batch; }

  // Returns probabilities[rows][outputs], valid until the next call. A key that the model lacks
  // reads as zeros, as it does in training.
  Result<std::span<const double>> Score();

 private:
  const std::shared_ptr<const Model> model_;
  const std::unique_ptr<Net> net_;
  Objective objective_;
  Step step_;
  std::vector<double> probabilities_;
};

// Streams the rows of files through a model, and shows their probabilities in input order.
Status ScoreFiles(const ReaderWorld& world, const std::shared_ptr<const Model>& model,
                  const std::vector<std::string>& patterns, Purpose purpose,
                  const std::function<Status(const Rows&, std::span<const double>)>& visit);

}  // namespace psctl
