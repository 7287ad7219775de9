// Helpers for code that reads a MappedFile.
#pragma once

#include <cstdint>

namespace psctl {

// The form of TryMappedReads that is not a template.
bool TryMappedReads(void (*read)(const void* context), const void* context);

// Calls `read`, and returns true. If `read` touches a mapped page that cannot be read, because its
// file was cut short or its disk has failed, it is abandoned at that point and the result is false.
// Without this, the process would end with SIGBUS. The first call installs a handler for that
// signal, which passes every other SIGBUS on.
//
// REQUIRES: while `read` touches mapped memory, it holds no lock and no object with a destructor.
template <typename Read>
[[nodiscard]] bool TryMappedReads(const Read& read) {
  return TryMappedReads([](const void* context) { (*static_cast<const Read*>(context))(); }, &read);
}

// Roughly how many pages the calling thread has had to fetch from a disk so far.
uint64_t CountPagesFetched();

}  // namespace psctl
