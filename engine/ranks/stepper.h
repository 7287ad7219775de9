#pragma once

#include <memory>

#include "engine/model/parameters.h"
#include "engine/ps/store.h"
#include "engine/ranks/meeting.h"
#include "engine/ranks/placed_net.h"
#include "engine/ranks/placed_table.h"

namespace psctl {

// Takes a rank's workers through each step together with the other ranks. The workers meet before
// and after computing, and the last to come makes the rank's exchanges for all.
class Stepper {
 public:
  // The references must outlive the stepper.
  Stepper(Store& store, const std::vector<NetShape>& shapes, std::unique_ptr<Collective> ranks);

  // It must not outlive the stepper.
  std::unique_ptr<Parameters> NewParameters(size_t worker);

  // Fails once a worker has left. Thread-safe.
  Status Check() const { return meeting_.Check(); }

 private:
  class Seat;

  // What a worker brings to a meeting.
  struct Desk {
    Step* requested = nullptr;
    DenseValues* values = nullptr;
    const Step* pushed = nullptr;
    const DenseValues* gradients = nullptr;
  };

  Status Pull(size_t phase);
  Status Push(size_t phase);
  Status PushNet(size_t phase, const psctl_step& moment);

  Store& store_;
  const std::unique_ptr<Collective> ranks_;
  std::vector<std::unique_ptr<PlacedTable>> tables_;
  std::vector<PlacedNet> nets_;
  Meeting meeting_;
  std::vector<Desk> desks_;

  std::vector<TableStep*> parts_;
  std::vector<PushView> views_;
  SparsePush merged_;
  DenseValues sums_;
};

}  // namespace psctl
