// The accessor behind both `ctr` and `sparse`. It counts each key's shows and clicks, and their
// score decides when a key earns its vector, when it is evicted, and whether it is exported.
#pragma once

#include <psctl/plugin.h>

namespace psctl::plugins {

// With `pull_counts`, a pulled row begins with the shows and clicks.
const char* CreateShowClick(const psctl_accessor_config& config, bool pull_counts, void** self);

// `create` calls CreateShowClick. Call this once in a shared object.
const psctl_plugin* DescribeShowClick(const char* name, const char* help,
                                      decltype(psctl_accessor::create) create);

}  // namespace psctl::plugins
