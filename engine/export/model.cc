#include "engine/export/model.h"

#include <algorithm>

#include "engine/base/cpu.h"
#include "engine/data/file_list.h"
#include "engine/data/row_reader.h"
#include "engine/export/model_format.h"
#include "engine/metrics/metrics.h"

namespace psctl {

Result<std::shared_ptr<const Model>> Model::Load(FileSystem& files, const std::string& directory) {
  PSCTL_ASSIGN(StoredModel stored, StoredModel::Open(files, directory));
  auto model = std::make_shared<Model>();
  PSCTL_ASSIGN(model->net_, stored.ReadNet(files));
  model->tables_.resize(stored.job.tables.size());
  for (size_t i = 0; i < model->tables_.size(); ++i) {
    Table& table = model->tables_[i];
    const size_t width = stored.job.tables[i].pull_width();
    const uint64_t keys = stored.manifest.tables(static_cast<int>(i)).file().rows();
    if (keys >= KeyNumbering::kAbsent) {
      return Failed("{}: a table of {} keys is too large to load", stored.TablePath(i), keys);
    }
    table.keys.Reset(keys);
    table.rows.reserve(keys * width);
    PSCTL_TRY(stored.ReadTable(files, i, [&table](auto block, std::span<const float> rows) {
      for (const uint64_t key : block) table.keys.Add(key);
      table.rows.insert(table.rows.end(), rows.begin(), rows.end());
      return Status();
    }));
  }
  model->job_ = std::move(stored.job);
  model->shape_ = std::move(stored.shape);
  return std::shared_ptr<const Model>(model);
}

Scorer::Scorer(std::shared_ptr<const Model> model)
    : model_(std::move(model)),
      net_(NewCpuNet(model_->job_, 0, model_->shape_)),
      step_(model_->job_) {}

Result<std::span<const double>> Scorer::Score() {
  probabilities_.clear();
  if (step_.batch.count == 0) return std::span<const double>();
  step_.NumberKeys(model_->job_);
  for (size_t i = 0; i < step_.tables.size(); ++i) {
    const Model::Table& table = model_->tables_[i];
    const size_t width = model_->job_.tables[i].pull_width();
    float* out = step_.tables[i].rows.data();
    for (const uint64_t key : step_.tables[i].keys()) {
      const uint32_t number = table.keys.Find(key);
      out = number == KeyNumbering::kAbsent ? std::fill_n(out, width, 0.0F)
                                            : std::copy_n(&table.rows[number * width], width, out);
    }
  }
  const std::span<const float> logits = net_->Forward(step_, model_->net_);
  if (!AllFinite(logits)) return BadData("a score is not finite: a dense value is far too large");
  for (const float logit : logits) probabilities_.push_back(Sigmoid(logit));
  return std::span<const double>(probabilities_);
}

Status ScoreFiles(FileSystem& files, const std::shared_ptr<const Model>& model,
                  const std::vector<std::string>& patterns,
                  const std::function<Status(std::span<const double>)>& visit) {
  constexpr size_t kBatchRows = 512;
  PSCTL_ASSIGN(const std::vector<DataFile> inputs, ListFiles(files, patterns));
  const RowBuilder builder(model->job(), Purpose::kScoring);
  Scorer scorer(model);
  for (const DataFile& input : inputs) {
    PSCTL_ASSIGN(auto reader, RowReader::Open(files, input.path, model->job(), builder));
    for (bool more = true; more;) {
      scorer.batch().Clear();
      while (more && scorer.batch().count < kBatchRows) {
        PSCTL_ASSIGN(more, reader->Next(&scorer.batch()));
      }
      auto scores = scorer.Score();
      if (!scores.ok()) {
        return scores.status().At(
            fmt::format("{}: up to line {}", input.path, reader->mark().number));
      }
      PSCTL_TRY(visit(*scores));
    }
  }
  return {};
}

}  // namespace psctl
