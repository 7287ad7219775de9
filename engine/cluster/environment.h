#pragma once

#include <atomic>
#include <cstdint>

#include "engine/base/clock.h"
#include "engine/base/file_system.h"
#include "engine/base/logger.h"
#include "engine/cluster/trainer_status.h"
#include "engine/formats/row_reader.h"
#include "engine/rpc/transport.h"

namespace psctl {

// The services that training uses, which tests replace: files, the clock, the network and the log.
struct Environment {
  Status CheckNotStopped() const { return stop ? Stopped("stopped") : Status(); }
  ReaderEnv reader_env() const {
    return {files, &logger, [this] { return stop.load(); }, nullptr, modules};
  }

  FileSystem& files;
  const Clock& clock;
  Transport& transport;
  Logger& logger;
  const std::atomic<bool>& stop;  // Set it to end the run. A signal handler may do so.
  uint64_t memory_bytes;
  TrainerStatus& status;
  std::string modules = {};  // As in ReaderEnv.
};

}  // namespace psctl
