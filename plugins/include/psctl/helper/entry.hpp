// What both kinds of plugin need to cross the C boundary. Not for direct use.
#pragma once

#include <cstdio>
#include <exception>
#include <iterator>
#include <psctl/helper/settings.hpp>
#include <type_traits>

namespace psctl::plugin::internal {

// Copies `text` to a buffer that stays valid until this thread's next failure.
inline const char* KeepMessage(const char* text) {
  thread_local char message[512];
  static_cast<void>(std::snprintf(message, sizeof message, "%s", text));
  return message;
}

// Returns null, or the message of what `call` threw.
template <typename Call>
const char* Guard(Call call) noexcept {
  try {
    call();
    return nullptr;
  } catch (const std::exception& error) {
    return KeepMessage(error.what());
  } catch (...) {
    return "an exception that is not a std::exception was thrown";
  }
}

// Whether a rule's function has the same signature as the base class's. With a different signature,
// it would hide the base function instead of overriding it.
template <typename Own, typename Signature, typename Base>
constexpr bool Overrides(Own /*own*/, Signature Base::* /*inherited*/) {
  return false;
}
template <typename Signature, typename Rule, typename Base>
constexpr bool Overrides(Signature Rule::* /*own*/, Signature Base::* /*inherited*/) {
  return true;
}

template <typename Rule>
Rule MakeRule(Settings settings) {
  if constexpr (std::is_constructible_v<Rule, Settings&>) {
    return Rule(settings);
  } else {
    return Rule();
  }
}

template <typename Rule>
psctl_plugin Describe(const char* name, const char* help, const psctl_accessor* accessor,
                      const psctl_optimizer* optimizer) {
  return {sizeof(psctl_plugin),
          Rule::kLayoutVersion,
          name,
          help,
          static_cast<uint32_t>(std::size(Rule::kSettings)),
          std::data(Rule::kSettings),
          accessor,
          optimizer};
}

}  // namespace psctl::plugin::internal
