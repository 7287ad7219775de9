// man/psctl-text-model.5.md gives the format.
#include <fmt/format.h>

#include "engine/export/model_writer.h"
#include "engine/export/portable_model.h"
#include "engine/graph/norm_stats.h"

namespace psctl {
namespace {

// Appends a line of values, each with the fewest digits that read back as the same float.
void AppendLine(std::span<const float> values, std::string* text) {
  fmt::format_to(std::back_inserter(*text), "{}\n", fmt::join(values, " "));
}

Status WriteTensor(const std::string& name, std::span<const float> values, size_t columns,
                   OutputFile& file) {
  std::string text = fmt::format("{} {} {}\n", name, values.size() / columns, columns);
  for (size_t first = 0; first < values.size(); first += columns) {
    AppendLine(values.subspan(first, columns), &text);
    if (text.size() >= 1 << 20) PSCTL_TRY(file.Append(std::exchange(text, {})));
  }
  return file.Append(text);
}

class TextWriter final : public ModelWriter {
 public:
  TextWriter(const ModelSource& source, std::unique_ptr<PortableModel> model)
      : source_(source), model_(std::move(model)) {}

  Status BeginTable(size_t table) override {
    PSCTL_ASSIGN(table_, model_->Add(fmt::format("table-{}.txt", source_.job.tables[table].name)));
    return {};
  }

  Status Add(size_t /*shard*/, const ShardRows& rows) override {
    std::string text;
    for (size_t i = 0; i < rows.keys.size(); ++i) {
      fmt::format_to(std::back_inserter(text), "{} ", rows.keys[i]);
      AppendLine(rows.Row(i), &text);
    }
    return table_->Append(text);
  }

  Status EndTable(size_t /*table*/, uint64_t rows) override {
    model_->CountRows(rows);
    return table_->Sync();
  }

  Result<uint64_t> Finish() override {
    PSCTL_ASSIGN(const auto file, model_->Add("net.txt"));
    for (const NormBuffer& norm : source_.graph.shape.norms) {
      NormFactors factors;
      factors.Compute(norm.In(source_.net.norm_stats));
      PSCTL_TRY(WriteTensor(norm.name + ".mean", factors.means, norm.width, *file));
      PSCTL_TRY(WriteTensor(norm.name + ".scale", factors.scales, norm.width, *file));
    }
    for (const Tensor& tensor : source_.graph.shape.tensors) {
      PSCTL_TRY(WriteTensor(tensor.name, {&source_.net.weights[tensor.offset], tensor.size()},
                            tensor.columns, *file));
    }
    PSCTL_TRY(file->Sync());
    return model_->Finish();
  }

 private:
  const ModelSource& source_;
  const std::unique_ptr<PortableModel> model_;
  std::unique_ptr<OutputFile> table_;
};

}  // namespace

Result<std::unique_ptr<ModelWriter>> NewTextWriter(FileSystem& files, const ModelSource& source,
                                                   const ExportOptions& options) {
  PSCTL_ASSIGN(auto model, PortableModel::Create(files, source, options));
  return std::unique_ptr<ModelWriter>(std::make_unique<TextWriter>(source, std::move(model)));
}

}  // namespace psctl
