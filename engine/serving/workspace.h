#pragma once

#include "engine/inference/model.h"
#include "engine/inference/ranker.h"
#include "engine/serving/json.h"

namespace psctl {

// The buffers for answering one request with one model, reused between requests. Not thread-safe.
// The model must outlive it.
class Workspace {
 public:
  // The limit on values, and on ids, in one request. Crosses can produce far more ids than the body
  // has bytes.
  static constexpr size_t kMaxValues = 1 << 22;

  Workspace(const Model& served, size_t most_rows)
      : model(served),
        max_rows(most_rows),
        outputs(OutputNames(served.job())),
        builder(served.job(), Purpose::kScoring),
        fields(builder),
        batch(served.job()),
        shared(served.job()),
        scorer_(served.NewScorer()),
        ranker_(served) {}

  Status CheckRows(const std::string& place, uint64_t rows) const {
    if (rows <= max_rows) return {};
    return InvalidArgument("{}: {} rows are more than the limit of {}", place, rows, max_rows);
  }

  // Whether the model has optional columns, which were added after its clients were written. Such a
  // client may send none of the model's columns.
  bool HasOptionalColumns() const { return !model.job().data.optional_columns.empty(); }

  // Adds the row in `fields` to `batch`. A model of a table format requires every non-optional
  // column, so that a misspelt name is not taken for a missing value. Token formats omit columns
  // that have no value, so they require none. With `part`, the row is a candidate, which must have
  // only the columns that are not shared.
  Status AddRow(const SharedPart* part = nullptr);

  // Scores `batch` with one version of the model. The scores are valid until the next call. A large
  // batch goes through the net in slices, so that the net's buffers stay small.
  Result<Model::Scored> Score();

  // The same for a batch of candidates that were added with `shared`.
  Result<Model::Scored> ScoreCandidates() { return ranker_.Score(shared, batch); }

  IdCounts TakeIdCounts();

  // Whether a request has grown the buffers too much for the workspace to be worth keeping.
  bool IsLarge() const;

  const Model& model;
  const size_t max_rows;
  const std::vector<std::string> outputs;
  const RowBuilder builder;
  RowFields fields;
  simdjson::dom::parser parser;
  Rows batch;
  SharedPart shared;

 private:
  const std::unique_ptr<Scorer> scorer_;
  Ranker ranker_;
  std::vector<double> predictions_;
};

}  // namespace psctl
