// Parquet files, through Apache Arrow.
#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/metadata.h>

#include "engine/base/hash.h"
#include "engine/base/text.h"
#include "engine/formats/arrow_values.h"
#include "engine/formats/modules/flat_column.h"
#include "engine/formats/parquet_module.h"

namespace psctl {
namespace {

// These limits make memory use depend on the size of a page and a batch, not of a row group.
constexpr int64_t kBatchRows = 1024;
constexpr int64_t kColumnBufferBytes = 64 << 10;

// Lets Arrow read through psctl's file system.
class ArrowInput final : public arrow::io::RandomAccessFile {
 public:
  ArrowInput(std::unique_ptr<InputFile> file, uint64_t bytes)
      : file_(std::move(file)), bytes_(static_cast<int64_t>(bytes)) {}

  // The latest read error. It means an I/O problem, not a damaged file.
  const Status& failure() const { return failure_; }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> GetSize() override { return bytes_; }
  arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Status Seek(int64_t position) override {
    position_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<int64_t> Read(int64_t size, void* to) override {
    auto read = file_->ReadAt(position_, static_cast<char*>(to), Available(size));
    if (!read.ok()) {
      failure_ = read.status();
      return arrow::Status::IOError(failure_.message());
    }
    position_ += static_cast<int64_t>(*read);
    return static_cast<int64_t>(*read);
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::Buffer> buffer,
                          arrow::AllocateBuffer(Available(size), arrow::system_memory_pool()));
    ARROW_ASSIGN_OR_RAISE(const int64_t read, Read(size, buffer->mutable_data()));
    return arrow::SliceBuffer(buffer, 0, read);
  }

 private:
  // Clamps a read to the file, since a damaged file may specify any offset and size.
  int64_t Available(int64_t size) const {
    if (position_ < 0 || position_ > bytes_) return 0;
    return std::clamp<int64_t>(size, 0, bytes_ - position_);
  }

  const std::unique_ptr<InputFile> file_;
  const int64_t bytes_;
  int64_t position_ = 0;
  Status failure_;
};

// A damaged page header may claim gigabytes, which Arrow would allocate and clear before reading.
// This pool rejects any allocation larger than a valid file of the given size could need.
class BoundedPool final : public arrow::ProxyMemoryPool {
 public:
  explicit BoundedPool(uint64_t file_bytes)
      : ProxyMemoryPool(arrow::system_memory_pool()),
        largest_(kAlwaysAllowed + kBestCompression * static_cast<int64_t>(file_bytes)) {}

  arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t** block) override {
    return size > largest_ ? Refuse(size) : ProxyMemoryPool::Allocate(size, alignment, block);
  }

  arrow::Status Reallocate(int64_t old_size, int64_t size, int64_t alignment,
                           uint8_t** block) override {
    return size > largest_ ? Refuse(size)
                           : ProxyMemoryPool::Reallocate(old_size, size, alignment, block);
  }

 private:
  static constexpr int64_t kAlwaysAllowed = 256 << 20;
  static constexpr int64_t kBestCompression = 64;

  static arrow::Status Refuse(int64_t size) {
    return arrow::Status::Invalid("it asks for ", HumanBytes(size), " at once");
  }

  const int64_t largest_;
};

bool IsUsable(const arrow::DataType& type) {
  ArrowOwner<ArrowSchema> exported;
  return arrow::ExportType(type, exported.Reset()).ok() && IsUsableLeaf(*exported);
}

// An export shares the array's buffers, so the values are valid for as long as `array` is.
arrow::Status ReadValues(const arrow::Array& array, ColumnValues* values) {
  ArrowOwner<ArrowSchema> type;
  ArrowOwner<ArrowArray> exported;
  ARROW_RETURN_NOT_OK(arrow::ExportArray(array, exported.Reset(), type.Reset()));
  const Status status = ReadArrowValues(*type, *exported, {}, 0, array.length(), values);
  return status.ok() ? arrow::Status::OK() : arrow::Status::TypeError(status.message());
}

class ArrowParquetFile final : public ParquetFile {
 public:
  static Result<std::unique_ptr<ParquetFile>> Open(std::unique_ptr<InputFile> file,
                                                   uint64_t bytes) {
    auto opened = std::make_unique<ArrowParquetFile>();
    opened->input_ = std::make_shared<ArrowInput>(std::move(file), bytes);
    opened->pool_ = std::make_unique<BoundedPool>(bytes);
    PSCTL_TRY(opened->Guard([&] { return opened->ReadFooter(); }));
    return std::unique_ptr<ParquetFile>(std::move(opened));
  }

  const std::vector<TypedColumn>& columns() const override { return columns_; }
  const std::vector<uint64_t>& row_group_sizes() const override { return row_group_sizes_; }
  uint64_t Fingerprint() const override { return fingerprint_; }

  Status Start(size_t row_group, std::span<const size_t> columns) override {
    streams_.clear();
    for (const size_t column : columns) {
      PSCTL_TRY(Guard(
          [&] {
            const auto group = static_cast<int>(row_group);
            const parquet::arrow::SchemaField& leaf = *fields_[column];
            Stream& stream = streams_.emplace_back();
            stream.column = column;
            stream.flat = FlatColumn::Open(*reader_->parquet_reader()->RowGroup(group),
                                           leaf.column_index, *leaf.field->type());
            if (stream.flat != nullptr) return arrow::Status::OK();
            ARROW_ASSIGN_OR_RAISE(stream.batches,
                                  reader_->GetRecordBatchReader({group}, {leaf.column_index}));
            return arrow::Status::OK();
          },
          column));
    }
    return {};
  }

