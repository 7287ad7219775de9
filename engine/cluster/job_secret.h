// Where the processes of a job get the secret that authenticates and encrypts their traffic.
#pragma once

#include <string>

#include "engine/cluster/launch.h"
#include "engine/collective/mpi_world.h"
#include "engine/rpc/encryption.h"

namespace psctl {

// Returns the secret from PSCTL_SECRET_FILE, PSCTL_SECRET or cluster.secret_file, in that order. A
// lone trainer generates one instead.
Result<std::string> FindSecret(FileSystem& files, const Variables& variables,
                               const ClusterSpec& cluster);

// Has the ranks of `mpi` agree on a new secret, and returns it. If any rank wants encryption, all
// later traffic of `mpi` is encrypted.
//
// The agreement is a public-key exchange, which eavesdroppers learn nothing from. When the ranks
// encrypt, a secret from FindSecret's sources goes into it too, and so shuts out those who can
// change the traffic. Either all ranks must then have that secret, or none.
Result<std::string> SecureRanks(FileSystem& files, const Variables& variables,
                                const ClusterSpec& cluster, Encryption encryption, MpiWorld& mpi);

}  // namespace psctl
