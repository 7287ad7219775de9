#pragma once

#include <optional>
#include <thread>

#include "engine/collective/group.h"
#include "engine/ps/director.h"
#include "engine/ps/store.h"

namespace psctl {

// Holds a rank's store, and does with it what the director on rank 0 asks, as a server would. On
// the other ranks it waits for that on a thread of its own, while they wait for rank 0.
class Deputy {
 public:
  // `group` is for this alone. The references must outlive the deputy.
  Deputy(FileSystem& files, const Job& job, const std::vector<NetShape>& shapes, std::string run,
         std::unique_ptr<Group> group);
  ~Deputy();

  // On rank 0. It must not outlive the deputy.
  Director NewDirector();

  // Every rank calls it once all have ended well, so that no exchange is left open.
  Status Dismiss();

  // REQUIRES: the director has reset it, and is asking for nothing now.
  Store& store() { return *store_; }

 private:
  class Stores;

  // An order is a request and its body, and an answer a reply and its body.
  Result<Group::Messages> Command(Group::Messages orders);
  void Serve(const std::stop_token& stop);
  std::string Answer(std::string_view order);
  Status Obey(const proto::Request& request, std::string_view body, proto::Reply* reply,
              std::string* reply_body);

  FileSystem& files_;
  const Job& job_;
  const std::vector<NetShape>& shapes_;
  const std::string run_;
  const std::unique_ptr<Group> group_;
  std::unique_ptr<Store> store_;
  std::jthread thread_;
};

}  // namespace psctl