  Result<size_t> ReadBatch(std::vector<ColumnValues>* batch) override {
    batch->resize(streams_.size());
    int64_t rows = 0;
    for (size_t i = 0; i < streams_.size(); ++i) {
      Stream& stream = streams_[i];
      PSCTL_TRY(Guard(
          [&] {
            ARROW_ASSIGN_OR_RAISE(const int64_t own_rows, stream.Read(&(*batch)[i]));
            if (std::exchange(rows, own_rows) != own_rows && i > 0) {
              return arrow::Status::Invalid("it has another number of rows than the others");
            }
            return arrow::Status::OK();
          },
          stream.column));
    }
    return static_cast<size_t>(rows);
  }

 private:
  // Each column has its own reader, so that two fields of one struct never arrive in the same
  // array.
  struct Stream {
    // Returns the number of rows.
    arrow::Result<int64_t> Read(ColumnValues* values) {
      if (flat != nullptr) return flat->Read(kBatchRows, values);
      ARROW_ASSIGN_OR_RAISE(const auto next, batches->Next());
      if (next == nullptr) return 0;
      ARROW_RETURN_NOT_OK(next->ValidateFull());
      current = next->column(0);
      ARROW_RETURN_NOT_OK(ReadValues(*current, values));
      return next->num_rows();
    }

    size_t column = 0;
    std::unique_ptr<FlatColumn> flat;  // If it is null, the column is read as Arrow's arrays.
    std::unique_ptr<arrow::RecordBatchReader> batches;
    std::shared_ptr<arrow::Array> current;
  };

  // Runs `work`, and converts an Arrow error to a Status. Arrow reports some errors by status and
  // others by exception.
  template <typename Work>
  Status Guard(Work work, std::optional<size_t> column = std::nullopt) {
    std::string cause;
    try {
      const arrow::Status status = work();
      if (status.ok()) return {};
      cause = status.message();
    } catch (const std::exception& exception) {
      cause = exception.what();
    }
    PSCTL_TRY(input_->failure());
    constexpr size_t kMaxCauseBytes = 300;
    cause = Printable(cause.substr(0, std::min(cause.find('\n'), kMaxCauseBytes)));
    if (!column) return BadData("the Parquet file is damaged or cut short ({})", cause);
    return BadData("column {}, of the type {}, is damaged or cannot be read ({})",
                   Quote(columns_[*column].name), Printable(columns_[*column].type), cause);
  }

  arrow::Status ReadFooter() {
    parquet::ReaderProperties file_properties(pool_.get());
    file_properties.enable_buffered_stream();
    file_properties.set_buffer_size(kColumnBufferBytes);
    file_properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties properties(/*use_threads=*/false);
    properties.set_batch_size(kBatchRows);
    properties.set_pre_buffer(false);
    properties.set_arrow_extensions_enabled(true);
    // In nanoseconds, Spark's customary 9999-12-31 would overflow.
    properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    parquet::arrow::FileReaderBuilder builder;
    ARROW_RETURN_NOT_OK(builder.Open(input_, file_properties));
    ARROW_ASSIGN_OR_RAISE(reader_,
                          builder.memory_pool(pool_.get())->properties(properties)->Build());

    const std::shared_ptr<parquet::FileMetaData> footer = reader_->parquet_reader()->metadata();
    for (int i = 0; i < footer->num_row_groups(); ++i) {
      const auto group = footer->RowGroup(i);
      // A page holds at most INT32_MAX values and takes at least one byte, which bounds the row
      // count.
      if (group->num_rows() < 0 || group->num_rows() / INT32_MAX > *input_->GetSize()) {
        return arrow::Status::Invalid("a row group has ", group->num_rows(), " rows");
      }
      row_group_sizes_.push_back(group->num_rows());
      fingerprint_ = Mix(Mix(fingerprint_ + group->num_rows()) + group->total_byte_size());
    }
    fingerprint_ = Mix(fingerprint_ + *input_->GetSize());
    for (const parquet::arrow::SchemaField& field : reader_->manifest().schema_fields) {
      AddColumns(field, field.field->name(), *field.field->type(), 0);
    }
    return arrow::Status::OK();
  }

  // `named` is the type of the field that `name` refers to, which may be a list that contains
  // `field`.
  void AddColumns(const parquet::arrow::SchemaField& field, const std::string& name,
                  const arrow::DataType& named, int lists) {
    const arrow::DataType& type = *field.field->type();
    if (field.children.size() == 1 && type.storage_id() != arrow::Type::STRUCT) {
      return AddColumns(field.children[0], name, named, lists + 1);
    }
    columns_.push_back({name, named.ToString(), field.is_leaf() && lists <= 1 && IsUsable(type)});
    if (lists > 1 && named.num_fields() == 0) columns_.back().type += " in nested lists";
    fields_.push_back(&field);
    for (const parquet::arrow::SchemaField& child : field.children) {
      AddColumns(child, name + "." + child.field->name(), *child.field->type(), lists);
    }
  }

  std::unique_ptr<BoundedPool> pool_;  // Declared first, so that it outlives its allocations.
  std::shared_ptr<ArrowInput> input_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::vector<TypedColumn> columns_;
  std::vector<const parquet::arrow::SchemaField*> fields_;  // For each column, in reader_.
  std::vector<uint64_t> row_group_sizes_;
  uint64_t fingerprint_ = 0;
  std::vector<Stream> streams_;
};

constexpr ParquetModule kParquetModule = {ArrowParquetFile::Open};

}  // namespace
}  // namespace psctl

const psctl::ParquetModule* PsctlParquetModule() { return &psctl::kParquetModule; }
