// Looks up a model's rows by raw id, for psctl embeddings.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "engine/inference/model.h"

namespace psctl {

// What a model holds for one id. An id that it does not know has zeros, as in scoring.
struct Embedding {
  std::string_view id;  // As the file has it, without quotes or spaces around it.
  bool known;
  float weight;
  std::span<const float> vector;
};

// Returns the position in job.slots of the sparse feature `name`, or fails with kInvalidArgument.
Result<size_t> FindSlot(const Job& job, std::string_view name);

// Writes the row of an id of `slot` to row[the table's pull_width], and returns what it holds. The
// result points into `id` and `row`. `builder` must have the model's job. Fails with kBadRow if the
// text cannot be such an id.
Result<Embedding> FindEmbedding(const Model& model, const RowBuilder& builder, size_t slot,
                                const CellValues& values, std::string_view id,
                                std::span<float> row);

// Reads one id of `slot` from each line of a file, or of standard input if `path` is "-", and
// passes their embeddings to `visit` in order, a group at a time. Afterwards it warns of the ids
// that were unknown.
//
// An id may be in quotes, as in CSV. A blank line is an unknown id, unless only blank lines follow
// it. A first line with the feature's name is a header, unless the model knows such an id.
Status ReadEmbeddings(const ReaderEnv& env, const Model& model, size_t slot,
                      const std::string& path,
                      const std::function<Status(std::span<const Embedding>)>& visit);

}  // namespace psctl
