#include "engine/features/plain_cells.h"

// Most ids are short, and the call of Hash would take as long as hashing them.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "engine/base/branchless.h"
#include "engine/base/bytes.h"
#include "engine/base/cpu.h"
#include "engine/base/hash.h"
#include "engine/base/simd.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

// Whether a byte of the word is below '0', as are spaces, signs and decimal marks.
bool HasLowByte(uint64_t word) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  return ((word - '0' * kOnes) & ~word & 0x80 * kOnes) != 0;
}

// Hashes an id of up to 16 bytes, unless it may need trimming or respelling, or may be missing.
// The words are those that the hash reads too. REQUIRES: !id.empty()
[[gnu::always_inline]] inline bool HashShortId(const CellValues& values, std::string_view id,
                                               uint64_t seed, uint64_t* key) {
  const char* end = id.data() + id.size();
  const auto hash_unless = [&](bool has_low_byte) __attribute__((always_inline)) {
    *key = XXH3_64bits_withSeed(id.data(), id.size(), seed);
    return !has_low_byte && !values.MayBeWord(id);
  };
  if (id.size() >= 4 && id.size() <= 8) [[likely]] {
    return hash_unless(
        HasLowByte(uint64_t{Load<uint32_t>(id.data())} << 32 | Load<uint32_t>(end - 4)));
  }
  if (id.size() < 4) {
    const auto byte = [id](size_t i) { return static_cast<uint8_t>(id[i]); };
    return hash_unless(std::min({byte(0), byte(id.size() / 2), byte(id.size() - 1)}) < '0');
  }
  return id.size() <= 16 &&
         hash_unless(HasLowByte(Load<uint64_t>(id.data())) || HasLowByte(Load<uint64_t>(end - 8)));
}

// REQUIRES: !id.empty()
[[gnu::always_inline]] inline bool HashPlainId(const CellValues& values, std::string_view id,
                                               uint64_t seed, uint64_t* key) {
  if (HashShortId(values, id, seed, key)) [[likely]] {
    return true;
  }
  if (Trim(id).size() != id.size() || !values.IsPlainId(id)) return false;
  *key = Hash(id, seed);
  return true;
}

}  // namespace

// Neither the number of digits nor whether there are any is predictable, so it branches on neither.
// The first loop puts each cell's digits in a word, and the second, which is vectorized, converts
// the words.
PSCTL_VECTORIZED size_t ReadSmallNumbers(const CellValues& values, CellRun run, uint32_t* numbers) {
  if (values.digits_may_be_missing()) return 0;
  static_assert(CellValues::kSmallNumbers == 4096);
  const auto missing = reinterpret_cast<uintptr_t>("4096");
  std::array<uint32_t, kMaxCellRun> words = {};
  std::array<uint32_t, kMaxCellRun> sizes = {};
  size_t count = 0;
  for (; count < run.size && run[count].size() <= 4; ++count) {
    const std::string_view cell = run[count];
    const size_t last = (cell.size() - 1) & 3;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* digits = reinterpret_cast<const uint8_t*>(
        Select(cell.empty(), missing, reinterpret_cast<uintptr_t>(cell.data())));
    // A short cell repeats some of its bytes, which the shift below drops.
    words[count] = uint32_t{digits[0]} | uint32_t{digits[last > 0 ? 1 : 0]} << 8 |
                   uint32_t{digits[last & 2]} << 16 | uint32_t{digits[last]} << 24;
    sizes[count] = static_cast<uint32_t>(cell.size());
  }
  constexpr uint32_t kLanes = 16;
  auto good = static_cast<uint32_t>(count);
  for (uint32_t first = 0; first < count; first += kLanes) {
#pragma omp simd reduction(min : good)
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      const size_t i = size_t{first} + lane;
      // The shift pads with leading zeros. Adding 0x76 sets the top bit of any byte above 9.
      const uint32_t digits = (words[i] ^ 0x30303030) << (8 * (-sizes[i] & 3));
      const uint32_t pairs = (digits * 10 + (digits >> 8)) & 0x00ff00ff;
      const uint32_t number = (pairs & 0xff) * 100 + (pairs >> 16);
      const uint32_t faults = (((digits + 0x76767676) | digits) & 0x80808080) |
                              number / CellValues::kSmallNumbers * sizes[i];
      const uint32_t stop = faults != 0 ? first + lane : UINT32_MAX;
      numbers[i] = number;
      good = stop < good ? stop : good;
    }
  }
  return good;
}

[[gnu::flatten]] size_t AddPlainIds(const CellValues& values, CellRun run, const uint64_t* seeds,
                                    Rows* rows) {
  std::array<uint64_t, kMaxCellRun> keys;
  std::array<uint32_t, kMaxCellRun> offsets;
  const size_t before = rows->keys.size();
  size_t count = 0;
  size_t i = 0;
  for (; i < run.size; ++i) {
    if (const std::string_view id = run[i]; !id.empty()) {
      if (!HashPlainId(values, id, seeds[i], &keys[count])) break;
      ++count;
    }
    offsets[i] = static_cast<uint32_t>(before + count);
  }
  AppendAll(std::span(keys).first(count), &rows->keys);
  AppendAll(std::span(offsets).first(i), &rows->offsets);
  return i;
}

[[gnu::flatten]] bool AddPlainList(const CellValues& values, std::string_view list, char separator,
                                   uint64_t seed, std::string_view unless,
                                   std::vector<uint64_t>* keys) {
  size_t begin = 0;
  for (size_t first = 0; first <= list.size(); first += kPieceScanBytes) {
    for (uint64_t ends = FindPieceEnds(list, first, separator); ends != 0; ends &= ends - 1) {
      const size_t end = first + std::countr_zero(ends);
      const std::string_view id(list.data() + begin, end - begin);
      uint64_t key = 0;
      if (id.empty() || id == unless || !HashPlainId(values, id, seed, &key)) {
        return false;
      }
      keys->push_back(key);
      begin = end + 1;
    }
  }
  return true;
}

}  // namespace psctl
