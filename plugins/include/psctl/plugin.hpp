// A header-only C++17 helper over psctl/plugin.h. A plugin that uses it is one struct and one
// macro: see helper/accessor.hpp or helper/optimizer.hpp. An exception that leaves the struct's
// code becomes the plugin's error message.
#pragma once

#include <psctl/helper/accessor.hpp>
#include <psctl/helper/accessor_adapter.hpp>
#include <psctl/helper/optimizer.hpp>
