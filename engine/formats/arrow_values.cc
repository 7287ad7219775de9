#include "engine/formats/arrow_values.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>

#include "engine/base/half.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

// In a list of positions in an array, this stands for a null.
constexpr int64_t kNullPosition = -1;

// Returns the value at a position, which includes the array's offset.
// REQUIRES: that value is not null.
using LeafGetter = std::function<Datum(const ArrowArray&, int64_t)>;

// A producer need not align its buffers.
template <typename T>
T BufferItem(const void* buffer, int64_t i) {
  T value;
  std::memcpy(&value, static_cast<const char*>(buffer) + i * sizeof(T), sizeof(T));
  return value;
}

bool BufferBit(const void* buffer, int64_t i) {
  return (BufferItem<uint8_t>(buffer, i / 8) >> (i % 8) & 1) != 0;
}

std::string_view BufferBytes(const void* buffer, int64_t begin, int64_t size) {
  return {static_cast<const char*>(buffer) + begin, static_cast<size_t>(size)};
}

template <typename Stored, typename Value = Stored>
Datum NumberAt(const ArrowArray& array, int64_t i) {
  return Value(BufferItem<Stored>(array.buffers[1], i));
}

template <typename Offset>
Datum TextAt(const ArrowArray& array, int64_t i) {
  const auto begin = BufferItem<Offset>(array.buffers[1], i);
  return BufferBytes(array.buffers[2], begin, BufferItem<Offset>(array.buffers[1], i + 1) - begin);
}

// A view is four int32s. The first is the size. A short text fills the others; for a longer one,
// the last two say which buffer has it, and where.
Datum TextViewAt(const ArrowArray& array, int64_t i) {
  constexpr int32_t kMaxInlineBytes = 12;
  const auto view = BufferItem<std::array<int32_t, 4>>(array.buffers[1], i);
  if (view[0] <= kMaxInlineBytes) return BufferBytes(array.buffers[1], 16 * i + 4, view[0]);
  return BufferBytes(array.buffers[2 + view[2]], view[3], view[0]);
}

