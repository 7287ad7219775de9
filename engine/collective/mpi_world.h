#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "engine/collective/group.h"
#include "engine/collective/mpi_module.h"

namespace psctl {

// The ranks that mpirun started. A process may start it once. It is thread-safe, and no wait blocks
// inside MPI, so each can be given up.
class MpiWorld {
 public:
  // `path` is the module's.
  static Result<std::unique_ptr<MpiWorld>> Start(const std::string& path);
  ~MpiWorld();

  size_t rank() const { return rank_; }
  size_t size() const { return size_; }

  // All ranks make these in the same order, from one thread, and they must not outlive the world. A
  // collective moves less than 2 GiB at a time, and a group has no limit.
  Result<std::unique_ptr<Collective>> NewCollective(Collective::Check check);
  Result<std::unique_ptr<Group>> NewGroup(const Collective::Check& check = nullptr);

  // Notes are short enough to arrive without any more work by their sender. Longer ones are cut.
  // Neither call waits.
  static constexpr size_t kMaxNoteBytes = 3000;
  struct Note {
    size_t from;
    std::string text;
  };
  Status Send(size_t to, std::string_view text);
  Result<std::optional<Note>> Receive();

  // All ranks call it, as their last use of MPI. If one exits without, mpirun ends the others.
  Status Finish();

 private:
  class Communicator;
  class MessageGroup;
  class Staging;

  // MPI may go on using the memory of a request that was given up, so that belongs to the world.
  struct Line;
  struct Sending {
    std::string text;
    MpiModule::Handle request = nullptr;
  };

  explicit MpiWorld(const MpiModule& module);

  template <typename Function, typename... Arguments>
  Status Call(Function function, Arguments... arguments);

  const MpiModule& module_;
  int rank_ = 0;
  int size_ = 0;
  std::list<Line> lines_;

  std::recursive_mutex mutex_;  // Guards MPI, and sending_.
  std::list<Sending> sending_;
};

}  // namespace psctl
