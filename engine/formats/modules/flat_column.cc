#include "engine/formats/modules/flat_column.h"

#include <parquet/column_reader.h>
#include <parquet/schema.h>

#include <algorithm>
#include <numeric>

#include "engine/base/bytes.h"
#include "engine/base/cpu.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

PSCTL_VECTORIZED uint32_t HighestOf(std::span<const int32_t> indexes) {
  uint32_t highest = 0;
  for (const int32_t index : indexes) highest = std::max(highest, static_cast<uint32_t>(index));
  return highest;
}

// `Physical` is one of Parquet's types. Its values are cast to `Logical`, and kept as `Held`.
template <typename Physical, typename Logical, typename Held>
class TypedFlatColumn final : public FlatColumn {
 public:
  TypedFlatColumn(const std::shared_ptr<parquet::ColumnReader>& reader, bool must_be_utf8)
      : reader_(std::static_pointer_cast<parquet::TypedColumnReader<Physical>>(reader)),
        defined_level_(reader->descr()->max_definition_level()),
        must_be_utf8_(must_be_utf8) {}

  arrow::Result<int64_t> Read(int64_t rows, ColumnValues* values) override {
    const bool has_dictionary =
        reader_->GetExposedEncoding() == parquet::ExposedEncoding::DICTIONARY;
    values->list_ends.clear();
    values->texts.clear();
    values->indexes.resize(rows);
    values->repeats_items = dictionary_size_.has_value();
    if (!values->repeats_items) {
      *AtLeast(1, &values->items) = Datum();  // For the nulls.
      item_count_ = 1;
    }
    AtLeast(rows, &levels_);
    AtLeast(rows + 1, &numbers_);
    int64_t done = 0;
    // Each read ends at the end of a page.
    for (int64_t count = 1; count > 0 && done < rows; done += count) {
      int64_t defined = 0;
      ARROW_ASSIGN_OR_RAISE(count, has_dictionary ? ReadIndexes(rows - done, values, &defined)
                                                  : ReadItems(rows - done, values, &defined));
      ARROW_RETURN_NOT_OK(Spread(std::span(values->indexes).subspan(done, count), defined));
    }
    values->indexes.resize(done);
    values->items.resize(item_count_);
    return done;
  }

 private:
  using Stored = typename Physical::c_type;
  static constexpr bool kIsText = std::is_same_v<Held, std::string_view>;

  arrow::Status AddItems(std::span<const Stored> stored, ColumnValues* values) {
    item_count_ += stored.size();
    Datum* item = AtLeast(item_count_, &values->items) + item_count_ - stored.size();
    for (const Stored& value : stored) {
      if constexpr (kIsText) {
        const std::string_view text(reinterpret_cast<const char*>(value.ptr), value.len);
        if (must_be_utf8_ && !IsShortAscii(text) && !IsAscii(text) && !IsUtf8(text)) {
          return arrow::Status::Invalid("a string is not UTF-8");
        }
        std::construct_at(item++, text);
      } else {
        std::construct_at(item++, Held{static_cast<Logical>(value)});
      }
    }
    return arrow::Status::OK();
  }

  // A quick test for ids of the usual lengths.
  static bool IsShortAscii(std::string_view text) {
    if (text.size() < 8 || text.size() > 16) return false;
    const uint64_t bits = Load<uint64_t>(text.data()) | Load<uint64_t>(&text[text.size() - 8]);
    return (bits & 0x8080808080808080) == 0;
  }

  // ReadIndexes and ReadItems fill in levels_ for up to `rows` rows, and return how many. For the
  // `defined` rows that are not null, numbers_ gets the position of each one's item, less one.
  arrow::Result<int64_t> ReadIndexes(int64_t rows, ColumnValues* values, int64_t* defined) {
    const Stored* dictionary = nullptr;
    int32_t size = 0;
    const int64_t count = reader_->ReadBatchWithDictionary(
        rows, levels_.data(), nullptr, numbers_.data(), defined, &dictionary, &size);
    if (count == 0) return 0;
    if (!dictionary_size_) {
      dictionary_size_ = size;
      ARROW_RETURN_NOT_OK(AddItems({dictionary, *dictionary_size_}, values));
    }
    const uint32_t highest = HighestOf(std::span(numbers_).first(*defined));
    if (*defined == 0 || highest < *dictionary_size_) return count;
    return arrow::Status::Invalid("an index is not in the dictionary");
  }

