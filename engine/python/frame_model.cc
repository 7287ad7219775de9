#include "engine/python/frame_model.h"

#include <algorithm>

#include "engine/base/cpu.h"
#include "engine/base/ordered_tasks.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_layout.h"
#include "engine/formats/arrow_values.h"
#include "engine/inference/embeddings.h"

namespace psctl {

FrameModel::FrameModel(const std::string& prefix)
    : files_(NewPosixFileSystem()), plugins_(*files_, JoinPath(prefix, "lib/psctl")) {}

Status FrameModel::WithStored(const std::string& path,
                              const std::function<Status(const Stored&)>& use) const {
  PSCTL_ASSIGN(const bool is_run, IsRunDirectory(*files_, path));
  PSCTL_ASSIGN(const bool is_checkpoint, Exists(*files_, JoinPath(path, kManifestName)));
  if (is_run || is_checkpoint) {
    return WithCheckpoint(*files_, path, Pick::kBest, [&](const Checkpoint& checkpoint) {
      return use({checkpoint.directory, checkpoint.Fingerprint()});
    });
  }
  return WithChain(*files_, path, [&](const Chain& chain) {
    return use({chain.newest().directory, chain.newest().id()});
  });
}

Status FrameModel::Load(const std::string& path, const std::vector<std::string>& overrides,
                        Placement::Map map, size_t threads) {
  threads_ = threads > 0 ? threads : CountUsableCores();
  Placement placement;
  placement.map = map;
  placement.memory_bytes = UsableMemoryBytes();
  placement.threads = threads_;
  return WithStored(path, [&](const Stored& stored) -> Status {
    stored_ = stored;
    PSCTL_ASSIGN(model_,
                 Model::Load(*files_, stored.directory, {overrides, false}, &plugins_, placement));
    return {};
  });
}

Status FrameModel::CheckStillStored() const {
  return WithStored(directory(), [this](const Stored& now) {
    if (now.fingerprint == stored_.fingerprint) return Status();
    return Failed("{}: this model has been replaced since it was loaded; load it again",
                  directory());
  });
}

Status FrameModel::FindEmbeddings(size_t slot, const ArrowSchema& type, const ArrowArray& ids,
                                  int64_t first, int64_t count, bool* known, float* weights,
                                  float* vectors) const {
  if (!IsUsableLeaf(type)) return InvalidArgument("ids: expected a text, number or time for each");
  ColumnValues values;
  PSCTL_TRY(ReadArrowValues(type, ids, {}, first, count, &values));
  const Job& job = model_->job();
  const RowBuilder builder(job, Purpose::kScoring);
  const CellValues cells(job.data);
  RowFields fields(builder);
  const std::optional<size_t> column = fields.FindColumn(job.slots[slot].sources[0].column);
  PSCTL_CHECK(column.has_value());
  std::vector<float> row(job.tables[job.slots[slot].table].pull_width());
  const auto find = [&](const Datum& id) -> Result<Embedding> {
    std::string_view text;
    fields.Clear();
    PSCTL_TRY(fields.Write(*column, id, &text));
    return FindEmbedding(*model_, builder, slot, cells, Trim(text), row);
  };
  model_->NoticeChangedFiles(*files_);
  for (int64_t i = first; i < first + count; ++i) {
    auto found = find(values.items[i - first]);
    if (!found.ok()) return found.status().At(fmt::format("ids: row {}", i + 1));
    known[i] = found->known;
    weights[i] = found->weight;
    std::ranges::copy(found->vector, vectors + i * found->vector.size());
  }
  return model_->damage();
}

FrameScoring::FrameScoring(const FrameModel& model, ArrowArrayStream& stream)
    : model_(model),
      builder_(model.model().job(), Purpose::kScoring),
      reader_(stream, builder_),
      scorers_(model.model(), model.files(), model.threads()) {}

Status FrameScoring::Open() {
  PSCTL_TRY(reader_.Open());
  return model_.model().damage();
}

Result<size_t> FrameScoring::Score(std::span<double> out) {
  struct Batch {
    Rows rows;
    std::string place = {};
    std::span<double> out = {};
  };
  const size_t outputs = OutputNames(builder_.job()).size();
  PSCTL_CHECK(out.size() >= Scorer::kBatchRows * outputs);
  OrderedTasks tasks = {model_.threads()};
  std::vector<Batch> batches(tasks.threads, {Rows(builder_.job())});
  size_t count = 0;
  bool more = true;
  tasks.begin = [&](OrderedTasks::Task task) -> Result<bool> {
    Batch& batch = batches[task.thread];
    for (batch.rows.Clear(); more && batch.rows.count < Scorer::kBatchRows;) {
      PSCTL_ASSIGN(more, reader_.Next(&batch.rows));
    }
    batch.place = reader_.Place();
    batch.out = out.subspan(count, batch.rows.count * outputs);
    count += batch.out.size();
    more = more && count + Scorer::kBatchRows * outputs <= out.size();
    // Only the caller's thread may ask the stream for rows, since it may run the user's Python.
    return more && reader_.rows_in_hand() >= Scorer::kBatchRows;
  };
  tasks.work = [&](OrderedTasks::Task task) -> Status {
    Batch& batch = batches[task.thread];
    PSCTL_ASSIGN(const auto predictions, scorers_.Score(task.thread, batch.rows, batch.place));
    std::ranges::copy(predictions, batch.out.begin());
    return {};
  };
  while (more) PSCTL_TRY(tasks.Run());
  return count;
}

std::optional<std::string> FrameScoring::TakeWarning() {
  const Model& model = model_.model();
  return WarnOfUnknownIds(model.job(), scorers_.TakeIdCounts(), model.UnknownIdsInTraining());
}

}  // namespace psctl
