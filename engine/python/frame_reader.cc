#include "engine/python/frame_reader.h"

#include <algorithm>
#include <system_error>

#include "engine/base/text.h"
#include "engine/formats/arrow_values.h"

namespace psctl {
namespace {

constexpr int64_t kRowsToConvert = 1024;

std::string DescribeType(const ArrowSchema& type, int lists) {
  const std::string_view format = type.format;
  std::string name = fmt::format("with Arrow's code {}", Quote(format));
  if (IsArrowStruct(type)) name = "struct";
  if (format.starts_with("tt")) name = "time of day";
  if (format.starts_with("ti")) name = "interval";
  return lists > 1 ? "list of lists" : name;
}

}  // namespace

Status FrameReader::Open() {
  PSCTL_TRY(StreamStatus(stream_.get_schema(&stream_, schema_.Reset())));
  if (!IsArrowStruct(*schema_)) return InvalidArgument("frame: this is a column, not a table");
  for (size_t i = 0; std::cmp_less(i, schema_->n_children); ++i) {
    const ArrowSchema& column = *schema_->children[i];
    AddColumns(column, column.name != nullptr ? column.name : "", {i}, 0);
  }
  PSCTL_TRY(rows_.FindColumns(columns_).At("frame"));
  batch_.resize(rows_.read_columns().size());
  return {};
}

void FrameReader::AddColumns(const ArrowSchema& type, const std::string& name,
                             std::vector<size_t> fields, int lists) {
  if (IsArrowList(type)) return AddColumns(*type.children[0], name, std::move(fields), lists + 1);
  columns_.push_back({name, DescribeType(type, lists), lists <= 1 && IsUsableLeaf(type)});
  fields_.push_back(fields);
  if (!IsArrowStruct(type)) return;
  for (fields.push_back(0); std::cmp_less(fields.back(), type.n_children); ++fields.back()) {
    const ArrowSchema& field = *type.children[fields.back()];
    AddColumns(field, name + "." + (field.name != nullptr ? field.name : ""), fields, lists);
  }
}

Status FrameReader::StreamStatus(int error) {
  if (error == 0) return {};
  const char* cause = stream_.get_last_error(&stream_);
  return IoError("frame: {}", cause != nullptr ? cause : std::generic_category().message(error));
}

Result<bool> FrameReader::ReadBatch() {
  while (!ended_ && converted_ == chunk_->length) {
    converted_ = 0;
    PSCTL_TRY(StreamStatus(stream_.get_next(&stream_, chunk_.Reset())));
    ended_ = chunk_.empty();
  }
  if (ended_) return false;
  const int64_t count = std::min(kRowsToConvert, chunk_->length - converted_);
  for (size_t i = 0; i < batch_.size(); ++i) {
    const size_t column = rows_.read_columns()[i];
    const Status status =
        ReadArrowValues(*schema_, *chunk_, fields_[column], converted_, count, &batch_[i]);
    if (!status.ok()) return status.At("frame: column " + Quote(columns_[column].name));
  }
  rows_.SetBatch(batch_, count);
  converted_ += count;
  batch_rows_ = count;
  next_in_batch_ = 0;
  return true;
}

Result<bool> FrameReader::Next(Rows* rows) {
  if (next_in_batch_ == batch_rows_) {
    PSCTL_ASSIGN(const bool more, ReadBatch());
    if (!more) return false;
  }
  ++rows_read_;
  const Status status = rows_.Add(next_in_batch_++, rows);
  if (!status.ok()) return status.At(Place());
  return true;
}

}  // namespace psctl
