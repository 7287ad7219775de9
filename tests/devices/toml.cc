// Debian has toml++ only as a shared library. This makes the compiler emit its code.
#define TOML_HEADER_ONLY 0
#define TOML_IMPLEMENTATION
#include <toml++/toml.h>