  arrow::Result<int64_t> ReadItems(int64_t rows, ColumnValues* values, int64_t* defined) {
    const int64_t count =
        reader_->ReadBatch(rows, levels_.data(), nullptr, AtLeast(rows, &stored_), defined);
    const std::span<Stored> stored = std::span(stored_).first(*defined);
    if constexpr (kIsText) {
      // The texts are in the page's buffer, and the batch goes on in the next page.
      if (count < rows) CopyTexts(stored, &values->texts.emplace_back());
    }
    std::iota(numbers_.begin(), numbers_.begin() + *defined, static_cast<int32_t>(item_count_ - 1));
    ARROW_RETURN_NOT_OK(AddItems(stored, values));
    return count;
  }

  static void CopyTexts(std::span<parquet::ByteArray> texts, std::string* copy) {
    for (const parquet::ByteArray& text : texts) {
      copy->append(reinterpret_cast<const char*>(text.ptr), text.len);
    }
    const uint8_t* next = Unsigned(*copy);
    for (parquet::ByteArray& text : texts) text.ptr = std::exchange(next, next + text.len);
  }

  // Gives each row the position of its item. It does not branch, since nulls are unpredictable.
  arrow::Status Spread(std::span<uint32_t> indexes, int64_t defined) const {
    const int32_t* const numbers = numbers_.data();
    if (std::cmp_equal(defined, indexes.size())) {
      for (size_t i = 0; i < indexes.size(); ++i) indexes[i] = numbers[i] + 1;
      return arrow::Status::OK();
    }
    const int16_t* const levels = levels_.data();
    const int16_t defined_level = defined_level_;
    int64_t taken = 0;
    for (size_t i = 0; i < indexes.size(); ++i) {
      const uint32_t is_defined = levels[i] == defined_level ? 1 : 0;
      indexes[i] = (static_cast<uint32_t>(numbers[taken]) + 1) & -is_defined;
      taken += is_defined;
    }
    if (taken == defined) return arrow::Status::OK();
    return arrow::Status::Invalid("a page has fewer values than it says");
  }

  const std::shared_ptr<parquet::TypedColumnReader<Physical>> reader_;
  const int16_t defined_level_;
  const bool must_be_utf8_;
  std::optional<size_t> dictionary_size_;  // Set once the dictionary has been made into items.
  size_t item_count_ = 0;                  // The rest of the items are from an earlier batch.
  std::vector<int16_t> levels_;
  std::vector<int32_t> numbers_;
  std::vector<Stored> stored_;
};

template <typename Physical, typename Logical, typename Held = Logical>
std::unique_ptr<FlatColumn> OpenFlat(parquet::RowGroupReader& group, int column,
                                     bool must_be_utf8 = false) {
  const parquet::ColumnDescriptor& stored = *group.metadata()->schema()->Column(column);
  if (stored.physical_type() != Physical::type_num || stored.max_repetition_level() > 0) {
    return nullptr;
  }
  // The dictionary is offered only if every page uses it.
  return std::make_unique<TypedFlatColumn<Physical, Logical, Held>>(
      group.ColumnWithExposeEncoding(column, parquet::ExposedEncoding::DICTIONARY), must_be_utf8);
}

}  // namespace

std::unique_ptr<FlatColumn> FlatColumn::Open(parquet::RowGroupReader& group, int column,
                                             const arrow::DataType& type) {
  switch (type.id()) {
    case arrow::Type::DICTIONARY:
      return Open(group, column, *static_cast<const arrow::DictionaryType&>(type).value_type());
    case arrow::Type::INT8:
    case arrow::Type::INT16:
    case arrow::Type::INT32:
    case arrow::Type::UINT8:
    case arrow::Type::UINT16:
      return OpenFlat<parquet::Int32Type, int32_t, int64_t>(group, column);
    case arrow::Type::UINT32:
      return OpenFlat<parquet::Int32Type, uint32_t, int64_t>(group, column);
    case arrow::Type::INT64:
      return OpenFlat<parquet::Int64Type, int64_t>(group, column);
    case arrow::Type::UINT64:
      return OpenFlat<parquet::Int64Type, uint64_t>(group, column);
    case arrow::Type::FLOAT:
      return OpenFlat<parquet::FloatType, float>(group, column);
    case arrow::Type::DOUBLE:
      return OpenFlat<parquet::DoubleType, double>(group, column);
    case arrow::Type::STRING:
    case arrow::Type::LARGE_STRING:
    case arrow::Type::STRING_VIEW:
      return OpenFlat<parquet::ByteArrayType, std::string_view>(group, column, true);
    case arrow::Type::BINARY:
    case arrow::Type::LARGE_BINARY:
    case arrow::Type::BINARY_VIEW:
      return OpenFlat<parquet::ByteArrayType, std::string_view>(group, column);
    default:
      return nullptr;
  }
}

}  // namespace psctl