Instant InstantOfTicks(int64_t ticks, int64_t per_second) {
  const bool borrows = ticks % per_second < 0;
  const int64_t fraction = ticks % per_second + (borrows ? per_second : 0);
  return {ticks / per_second - (borrows ? 1 : 0),
          static_cast<int32_t>(fraction * (1'000'000'000 / per_second))};
}

LeafGetter TimeGetter(std::string_view format) {
  if (format == "tdD") {
    return [](const ArrowArray& array, int64_t i) {
      return Instant{int64_t{86'400} * BufferItem<int32_t>(array.buffers[1], i)};
    };
  }
  constexpr std::array<int64_t, 4> kTicksPerSecond = {1, 1000, 1'000'000, 1'000'000'000};
  const size_t unit = format.size() < 3 ? kNowhere : std::string_view("smun").find(format[2]);
  if (unit == kNowhere) return nullptr;
  const int64_t per_second = kTicksPerSecond[unit];
  if (format[1] == 's' || format == "tdm") {
    return [per_second](const ArrowArray& array, int64_t i) {
      return InstantOfTicks(BufferItem<int64_t>(array.buffers[1], i), per_second);
    };
  }
  if (format[1] != 'D') return nullptr;
  return [per_second](const ArrowArray& array, int64_t i) {
    return static_cast<double>(BufferItem<int64_t>(array.buffers[1], i)) /
           static_cast<double>(per_second);
  };
}

// Returns the digits of the magnitude of a little-endian number in two's complement.
std::string DigitsOfMagnitude(std::string_view bytes, bool negative) {
  std::array<uint32_t, 8> storage = {};
  std::memcpy(storage.data(), bytes.data(), bytes.size());
  std::span<uint32_t> words(storage.data(), bytes.size() / sizeof(uint32_t));
  if (negative) {
    bool carries = true;
    for (uint32_t& word : words) {
      word = ~word + (carries ? 1 : 0);
      carries = carries && word == 0;
    }
  }
  std::string digits;
  do {
    uint64_t rest = 0;
    for (size_t i = words.size(); i-- > 0;) {
      rest = rest << 32 | words[i];
      words[i] = static_cast<uint32_t>(rest / 10);
      rest %= 10;
    }
    digits += static_cast<char>('0' + rest);
    while (!words.empty() && words.back() == 0) words = words.first(words.size() - 1);
  } while (!words.empty());
  return {digits.rbegin(), digits.rend()};
}

// Writes a decimal as Arrow and Java do, but without a zero fraction. A decimal is exact, so a
// whole decimal must not look like a float that may have been rounded.
std::string DecimalText(std::string_view bytes, int64_t scale) {
  const bool negative = (bytes.back() & 0x80) != 0;
  std::string text = DigitsOfMagnitude(bytes, negative);
  const int64_t exponent = std::ssize(text) - 1 - scale;
  if (scale < 0 || exponent < -6) {
    if (text.size() > 1) text.insert(1, 1, '.');
    text += fmt::format("E{:+}", exponent);
  } else if (scale > 0) {
    if (exponent < 0) text.insert(0, -exponent, '0');
    const size_t point = text.size() - scale;
    if (text.find_first_not_of('0', point) == kNowhere) {
      text.resize(point);
    } else {
      text.insert(point, 1, '.');
    }
  }
  return negative ? "-" + text : text;
}

// `parameters` is "PRECISION,SCALE" or "PRECISION,SCALE,BITS".
LeafGetter DecimalGetter(std::string_view parameters, std::deque<std::string>* texts) {
  const std::vector<std::string_view> parts = Split(parameters, ',');
  if (parts.size() < 2) return nullptr;
  const bool negative = parts[1].starts_with('-');
  const std::optional<uint64_t> places = ParseUnsigned(parts[1].substr(negative ? 1 : 0));
  const int64_t bits = parts.size() > 2 ? ParseUnsigned(parts[2]).value_or(0) : 128;
  if (!places || *places > INT32_MAX || bits <= 0 || bits % 32 != 0 || bits > 256) return nullptr;
  const int64_t scale = (negative ? -1 : 1) * static_cast<int64_t>(*places);
  return [width = bits / 8, scale, texts](const ArrowArray& array, int64_t i) {
    const std::string_view bytes = BufferBytes(array.buffers[1], i * width, width);
    return std::string_view(texts->emplace_back(DecimalText(bytes, scale)));
  };
}

// The metadata is a count of pairs, and then each key and value after its size.
bool IsUuid(const ArrowSchema& type) {
  const char* at = type.metadata;
  if (at == nullptr) return false;
  const auto next_size = [&at] { return BufferItem<int32_t>(std::exchange(at, at + 4), 0); };
  const auto next_text = [&] {
    const int32_t size = next_size();
    return BufferBytes(std::exchange(at, at + size), 0, size);
  };
  for (int32_t pairs = next_size(); pairs > 0; --pairs) {
    const std::string_view key = next_text();
    const std::string_view value = next_text();
    if (key == "ARROW:extension:name") return value == "arrow.uuid";
  }
  return false;
}

std::string UuidText(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (text.size() == 8 || text.size() == 13 || text.size() == 18 || text.size() == 23) {
      text += '-';
    }
    text += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  }
  return text;
}

// Returns null for an unsupported type. For a dictionary, this gives the indexes.
LeafGetter GetterOfLeaf(const ArrowSchema& type, std::deque<std::string>* texts) {
  const std::string_view format = type.format;
  if (format.starts_with('t')) return TimeGetter(format);
  if (format.starts_with("d:")) return DecimalGetter(format.substr(2), texts);
  if (format == "vu" || format == "vz") return TextViewAt;
  if (format.starts_with("w:")) {
    const int64_t width = ParseUnsigned(format.substr(2)).value_or(0);
    return [width, is_uuid = IsUuid(type), texts](const ArrowArray& array, int64_t i) {
      const std::string_view bytes = BufferBytes(array.buffers[1], i * width, width);
      return is_uuid ? std::string_view(texts->emplace_back(UuidText(bytes))) : bytes;
    };
  }
  switch (format.size() == 1 ? format[0] : '\0') {
    case 'n':
      return [](const ArrowArray& /*array*/, int64_t /*i*/) { return Datum(); };
    case 'b':
      return [](const ArrowArray& array, int64_t i) {
        return std::string_view(BufferBit(array.buffers[1], i) ? "true" : "false");
      };
    case 'c':
      return NumberAt<int8_t, int64_t>;
    case 's':
      return NumberAt<int16_t, int64_t>;
    case 'i':
      return NumberAt<int32_t, int64_t>;
    case 'l':
      return NumberAt<int64_t>;
    case 'C':
      return NumberAt<uint8_t, uint64_t>;
    case 'S':
      return NumberAt<uint16_t, uint64_t>;
    case 'I':
      return NumberAt<uint32_t, uint64_t>;
    case 'L':
      return NumberAt<uint64_t>;
    case 'e':
      return [](const ArrowArray& array, int64_t i) {
        return FromHalf(BufferItem<uint16_t>(array.buffers[1], i));
      };
    case 'f':
      return NumberAt<float>;
    case 'g':
      return NumberAt<double>;
    case 'u':
    case 'z':
      return TextAt<int32_t>;
    case 'U':
    case 'Z':
      return TextAt<int64_t>;
    default:
      return nullptr;
  }
}

// Adds the array's offset to each position, or replaces it if the value there is null.
void ApplyOffsetAndNulls(const ArrowArray& array, std::vector<int64_t>* positions) {
  const void* valid = array.null_count != 0 && array.n_buffers > 0 ? array.buffers[0] : nullptr;
  for (int64_t& at : *positions) {
    if (at == kNullPosition) continue;
    at += array.offset;
    if (valid != nullptr && !BufferBit(valid, at)) at = kNullPosition;
  }
}

// Replaces the positions of a dictionary array's values with those of their entries.
Status FollowDictionary(const ArrowSchema& type, const ArrowArray& array,
                        std::vector<int64_t>* positions) {
  const LeafGetter get = GetterOfLeaf(type, nullptr);
  for (int64_t& at : *positions) {
    if (at == kNullPosition) continue;
    const Datum index = get(array, at);
    const auto* is_signed = std::get_if<int64_t>(&index);
    at = is_signed != nullptr ? *is_signed : static_cast<int64_t>(std::get<uint64_t>(index));
    if (at < 0 || at >= array.dictionary->length) {
      return BadData("the category {} is not among the {} of the column", at,
                     array.dictionary->length);
    }
  }
  return {};
}

// Replaces the positions of lists with those of their items, and appends where each list ends.
template <typename Offset>
void FollowLists(std::string_view format, const ArrowArray& array, std::vector<int64_t>* positions,
                 std::vector<size_t>* ends) {
  const bool is_fixed = format.starts_with("+w:");
  const int64_t width = is_fixed ? ParseUnsigned(format.substr(3)).value_or(0) : 0;
  const bool is_view = format.starts_with("+v");
  std::vector<int64_t> items;
  for (const int64_t at : *positions) {
    if (at != kNullPosition) {
      const int64_t begin = is_fixed ? at * width : BufferItem<Offset>(array.buffers[1], at);
      int64_t end = begin + width;
      if (!is_fixed) {
        end = is_view ? begin + BufferItem<Offset>(array.buffers[2], at)
                      : BufferItem<Offset>(array.buffers[1], at + 1);
      }
      for (int64_t item = begin; item < end; ++item) items.push_back(item);
    }
    ends->push_back(items.size());
  }
  *positions = std::move(items);
}

}  // namespace

bool IsUsableLeaf(const ArrowSchema& type) {
  if (type.dictionary != nullptr) return IsUsableLeaf(*type.dictionary);
  return GetterOfLeaf(type, nullptr) != nullptr;
}

bool IsArrowList(const ArrowSchema& type) {
  const std::string_view format = type.format;
  return format == "+l" || format == "+L" || format == "+m" || format == "+vl" || format == "+vL" ||
         format.starts_with("+w:");
}

bool IsArrowStruct(const ArrowSchema& type) { return std::string_view(type.format) == "+s"; }

Status ReadArrowValues(const ArrowSchema& type, const ArrowArray& array,
                       std::span<const size_t> fields, int64_t first, int64_t count,
                       ColumnValues* values) {
  values->items.clear();
  values->indexes.clear();
  values->repeats_items = false;
  values->list_ends.clear();
  values->texts.clear();
  std::vector<int64_t> positions(count);
  std::iota(positions.begin(), positions.end(), first);
  const ArrowSchema* leaf_type = &type;
  const ArrowArray* leaf = &array;
  for (bool in_list = false;;) {
    ApplyOffsetAndNulls(*leaf, &positions);
    if (leaf_type->dictionary != nullptr) {
      PSCTL_TRY(FollowDictionary(*leaf_type, *leaf, &positions));
      leaf_type = leaf_type->dictionary;
      leaf = leaf->dictionary;
      continue;
    }
    size_t child = 0;
    if (IsArrowList(*leaf_type) && !std::exchange(in_list, true)) {
      const std::string_view format = leaf_type->format;
      const auto follow = format.ends_with('L') ? FollowLists<int64_t> : FollowLists<int32_t>;
      follow(format, *leaf, &positions, &values->list_ends);
    } else if (!IsArrowStruct(*leaf_type) || leaf_type->n_children == 0) {
      break;
    } else if (!fields.empty()) {
      child = fields[0];
      fields = fields.subspan(1);
    }
    leaf_type = leaf_type->children[child];
    leaf = leaf->children[child];
  }
  const LeafGetter get = GetterOfLeaf(*leaf_type, &values->texts);
  if (get == nullptr) {
    return BadData("psctl cannot use Arrow's format {}", Quote(leaf_type->format));
  }
  values->items.reserve(positions.size());
  for (const int64_t at : positions) {
    values->items.push_back(at == kNullPosition ? Datum() : get(*leaf, at));
  }
  return {};
}

}  // namespace psctl
