#pragma once

#include <optional>
#include <thread>

#include "engine/collective/group.h"
#include "engine/store/admin_client.h"
#include "engine/store/store.h"

namespace psctl {

// Owns a rank's store, and executes the admin commands of rank 0 on it, as a parameter server
// would. The other ranks receive those commands on a background thread, because their main threads
// are waiting for rank 0.
class RankStoreServer {
 public:
  // `group` must be used for nothing else. The references must outlive the store server.
  RankStoreServer(FileSystem& files, const Job& job, const std::vector<NetShape>& shapes,
                  std::string run, std::unique_ptr<Group> group);
  ~RankStoreServer();

  // Only for rank 0. The result must not outlive the store server.
  AdminClient NewAdminClient();

  // Every rank calls this once all have succeeded, so that no exchange is left pending.
  Status Shutdown();

  // REQUIRES: the admin client has reset the store, and no admin command is running.
  Store& store() { return *store_; }

 private:
  class Stores;

  // Sends each rank its entry of `orders`, a serialized request followed by its body. Returns each
  // rank's reply, followed by its body.
  Result<Group::Messages> Command(Group::Messages orders);
  void Serve(const std::stop_token& stop);
  std::string Answer(std::string_view order);
  Status Execute(const proto::Request& request, std::string_view body, proto::Reply* reply,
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
