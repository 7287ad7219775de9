// Which traffic between a job's processes is encrypted.
#pragma once

#include <optional>
#include <string>

#include "engine/base/status.h"

namespace psctl {

// What one process asks for. Traffic is plain only if the processes at both ends allow that.
enum class Encryption {
  kAuto,  // Encrypt the traffic that may leave this machine.
  kAlways,
  kOff,
};

// Parses the value of PSCTL_ENCRYPTION, which is kAuto if it is unset. A failure is
// kInvalidArgument.
inline Result<Encryption> ParseEncryption(const std::optional<std::string>& text) {
  if (!text || text == "auto") return Encryption::kAuto;
  if (text == "always") return Encryption::kAlways;
  if (text == "off") return Encryption::kOff;
  return InvalidArgument("PSCTL_ENCRYPTION: expected auto, always or off");
}

inline bool WantsEncryption(Encryption encryption, bool stays_on_machine) {
  return encryption == Encryption::kAlways ||
         (encryption == Encryption::kAuto && !stays_on_machine);
}

}  // namespace psctl
