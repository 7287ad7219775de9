#pragma once

#include <memory>
#include <string>

#include "engine/base/clock.h"
#include "engine/base/file_system.h"
#include "engine/train/report.h"

namespace psctl {

// Reports as TensorBoard scalars, with the pass as their step. Each process writes a file of its
// own.
class EventFile {
 public:
  // Tells TensorBoard to forget what earlier files say of the passes after `passes`.
  // `clock` must outlive the file.
  static Result<EventFile> Create(FileSystem& files, const Clock& clock,
                                  const std::string& directory, uint64_t passes);

  Status Add(const Report& report);

 private:
  EventFile(const Clock& clock, std::unique_ptr<OutputFile> file)
      : clock_(&clock), file_(std::move(file)) {}

  const Clock* clock_;
  std::unique_ptr<OutputFile> file_;
};

}  // namespace psctl
