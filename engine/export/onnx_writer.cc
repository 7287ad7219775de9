#include <google/protobuf/io/coded_stream.h>

#include "engine/base/bytes.h"
#include "engine/export/model_writer.h"
#include "engine/export/onnx_graph.h"
#include "engine/export/portable_model.h"

namespace psctl {
namespace {

// A protobuf message is limited to 2 GiB. This leaves room for the tensors' names and sizes.
constexpr uint64_t kMaxInlineBytes = (uint64_t{1} << 31) - (1 << 20);

constexpr size_t kMaxExampleBytes = 1 << 20;
constexpr const char* kNetData = "net.data";

onnx::TensorProto Matrix(const std::string& name, uint64_t rows, uint64_t columns) {
  onnx::TensorProto tensor;
  tensor.set_name(name);
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  tensor.add_dims(static_cast<int64_t>(rows));
  tensor.add_dims(static_cast<int64_t>(columns));
  return tensor;
}

uint64_t BytesOf(const onnx::TensorProto& matrix) {
  return sizeof(float) * matrix.dims(0) * matrix.dims(1);
}

onnx::TensorProto External(onnx::TensorProto matrix, const std::string& file, uint64_t offset) {
  matrix.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] :
       {std::pair("location", file), std::pair("offset", std::to_string(offset)),
        std::pair("length", std::to_string(BytesOf(matrix)))}) {
    onnx::StringStringEntryProto* entry = matrix.add_external_data();
    entry->set_key(key);
    entry->set_value(value);
  }
  return matrix;
}

// Returns the tag and length prefix of a length-delimited protobuf field.
std::string FieldStart(int number, uint64_t bytes) {
  using Stream = google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kHasLength = 2;
  std::array<uint8_t, 16> start = {};
  uint8_t* end =
      Stream::WriteTagToArray(static_cast<uint32_t>(number) << 3 | kHasLength, start.data());
  return {start.data(), Stream::WriteVarint64ToArray(bytes, end)};
}

// Protobuf parsers merge concatenated messages. Appending the returned prefix and then the matrix's
// data to a model file therefore adds an initializer, without holding all the data in memory.
std::string InitializerStart(const onnx::TensorProto& matrix) {
  const uint64_t data = BytesOf(matrix);
  std::string start =
      matrix.SerializeAsString() + FieldStart(onnx::TensorProto::kRawDataFieldNumber, data);
  start = FieldStart(onnx::GraphProto::kInitializerFieldNumber, start.size() + data) + start;
  return FieldStart(onnx::ModelProto::kGraphFieldNumber, start.size() + data) + start;
}

class OnnxWriter final : public ModelWriter {
 public:
  OnnxWriter(const ModelSource& source, std::unique_ptr<PortableModel> model, bool external)
      : source_(source), model_(std::move(model)), external_(external) {}

  Status BeginTable(size_t table) override {
    PSCTL_ASSIGN(keys_, model_->Add(FileOf(table, "keys")));
    PSCTL_ASSIGN(data_, model_->Add(FileOf(table, "data")));
    return data_->Append(
        AsBytes(std::vector<float>(kOnnxReservedRows * source_.job.tables[table].pull_width())));
  }

  Status Add(size_t /*shard*/, const ShardRows& rows) override {
    PSCTL_TRY(keys_->Append(AsBytes(rows.keys)));
    return data_->Append(AsBytes(rows.values));
  }

  Status EndTable(size_t table, uint64_t rows) override {
    const TableSpec& spec = source_.job.tables[table];
    tables_.push_back(
        Matrix(OnnxBuilder::NameOf(spec), kOnnxReservedRows + rows, spec.pull_width()));
    model_->CountRows(rows);
    PSCTL_TRY(keys_->Sync());
    return data_->Sync();
  }

  Result<uint64_t> Finish() override {
    onnx::ModelProto graph = BuildOnnxModel(source_.job, source_.phase, source_.graph, source_.net);
    uint64_t bytes = graph.ByteSizeLong() + AsBytes(source_.net.weights).size();
    for (const onnx::TensorProto& table : tables_) bytes += BytesOf(table);
    PSCTL_TRY(external_ || bytes > kMaxInlineBytes ? WriteApart(graph) : WriteWhole(graph));
    return model_->Finish();
  }

 private:
  std::string FileOf(size_t table, const char* kind) const {
    return fmt::format("table-{}.{}", source_.job.tables[table].name, kind);
  }

  Status WriteApart(onnx::ModelProto& model) {
    onnx::GraphProto& graph = *model.mutable_graph();
    for (size_t i = 0; i < tables_.size(); ++i) {
      *graph.add_initializer() = External(tables_[i], FileOf(i, "data"), 0);
    }
    for (const Tensor& tensor : source_.graph.shape.tensors) {
      *graph.add_initializer() =
          External(Matrix(OnnxBuilder::NameOf(tensor), tensor.rows, tensor.columns), kNetData,
                   tensor.offset * sizeof(float));
    }
    PSCTL_TRY(model_->Add(kNetData, AsBytes(source_.net.weights)));
    return model_->Add("model.onnx", model.SerializeAsString());
  }

  Status WriteWhole(const onnx::ModelProto& model) {
    PSCTL_ASSIGN(const auto file, model_->Add("model.onnx"));
    PSCTL_TRY(file->Append(model.SerializeAsString()));
    for (const Tensor& tensor : source_.graph.shape.tensors) {
      PSCTL_TRY(file->Append(
          InitializerStart(Matrix(OnnxBuilder::NameOf(tensor), tensor.rows, tensor.columns))));
      PSCTL_TRY(
          file->Append(AsBytes(std::span(&source_.net.weights[tensor.offset], tensor.size()))));
    }
    for (size_t i = 0; i < tables_.size(); ++i) {
      PSCTL_TRY(file->Append(InitializerStart(tables_[i])));
      PSCTL_TRY(model_->MoveInto(FileOf(i, "data"), *file));
    }
    return file->Sync();
  }

  const ModelSource& source_;
  const std::unique_ptr<PortableModel> model_;
  const bool external_;
  std::unique_ptr<OutputFile> keys_;
  std::unique_ptr<OutputFile> data_;
  std::vector<onnx::TensorProto> tables_;
};

}  // namespace

Result<std::unique_ptr<ModelWriter>> NewOnnxWriter(FileSystem& files, const ModelSource& source,
                                                   const ExportOptions& options) {
  PSCTL_ASSIGN(const std::string example, ReadFile(files, options.example, kMaxExampleBytes));
  PSCTL_ASSIGN(auto model, PortableModel::Create(files, source, options));
  PSCTL_TRY(model->Add("score.py", example));
  return std::unique_ptr<ModelWriter>(
      std::make_unique<OnnxWriter>(source, std::move(model), options.external_data));
}

}  // namespace psctl
