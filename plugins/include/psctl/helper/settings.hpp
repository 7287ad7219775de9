// Declaring a plugin's settings, and reading their values.
#pragma once

#include <psctl/plugin.h>

#include <cstring>
#include <limits>
#include <stdexcept>
#include <string>

namespace psctl::plugin {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Bounds that keep a setting finite, or above zero, when it is converted to a float.
inline constexpr double kLarge = 1e30;
inline constexpr double kSmall = 1e-30;

// `flags` is a bit mask of psctl_setting_flag values.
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

constexpr psctl_setting Integer(const char* name, double fallback, double minimum, double maximum,
                                const char* help, uint32_t flags = 0) {
  psctl_setting setting = Number(name, fallback, minimum, maximum, help, flags);
  setting.type = PSCTL_SETTING_INTEGER;
  return setting;
}

constexpr psctl_setting Boolean(const char* name, bool fallback, const char* help,
                                uint32_t flags = 0) {
  psctl_setting setting = Number(name, fallback ? 1 : 0, 0, 1, help, flags);
  setting.type = PSCTL_SETTING_BOOLEAN;
  return setting;
}

constexpr psctl_setting Text(const char* name, const char* fallback, const char* help,
                             uint32_t flags = 0) {
  return {sizeof(psctl_setting), PSCTL_SETTING_TEXT, name, help, 0, 0, 0, fallback, flags};
}

// The values that the job gave, valid while the plugin's constructor runs. Asking for a setting
// that is not declared throws.
class Settings {
 public:
  Settings(const psctl_setting* declared, const psctl_values& values)
      : declared_(declared), values_(values) {}

  double Number(const char* name) const { return values_.numbers[Find(name)]; }
  float Float(const char* name) const { return static_cast<float>(Number(name)); }
  int64_t Integer(const char* name) const { return static_cast<int64_t>(Number(name)); }
  bool Boolean(const char* name) const { return Number(name) != 0; }
  std::string Text(const char* name) const { return values_.texts[Find(name)]; }

 private:
  size_t Find(const char* name) const {
    for (size_t i = 0; i < values_.count; ++i) {
      if (std::strcmp(declared_[i].name, name) == 0) return i;
    }
    throw std::invalid_argument(std::string("kSettings does not declare ") + name);
  }

  const psctl_setting* declared_;
  const psctl_values& values_;
};

}  // namespace psctl::plugin
