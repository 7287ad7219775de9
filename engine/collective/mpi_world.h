#pragma once

#include <list>
#include <memory>
#include <optional>

#include "engine/base/mutex.h"
#include "engine/collective/group.h"
#include "engine/collective/mpi_module.h"

namespace psctl {

// The ranks that mpirun started. A process may call Start only once. Thread-safe. Waits poll
// instead of blocking inside MPI, so every wait can be cancelled.
class MpiWorld {
 public:
  // `path` is the path of the MPI module.
  static Result<std::unique_ptr<MpiWorld>> Start(const std::string& path);
  ~MpiWorld();

  size_t rank() const { return rank_; }
  size_t size() const { return size_; }

  // Encrypts all notes, and the collectives and groups that are created from now on. All ranks must
  // call it with the same secret, before they send a note or use the world from a second thread.
  // REQUIRES: no other start of a job has had this secret.
  void Encrypt(std::string secret);
  bool encrypts() const { return !secret_.empty(); }

  // All ranks must create collectives and groups in the same order, from one thread. The results
  // must not outlive the world. A collective moves less than 2 GiB per operation; a group has no
  // limit.
  Result<std::unique_ptr<Collective>> NewCollective(Collective::Check check);
  Result<std::unique_ptr<Group>> NewGroup(const Collective::Check& check = nullptr);

  // A note is a point-to-point message that is short enough for MPI to deliver without further
  // calls by the sender. Send truncates longer text. Neither Send nor Receive blocks.
  static constexpr size_t kMaxNoteBytes = 3000;
  struct Note {
    size_t from;
    std::string text;
  };
  Status Send(size_t to, std::string_view text);
  Result<std::optional<Note>> Receive();

  // Every rank must call this as its last use of MPI. If a rank exits without calling it, mpirun
  // kills the other ranks.
  Status Finish();

 private:
  class Communicator;
  class MessageGroup;
  class Staging;

  // A communicator and its buffers. The world owns them, because MPI may keep using the memory of a
  // cancelled request.
  struct Endpoint;
  struct Sending {
    std::string text;
    MpiModule::Handle request = nullptr;
  };

  explicit MpiWorld(const MpiModule& module);

  template <typename Function, typename... Arguments>
  Status Call(Function function, Arguments... arguments);
  template <typename Function, typename... Arguments>
  Status CallLocked(Function function, Arguments... arguments) PSCTL_REQUIRES(mutex_);

  const MpiModule& module_;
  int rank_ = 0;
  int size_ = 0;
  std::list<Endpoint> lines_;

  Mutex mutex_;  // Also held during every call into MPI.
  std::list<Sending> sending_ PSCTL_GUARDED_BY(mutex_);

  std::string secret_;
  // How many encrypted notes have gone to and come from each rank. MPI keeps them in order.
  std::vector<uint64_t> notes_sent_ PSCTL_GUARDED_BY(mutex_);
  std::vector<uint64_t> notes_received_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace psctl
