#pragma once

#include "engine/ps/protocol.pb.h"
#include "engine/ps/store.h"

namespace psctl {

// What a request that makes no sense is answered with.
Status Malformed();

// Does what a director asks of one store: END_DAY, SAVE, PUBLISH, LOAD or INHERIT. It writes only
// in the directory `run`.
Status RunErrand(FileSystem& files, const std::string& run, const proto::Request& request,
                 Store* store, proto::Reply* reply);

}  // namespace psctl
