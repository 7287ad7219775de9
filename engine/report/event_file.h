#pragma once

#include <memory>
#include <string>

#include "engine/base/clock.h"
#include "engine/base/file_system.h"
#include "engine/report/report.h"

namespace psctl {

// Writes reports as TensorBoard scalars, with the pass as the step. Each process writes its own
// file.
class EventFile {
 public:
  // Creates a file whose start event tells TensorBoard to discard what earlier files recorded from
  // `first_pass` on. `clock` must outlive the file.
  static Result<EventFile> Create(FileSystem& files, const Clock& clock,
                                  const std::string& directory, uint64_t first_pass);

  Status Add(const Scalars& scalars);

 private:
  EventFile(const Clock& clock, std::unique_ptr<OutputFile> file)
      : clock_(&clock), file_(std::move(file)) {}

  const Clock* clock_;
  std::unique_ptr<OutputFile> file_;
};

}  // namespace psctl
