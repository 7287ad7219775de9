// Trainers reach each other through the servers, so that only servers need addresses. An exchange
// goes in rounds, in each of which every trainer posts a piece to every other.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/collective/group.h"
#include "engine/ps/channel.h"
#include "engine/store/training_backend.h"

namespace psctl {

// The trainer's side of the relay: returns a group whose messages pass through the servers.
Result<std::unique_ptr<Group>> ConnectGroup(const Cluster& cluster, Mailbox mailbox, size_t rank,
                                            size_t trainers);

// The server's side of the relay: queues the pieces of each round until all have arrived.
class MessageRelay {
 public:
  // The most bytes that one round may hold for one trainer.
  static constexpr size_t kMaxRoundBytes = 64 << 20;
  static size_t MaxPieceBytes(size_t trainers) {
    return std::min(kMaxRoundBytes / trainers, kMaxBodyBytes);
  }

  struct Piece {
    std::string bytes;
    bool more = false;
  };

  explicit MessageRelay(size_t trainers) : trainers_(trainers) {}

  // Whether a request's mailbox and trainers exist.
  bool Knows(const proto::Request& request) const;

  // Fails if the piece is too large, or if its sender is more than one round ahead.
  Status Post(const proto::Request& request, std::string_view bytes);

  // Returns one piece from each trainer, or nothing if the round is incomplete.
  std::vector<Piece> Collect(uint32_t mailbox, uint32_t to);

 private:
  struct Round {
    std::vector<Piece> pieces;
    std::vector<bool> posted;
    size_t count = 0;
  };

  const size_t trainers_;
  std::map<std::pair<uint32_t, uint32_t>, std::deque<Round>> rounds_;
};

}  // namespace psctl
