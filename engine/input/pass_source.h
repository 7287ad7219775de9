#pragma once

#include "engine/collective/group.h"
#include "engine/input/pass.h"

namespace psctl {

struct PassLimit {
  size_t rows;
  size_t bytes = SIZE_MAX;  // Counts parsed rows. A pass may exceed it slightly.
};

// Produces passes. Not thread-safe, except for Abandon.
class PassSource {
 public:
  virtual ~PassSource() = default;

  // Makes cancelled() return true, so that a Read on another thread soon fails with kStopped.
  virtual void Abandon() = 0;
  virtual const std::function<bool()>& cancelled() const = 0;

  // Shares the reading among the members of `group`. They take turns by file, or by Parquet row
  // group, and each parses its own files ahead of time. Every member gets the same pass boundaries
  // as a lone reader would, and the same failures. A pass then holds only the rows that this member
  // read, until a RowShuffler redistributes them. `group` must outlive the source.
  virtual void ShareWith(Group& group) = 0;

  // Replaces `pass` with the next rows; it is empty at the end of the input. After a failure,
  // neither the source nor the pass may be used.
  virtual Status Read(PassLimit limit, Pass* pass) = 0;
};

}  // namespace psctl
