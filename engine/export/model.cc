#include "engine/export/model.h"

#include <algorithm>

#include "engine/base/cpu.h"
#include "engine/base/text.h"
#include "engine/data/file_list.h"
#include "engine/export/model_format.h"
#include "engine/metrics/metrics.h"

namespace psctl {

namespace {

Status ChangeReading(const std::vector<std::string>& overrides, Job* job) {
  const std::vector<std::string> valid = {"data.format",  "data.columns", "data.header",
                                          "data.missing", "data.decimal", "data.row_id"};
  Value settings = job->resolved;
  // Whatever its training files had between their cells, a model can read the others too.
  if (job->data.IsDelimited()) PSCTL_TRY(Override("data.format=auto", "", &settings));
  for (const std::string& assignment : overrides) {
    const std::string key(Trim(std::string_view(assignment).substr(0, assignment.find('='))));
    if (std::find(valid.begin(), valid.end(), key) == valid.end()) {
      return InvalidArgument("--set: {} cannot be set for a model; {}", Quote(key),
                             Suggest(key, valid));
    }
    PSCTL_TRY(Override(assignment, "", &settings));
  }
  PSCTL_ASSIGN(Job changed, ReadJob(std::move(settings), nullptr));
  changed.tables = job->tables;
  *job = std::move(changed);
  return {};
}

}  // namespace

Result<std::shared_ptr<const Model>> Model::Load(FileSystem& files, const std::string& directory,
                                                 const std::vector<std::string>& overrides) {
  PSCTL_ASSIGN(StoredModel stored, StoredModel::Open(files, directory));
  PSCTL_TRY(ChangeReading(overrides, &stored.job));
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

std::vector<std::string> Model::OutputNames() const {
  std::vector<std::string> names;
  for (const Head& head : job_.heads) names.push_back(head.name);
  for (const Head& head : job_.heads) {
    if (head.given) names.push_back(head.name + "|" + job_.heads[*head.given].name);
  }
  return names;
}

Scorer::Scorer(std::shared_ptr<const Model> model)
    : model_(std::move(model)),
      net_(NewCpuNet(model_->job_, 0, model_->shape_)),
      objective_(model_->job_),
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
  const std::span<const float> outputs = net_->Forward(step_, model_->net_);
  if (!AllFinite(outputs)) return BadData("a score is not finite: a value is far too large");
  const std::span<const float> logits = objective_.Logits(outputs, Objective::Rate::kTrue);
  const std::vector<Head>& heads = model_->job_.heads;
  for (size_t first = 0; first < logits.size(); first += heads.size()) {
    for (size_t i = 0; i < heads.size(); ++i) probabilities_.push_back(Sigmoid(logits[first + i]));
    for (size_t i = 0; i < heads.size(); ++i) {
      if (heads[i].given) probabilities_.push_back(Sigmoid(outputs[first + i]));
    }
  }
  return std::span<const double>(probabilities_);
}

Status ScoreFiles(const ReaderWorld& world, const std::shared_ptr<const Model>& model,
                  const std::vector<std::string>& patterns, Purpose purpose,
                  const std::function<Status(const Rows&, std::span<const double>)>& visit) {
  constexpr size_t kBatchRows = 512;
  PSCTL_ASSIGN(const std::vector<DataFile> inputs, ListFiles(world.files, patterns));
  const RowBuilder builder(model->job(), purpose);
  Scorer scorer(model);
  for (const DataFile& input : inputs) {
    PSCTL_ASSIGN(auto reader, RowReader::Open(world, input.path, builder));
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
      PSCTL_TRY(visit(scorer.batch(), *scores));
    }
  }
  return {};
}

}  // namespace psctl
