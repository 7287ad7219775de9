// Short ways for the bundled plugins to declare their settings.
#pragma once

#include <psctl/plugin.h>

#include <limits>

namespace psctl::plugins {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Bounds that keep a setting finite, or above zero, once it is a float.
inline constexpr double kLarge = 1e30;
inline constexpr double kSmall = 1e-30;

constexpr psctl_setting Number(const char* name, double fallback, double minimum, double maximum,
                               const char* help, uint32_t flags = 0) {
  return {sizeof(psctl_setting),
          PSCTL_SETTING_NUMBER,
          name,
          help,
          fallback,
          minimum,
          maximum,
          "",
          flags};
}

constexpr psctl_setting Boolean(const char* name, bool fallback, const char* help) {
  return {
      sizeof(psctl_setting), PSCTL_SETTING_BOOLEAN, name, help, fallback ? 1.0 : 0.0, 0, 1, "", 0};
}

}  // namespace psctl::plugins
