#include "engine/cluster/job_secret.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/rpc/secret.h"

namespace psctl {
namespace {

Result<std::optional<std::string>> ReadGivenSecret(FileSystem& files, const Variables& variables,
                                                   const ClusterSpec& cluster) {
  const std::optional<std::string> text = variables("PSCTL_SECRET");
  std::optional<std::string> file = variables("PSCTL_SECRET_FILE");
  if (!file && !text) file = cluster.secret_file;
  return ReadSecret(files, file, text);
}

// The result depends on this rank's own new key, so nobody can make it repeat an earlier one.
Result<std::string> AgreeOnNewSecret(Group& ranks) {
  const SecretRecipient self;
  PSCTL_ASSIGN(const Group::Messages keys, ranks.AllGather(self.public_key()));
  Group::Messages sealed;
  if (ranks.rank() == 0) {
    const std::string drawn = RandomSecret();
    for (const std::string& key : keys) {
      PSCTL_ASSIGN(sealed.emplace_back(), SecretRecipient::Seal(drawn, key));
    }
  }
  PSCTL_ASSIGN(const std::string own, ranks.Scatter(std::move(sealed)));
  PSCTL_ASSIGN(const std::string drawn, self.Open(own));
  return Hmac(drawn, Join(keys, ""));
}

// This only explains a mistake. A rank with another secret could decrypt nothing anyway.
Status CheckSameSecret(Group& ranks, const std::string& secret) {
  PSCTL_ASSIGN(const Group::Messages all, ranks.AllGather(Hmac(secret, "comparison")));
  const auto other = std::ranges::find_if(all, [&](const auto& each) { return each != all[0]; });
  if (other == all.end()) return {};
  return InvalidArgument(
      "ranks 0 and {} do not have the same secret; mpirun does not pass PSCTL_SECRET or "
      "PSCTL_SECRET_FILE to other machines, so unset them and use cluster.secret_file",
      other - all.begin());
}

}  // namespace

Result<std::string> FindSecret(FileSystem& files, const Variables& variables,
                               const ClusterSpec& cluster) {
  if (cluster.IsAlone()) return RandomSecret();
  PSCTL_ASSIGN(const std::optional<std::string> secret, ReadGivenSecret(files, variables, cluster));
  if (secret) return *secret;
  return InvalidArgument(
      "the processes of a job need a secret; give each the same PSCTL_SECRET, PSCTL_SECRET_FILE or "
      "cluster.secret_file");
}

Result<std::string> SecureRanks(FileSystem& files, const Variables& variables,
                                const ClusterSpec& cluster, Encryption encryption, MpiWorld& mpi) {
  PSCTL_ASSIGN(const auto ranks, mpi.NewGroup());
  PSCTL_ASSIGN(std::string secret, AgreeOnNewSecret(*ranks));

  // A group returns a rank's own message without sending it, so a rank that wants encryption gets
  // it whatever arrives from the others.
  const bool one_machine = variables("OMPI_COMM_WORLD_LOCAL_SIZE") == std::to_string(mpi.size());
  PSCTL_ASSIGN(const Group::Messages wishes,
               ranks->AllGather(WantsEncryption(encryption, one_machine) ? "encrypt" : ""));
  if (std::ranges::all_of(wishes, &std::string::empty)) return secret;

  PSCTL_ASSIGN(const std::optional<std::string> given, ReadGivenSecret(files, variables, cluster));
  if (given) secret = Hmac(*given, secret);
  PSCTL_TRY(CheckSameSecret(*ranks, secret));
  mpi.Encrypt(Hmac(secret, "ranks"));
  return secret;
}

}  // namespace psctl
