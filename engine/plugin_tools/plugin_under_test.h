// A plugin under test. An optimizer is wrapped as an accessor, so that one set of checks serves
// both.
#pragma once

#include <memory>
#include <string>

#include "engine/plugin/accessor.h"

namespace psctl {

// One way in which a job could use the plugin.
struct Setup {
  size_t dim = 0;  // For an optimizer, one less than the width of its rows.

  // Bundled names; empty for an optimizer.
  std::string scalar_optimizer;
  std::string vector_optimizer;

  // Describes the setup for error messages.
  std::string Describe() const;
};

struct PluginUnderTest {
  static Result<PluginUnderTest> Create(const PluginLoader& plugins, const PluginChoice& choice,
                                        const Setup& setup);

  Setup setup;
  psctl_accessor functions = {};
  const void* self = nullptr;
  RowLayout layout;
  std::shared_ptr<const void> owner;  // Keeps `self` alive.

  // The names that error messages use for the push call, the head and the tail.
  const char* push_name = "push";
  const char* head_name = "head";
  const char* tail_name = "tail";
};

}  // namespace psctl
