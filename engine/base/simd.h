// Operations on 16 bytes at once. They use SSE2, which every x86-64 processor has, and are written
// by hand because compilers do not vectorize them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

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

inline constexpr size_t kPieceScanBytes = 64;

// Splits a text at a separator, kPieceScanBytes at a time. Bit i of the result is set if a piece
// ends at first + i, at a separator or at the end of the text. REQUIRES: first <= text.size()
inline uint64_t FindPieceEnds(std::string_view text, size_t first, char separator) {
  const auto match = [separator](const char* block) {
    uint64_t matches = 0;
    for (size_t i = 0; i < kPieceScanBytes; i += 16) {
      matches |= uint64_t{MatchBytes(block + i, separator)} << i;
    }
    return matches;
  };
  const size_t left = text.size() - first;
  if (left >= kPieceScanBytes) return match(text.data() + first);
  const uint64_t end = uint64_t{1} << left;
  if (text.size() >= kPieceScanBytes) {
    // The text's last block overlaps the one before it. One shift by 64 would be undefined.
    const uint64_t last = match(text.data() + text.size() - kPieceScanBytes);
    return last >> 1 >> (kPieceScanBytes - 1 - left) | end;
  }
  std::array<char, kPieceScanBytes> padded = {};
  text.copy(padded.data(), left, first);
  return (match(padded.data()) & (end - 1)) | end;
}

// Tests 4 words. Bit i of the result is set if words[i] == 0 or (words[i] & mask) == wanted.
inline uint32_t MatchWordsOrZero(const uint32_t* words, uint32_t mask, uint32_t wanted) {
#if defined(__SSE2__)
  const __m128i all = _mm_loadu_si128(reinterpret_cast<const __m128i*>(words));
  const __m128i masked = _mm_and_si128(all, _mm_set1_epi32(static_cast<int>(mask)));
  return _mm_movemask_ps(_mm_castsi128_ps(
      _mm_or_si128(_mm_cmpeq_epi32(masked, _mm_set1_epi32(static_cast<int>(wanted))),
                   _mm_cmpeq_epi32(all, _mm_setzero_si128()))));
#else
  uint32_t matches = 0;
  for (int i = 0; i < 4; ++i) {
    matches |= uint32_t{words[i] == 0 || (words[i] & mask) == wanted} << i;
  }
  return matches;
#endif
}

// to[j][i] = from[i][j], for 4 by 4 values.
inline void TransposeFour(std::array<const float*, 4> from, std::array<float*, 4> to) {
#if defined(__SSE2__)
  __m128 a = _mm_loadu_ps(from[0]);
  __m128 b = _mm_loadu_ps(from[1]);
  __m128 c = _mm_loadu_ps(from[2]);
  __m128 d = _mm_loadu_ps(from[3]);
  _MM_TRANSPOSE4_PS(a, b, c, d);
  _mm_storeu_ps(to[0], a);
  _mm_storeu_ps(to[1], b);
  _mm_storeu_ps(to[2], c);
  _mm_storeu_ps(to[3], d);
#else
  for (int i = 0; i < 16; ++i) to[i % 4][i / 4] = from[i / 4][i % 4];
#endif
}

}  // namespace psctl
