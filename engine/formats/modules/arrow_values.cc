#include "engine/formats/modules/arrow_values.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/memory_pool.h>
#include <arrow/type.h>
#include <arrow/util/float16.h>

#include <array>
#include <functional>

namespace psctl {
namespace {

using arrow::Type;
using Texts = std::deque<std::string>;

// Returns the value at an index of an array. REQUIRES: that value is not null.
using Getter = std::function<Datum(int64_t)>;

template <typename Array, typename Value>
Getter Plain(const arrow::Array& array) {
  return [&typed = static_cast<const Array&>(array)](int64_t i) { return Value(typed.GetView(i)); };
}

int64_t TicksPerSecond(arrow::TimeUnit::type unit) {
  constexpr std::array<int64_t, 4> kTicks = {1, 1000, 1'000'000, 1'000'000'000};
  return kTicks.at(unit);
}

Instant ToInstant(int64_t ticks, int64_t per_second) {
  const bool borrows = ticks % per_second < 0;
  const int64_t fraction = ticks % per_second + (borrows ? per_second : 0);
  return {ticks / per_second - (borrows ? 1 : 0),
          static_cast<int32_t>(fraction * (1'000'000'000 / per_second))};
}

// Drops a zero fraction. A decimal is exact, so a whole decimal must not look like a float that may
// have been rounded.
template <typename Array>
Getter Decimal(const arrow::Array& array, Texts* texts) {
  return [&typed = static_cast<const Array&>(array), texts](int64_t i) {
    const std::string_view text = texts->emplace_back(typed.FormatValue(i));
    const size_t last = text.find_last_not_of('0');
    return last != std::string_view::npos && text[last] == '.' ? text.substr(0, last) : text;
  };
}

Getter Uuid(const arrow::Array& storage, Texts* texts) {
  return [&typed = static_cast<const arrow::FixedSizeBinaryArray&>(storage), texts](int64_t i) {
    std::string& text = texts->emplace_back();
    for (const char byte : typed.GetView(i)) {
      if (text.size() == 8 || text.size() == 13 || text.size() == 18 || text.size() == 23) {
        text += '-';
      }
      text += fmt::format("{:02x}", static_cast<uint8_t>(byte));
    }
    return std::string_view(text);
  };
}

// Returns null for an unsupported type. `array` must outlive the getter.
Getter GetterOf(const arrow::Array& array, Texts* texts) {
  switch (array.type_id()) {
    case Type::NA:
      return [](int64_t /*i*/) { return Datum(); };
    case Type::BOOL:
      return [&typed = static_cast<const arrow::BooleanArray&>(array)](int64_t i) {
        return std::string_view(typed.Value(i) ? "true" : "false");
      };
    case Type::INT8:
      return Plain<arrow::Int8Array, int64_t>(array);
    case Type::INT16:
      return Plain<arrow::Int16Array, int64_t>(array);
    case Type::INT32:
      return Plain<arrow::Int32Array, int64_t>(array);
    case Type::INT64:
      return Plain<arrow::Int64Array, int64_t>(array);
    case Type::UINT8:
      return Plain<arrow::UInt8Array, uint64_t>(array);
    case Type::UINT16:
      return Plain<arrow::UInt16Array, uint64_t>(array);
    case Type::UINT32:
      return Plain<arrow::UInt32Array, uint64_t>(array);
    case Type::UINT64:
      return Plain<arrow::UInt64Array, uint64_t>(array);
    case Type::HALF_FLOAT:
      return [&typed = static_cast<const arrow::HalfFloatArray&>(array)](int64_t i) {
        return arrow::util::Float16::FromBits(typed.Value(i)).ToFloat();
      };
    case Type::FLOAT:
      return Plain<arrow::FloatArray, float>(array);
    case Type::DOUBLE:
      return Plain<arrow::DoubleArray, double>(array);
    case Type::STRING:
    case Type::BINARY:
      return Plain<arrow::BinaryArray, std::string_view>(array);
    case Type::LARGE_STRING:
    case Type::LARGE_BINARY:
      return Plain<arrow::LargeBinaryArray, std::string_view>(array);
    case Type::STRING_VIEW:
    case Type::BINARY_VIEW:
      return Plain<arrow::BinaryViewArray, std::string_view>(array);
    case Type::FIXED_SIZE_BINARY:
      return Plain<arrow::FixedSizeBinaryArray, std::string_view>(array);
    case Type::DECIMAL32:
      return Decimal<arrow::Decimal32Array>(array, texts);
    case Type::DECIMAL64:
      return Decimal<arrow::Decimal64Array>(array, texts);
    case Type::DECIMAL128:
      return Decimal<arrow::Decimal128Array>(array, texts);
    case Type::DECIMAL256:
      return Decimal<arrow::Decimal256Array>(array, texts);
    case Type::DATE32:
      return [&typed = static_cast<const arrow::Date32Array&>(array)](int64_t i) {
        return Instant{int64_t{86'400} * typed.Value(i)};
      };
    case Type::DATE64:
      return [&typed = static_cast<const arrow::Date64Array&>(array)](int64_t i) {
        return ToInstant(typed.Value(i), 1000);
      };
    case Type::TIMESTAMP:
      return [&typed = static_cast<const arrow::TimestampArray&>(array),
              per_second =
                  TicksPerSecond(static_cast<const arrow::TimestampType&>(*array.type()).unit())](
                 int64_t i) { return ToInstant(typed.Value(i), per_second); };
    case Type::DURATION:
      return [&typed = static_cast<const arrow::DurationArray&>(array),
              per_second = TicksPerSecond(
                  static_cast<const arrow::DurationType&>(*array.type()).unit())](int64_t i) {
        return static_cast<double>(typed.Value(i)) / static_cast<double>(per_second);
      };
    case Type::DICTIONARY: {
      const auto& typed = static_cast<const arrow::DictionaryArray&>(array);
      const Getter entry = GetterOf(*typed.dictionary(), texts);
      if (entry == nullptr) return nullptr;
      return [&typed, entry](int64_t i) {
        const int64_t index = typed.GetValueIndex(i);
        return typed.dictionary()->IsNull(index) ? Datum() : entry(index);
      };
    }
    case Type::EXTENSION: {
      const auto& typed = static_cast<const arrow::ExtensionArray&>(array);
      if (typed.extension_type()->extension_name() == "arrow.uuid") {
        return Uuid(*typed.storage(), texts);
      }
      return GetterOf(*typed.storage(), texts);
    }
    default:
      return nullptr;
  }
}

// Returns the items of all the lists, and appends where each list ends to `ends`. A null list
// counts as empty.
template <typename Array>
arrow::Result<std::shared_ptr<arrow::Array>> FlattenList(const arrow::Array& array,
                                                         std::vector<size_t>* ends) {
  const auto& lists = static_cast<const Array&>(array);
  size_t end = 0;
  for (int64_t i = 0; i < lists.length(); ++i) {
    ends->push_back(end += lists.IsNull(i) ? 0 : lists.value_length(i));
  }
  return lists.Flatten(arrow::system_memory_pool());
}

// Goes one level towards the leaf, or returns null at the leaf.
arrow::Result<std::shared_ptr<arrow::Array>> Descend(const arrow::Array& array,
                                                     std::vector<size_t>* list_ends) {
  switch (array.type_id()) {
    case Type::STRUCT:
      return static_cast<const arrow::StructArray&>(array).GetFlattenedField(
          0, arrow::system_memory_pool());
    case Type::LIST:
      return FlattenList<arrow::ListArray>(array, list_ends);
    case Type::LARGE_LIST:
      return FlattenList<arrow::LargeListArray>(array, list_ends);
    case Type::FIXED_SIZE_LIST:
      return FlattenList<arrow::FixedSizeListArray>(array, list_ends);
    case Type::EXTENSION: {
      const auto& storage = static_cast<const arrow::ExtensionArray&>(array).storage();
      return storage->num_fields() > 0 ? storage : nullptr;
    }
    default:
      return nullptr;
  }
}

}  // namespace

bool IsUsableLeaf(const arrow::DataType& type) {
  Texts unused;
  const auto empty = arrow::MakeArrayOfNull(type.GetSharedPtr(), 0, arrow::system_memory_pool());
  return empty.ok() && GetterOf(**empty, &unused) != nullptr;
}

arrow::Status ReadValues(std::shared_ptr<arrow::Array>* array, ParquetFile::Values* values) {
  values->items.clear();
  values->list_ends.clear();
  values->texts.clear();
  for (;;) {
    ARROW_ASSIGN_OR_RAISE(auto inner, Descend(**array, &values->list_ends));
    if (inner == nullptr) break;
    *array = std::move(inner);
  }
  const arrow::Array& leaf = **array;
  const Getter get = GetterOf(leaf, &values->texts);
  if (get == nullptr) return arrow::Status::TypeError("psctl cannot use ", leaf.type()->ToString());
  for (int64_t i = 0; i < leaf.length(); ++i) {
    values->items.push_back(leaf.IsNull(i) ? Datum() : get(i));
  }
  return arrow::Status::OK();
}

}  // namespace psctl
