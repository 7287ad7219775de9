// [cluster] and [updater]: where a job runs, and whom its servers serve.
#include <algorithm>

#include "engine/base/text.h"
#include "engine/job/readers.h"

namespace psctl {

Result<std::vector<Address>> ParseAddresses(const std::vector<std::string>& texts) {
  if (texts.size() > ClusterSpec::kMaxProcesses) {
    return InvalidArgument("a job may have at most {} servers", ClusterSpec::kMaxProcesses);
  }
  std::vector<Address> addresses;
  for (const std::string& text : texts) {
    PSCTL_ASSIGN(const Address address, Address::Parse(text));
    if (std::find(addresses.begin(), addresses.end(), address) != addresses.end()) {
      return InvalidArgument("{} is there twice", address.ToString());
    }
    addresses.push_back(address);
  }
  return addresses;
}

Result<std::vector<Address>> ParseAddressList(std::string_view with_commas) {
  const std::vector<std::string_view> texts = Split(with_commas, ',');
  return ParseAddresses({texts.begin(), texts.end()});
}

void ReadCluster(Section section, Job* job) {
  constexpr double kDefaultDeadline = 300;
  ClusterSpec& cluster = job->cluster;
  if (!job->is_updater) {
    cluster.servers = section.Integer("servers", 1, 1, ClusterSpec::kMaxProcesses);
    cluster.trainers = section.Integer("trainers", 1, 1, ClusterSpec::kMaxProcesses);
  }
  auto addresses = ParseAddresses(section.Strings("addresses", {}));
  if (addresses.ok()) {
    cluster.addresses = *addresses;
  } else {
    section.Fail("addresses", addresses.status().message());
  }
  if (job->train.mode == TrainSpec::Mode::kCollective &&
      (cluster.servers > 1 || !cluster.addresses.empty())) {
    section.Fail(cluster.servers > 1 ? "servers" : "addresses", "collective mode has no servers");
  }
  cluster.deadline_seconds = section.Number("deadline_seconds", kDefaultDeadline, 1, 1e6);
  cluster.secret_file = section.OptionalPath("secret_file");
  section.Finish();
}

void ReadUpdater(Section section, const PluginLoader* plugins, Job* job) {
  Phase& phase = job->phases.emplace_back();
  phase.name = "parameters";
  if (plugins == nullptr) return;
  phase.optimizer = ReadOptimizer(section.Table("optimizer"), "adam", *plugins, *job);
  section.Finish();
}

}  // namespace psctl
