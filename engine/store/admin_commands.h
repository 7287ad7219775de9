#pragma once

#include "engine/store/protocol.pb.h"
#include "engine/store/store.h"

namespace psctl {

// Returns the error for an invalid request.
Status Malformed();

// Executes END_DAY, SAVE, WRITE_VERSION, POLL_WRITE, LOAD or INHERIT on one store, for a parameter
// server or a rank. It writes only inside the directory `run`.
Status RunAdminCommand(FileSystem& files, const std::string& run, const proto::Request& request,
                       Store* store, proto::Reply* reply);

}  // namespace psctl
