#pragma once

#include <psctl/client.h>

#include <atomic>
#include <map>
#include <memory>
#include <span>

#include "engine/membership/membership_client.h"
#include "engine/ps/channel.h"
#include "engine/table/sparse_push.h"

namespace psctl {

// Implements the functions of psctl/client.h, which documents them. kUnavailable corresponds to
// PSCTL_CLIENT_LOST.
class Client {
 public:
  Client(std::unique_ptr<Transport> transport, std::vector<Address> servers, Deadline deadline);

  Result<bool> BeginInit();
  void StopWaiting() { stop_waiting_ = true; }
  Status InitParameter(const std::string& name, std::span<const float> values);
  Status FinishInit();

  Status SendGradients(std::span<const psctl_parameter> gradients);
  Status GetParameters(std::span<const psctl_parameter> parameters);

  struct Table {
    size_t index;
    RowLayout layout;  // Its `fields` are empty.
  };
  Result<const Table*> FindTable(const std::string& name) const;
  Status Pull(const std::string& name, std::span<const uint64_t> keys, float* rows);
  Status Push(const std::string& name, std::span<const uint64_t> keys, const float* gradients,
              const double* inputs);

  Status Save();

 private:
  enum class State { kOutside, kElected, kTraining };

  // A parameter's range in the single net that holds all parameters.
  struct Range {
    size_t first;
    size_t count;
  };

  // Waits to be admitted to a generation. Fails if the job has ended.
  Result<MembershipClient::Admission> Join();
  Result<bool> Enter();
  Status Prepare(const proto::Setup& setup);
  Status ReportReady();
  void Adopt(const proto::Setup& setup);
  Status Expect(State state) const;
  Result<std::vector<Range>> FindRanges(std::span<const psctl_parameter> parameters) const;

  // Returns `status`. If it is a failure, the client first leaves the generation, and BeginInit
  // must be called again.
  Status Settle(const Status& status);

  std::unique_ptr<Transport> transport_;
  MembershipClient::Options options_;
  std::unique_ptr<MembershipClient> membership_;  // Null until the first BeginInit.
  std::atomic<bool> stop_waiting_ = false;
  State state_ = State::kOutside;
  uint64_t generation_ = 0;  // The generation that this client last entered.
  std::map<std::string, Table> tables_;
  std::map<std::string, std::vector<float>> initial_;  // Collected while this client is elected.
  std::map<std::string, Range> ranges_;
  size_t total_ = 0;

  KeyNumbering numbering_;
  SparsePush merged_;
  std::vector<uint32_t> routing_;
  std::vector<float> floats_;
  std::unique_ptr<Channel> channel_;  // Last, because it may point into the other members.
};

}  // namespace psctl
