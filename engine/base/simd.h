// Comparisons of 16 bytes at once, which every x86-64 processor has and compilers do not find.
#pragma once

#include <cstdint>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace psctl {

// Bit i is set if bytes[i] is `wanted`, for 16 bytes.
inline uint32_t MatchBytes(const char* bytes, char wanted) {
#if defined(__SSE2__)
  const __m128i all = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes));
  return _mm_movemask_epi8(_mm_cmpeq_epi8(all, _mm_set1_epi8(wanted)));
#else
  uint32_t matches = 0;
  for (int i = 0; i < 16; ++i) matches |= uint32_t{bytes[i] == wanted} << i;
  return matches;
#endif
}

}  // namespace psctl
