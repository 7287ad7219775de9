#pragma once

#include <memory>

#include "engine/collective/group.h"
#include "engine/collective/mpi_module.h"

namespace psctl {

// The ranks that mpirun started. A process may start it once, and uses it from that thread. An
// exchange moves less than 2 GiB to and from each rank, and cannot be cancelled.
class MpiGroup final : public Group {
 public:
  // `path` is the module's.
  static Result<std::unique_ptr<MpiGroup>> Start(const std::string& path);

  size_t rank() const override { return rank_; }
  size_t size() const override { return size_; }
  Result<Messages> Exchange(Messages to_each, const Cancelled& cancelled) override;

  // All ranks call it, as their last use of MPI. If one exits without, mpirun ends the others.
  Status Finish();

 private:
  explicit MpiGroup(const MpiModule& module) : module_(module) {}

  const MpiModule& module_;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace psctl
