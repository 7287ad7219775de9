#pragma once

#include "engine/export/model.h"
#include "engine/serving/json.h"

namespace psctl {

// All that answering one request with one model needs, kept for its memory. For one thread at a
// time. The model must outlive it.
struct Workspace {
  Workspace(const Model& served, size_t most_rows)
      : model(served),
        max_rows(most_rows),
        outputs(OutputNames(served.job())),
        builder(served.job(), Purpose::kScoring),
        fields(builder),
        scorer(served.NewScorer()) {}

  Status CheckRows(const std::string& place, uint64_t rows) const {
    if (rows <= max_rows) return {};
    return InvalidArgument("{}: {} rows are more than the limit of {}", place, rows, max_rows);
  }

  const Model& model;
  const size_t max_rows;
  const std::vector<std::string> outputs;
  const RowBuilder builder;
  RowFields fields;
  const std::unique_ptr<Scorer> scorer;
  simdjson::dom::parser parser;
};

}  // namespace psctl
