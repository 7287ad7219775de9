#include "engine/store/store_writer.h"

#include "engine/base/cpu.h"
#include "engine/base/path.h"
#include "engine/checkpoint/net_file.h"
#include "engine/checkpoint/table_file.h"
#include "engine/saved_model/version_part.h"

namespace psctl {
namespace {

// The layers of a parent checkpoint that a save merges into its own. Once one turns out to be
// damaged, it stops merging, so that the save can still be completed.
class LayersToMerge {
 public:
  Status Open(FileSystem& files, const std::string& parent, int layers) {
    if (layers == 0) return {};
    auto checkpoint = Checkpoint::Open(files, parent);
    if (!checkpoint.ok()) return Note(checkpoint.status());
    for (const proto::StoredTable& table : checkpoint->manifest.tables()) {
      if (layers >= CountLayers(table)) return Failed("{}: it has too few layers", parent);
      readers_.emplace_back(files, parent, table, CountLayers(table) - layers);
    }
    return {};
  }

  Status MergeInto(size_t table, size_t shard, StoredShard* changes) {
    if (table >= readers_.size() || changes->whole) return {};
    auto earlier = readers_[table].ReadShard(shard);
    if (!earlier.ok()) return Note(earlier.status());
    std::vector<StoredShard> layers;
    layers.push_back(std::move(*earlier));
    layers.push_back(std::move(*changes));
    *changes = FoldLayers(std::move(layers));
    return {};
  }

  Result<std::string> Finish() {
    for (TableReader& reader : std::exchange(readers_, {})) PSCTL_TRY(Note(reader.Finish()));
    return damage_;
  }

 private:
  Status Note(const Status& status) {
    if (status.code() != Status::Code::kCorruption) return status;
    damage_ = status.message();
    readers_.clear();
    return {};
  }

  std::vector<TableReader> readers_;
  std::string damage_;
};

}  // namespace

std::unique_ptr<StoreWriter> StoreWriter::Save(Source source, std::vector<DenseTable> nets,
                                               const std::string& directory, const SavePlan& plan) {
  std::unique_ptr<StoreWriter> writer(new StoreWriter(std::move(source)));
  writer->may_hurry_ = !plan.parent.empty();
  for (SparseTable* table : writer->source_.tables) {
    writer->sweeps_.push_back(
        table->BeginSave(plan.whole || plan.parent.empty(), writer->source_.partition));
  }
  writer->Start([=, self = writer.get(), nets = std::move(nets)]() mutable -> Result<Written> {
    Written written;
    PSCTL_TRY(self->WriteLayers(directory, plan, &written));
    PSCTL_TRY(self->WriteNets(directory, nets, &written));
    nets.clear();
    return written;
  });
  return writer;
}

std::unique_ptr<StoreWriter> StoreWriter::Publish(Source source, const std::string& directory,
                                                  bool base) {
  std::unique_ptr<StoreWriter> writer(new StoreWriter(std::move(source)));
  for (SparseTable* table : writer->source_.tables) {
    writer->sweeps_.push_back(table->BeginPublish(base, writer->source_.partition));
  }
  writer->Start([directory, self = writer.get()] { return self->WriteVersion(directory); });
  return writer;
}

void StoreWriter::Start(std::function<Result<Written>()> write) {
  result_ = std::async(std::launch::async, [this, write = std::move(write)] {
    // As on the threads that train, so that it does not matter which of them sweeps a row.
    FlushSubnormalsToZero();
    Result<Written> written = write();
    // After a failure, later sweeps must not be left waiting for these.
    for (TableSweep& sweep : sweeps_) sweep.Abandon();
    return written;
  });
}

void StoreWriter::Hurry() {
  for (size_t i = 0; may_hurry_ && i < sweeps_.size(); ++i) sweeps_[i].Hurry();
}

bool StoreWriter::done() const {
  return result_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

std::string StoreWriter::TablePath(const std::string& directory, size_t table) const {
  return JoinPath(directory,
                  TableFileName(source_.job.tables[table].name, source_.partition.index));
}

// All tables advance together, since one that waited its turn would pile up copies of rows.
Status StoreWriter::WriteLayers(const std::string& directory, const SavePlan& plan,
                                Written* written) {
  const auto in_table = [this](size_t i, const Status& status) {
    if (status.ok()) return status;
    return status.At(fmt::format("cannot save table \"{}\"", source_.job.tables[i].name));
  };
  LayersToMerge earlier;
  PSCTL_TRY(
      earlier.Open(source_.files, JoinPath(DirName(directory), plan.parent), plan.merged_layers));
  std::vector<TablePartWriter> writers;
  for (size_t i = 0; i < sweeps_.size(); ++i) {
    auto writer = TablePartWriter::Create(source_.files, TablePath(directory, i),
                                          source_.tables[i]->layout(), !plan.parent.empty());
    PSCTL_TRY(in_table(i, writer.status()));
    writers.push_back(std::move(*writer));
  }
  const auto write_shard = [&](size_t i, size_t shard) -> Status {
    PSCTL_ASSIGN(SweptShard swept, sweeps_[i].Next());
    if (!source_.partition.OwnsShard(shard)) return {};
    written->outcome.whole = written->outcome.whole && swept.whole;
    StoredShard stored = StoredShard::Of(swept);
    PSCTL_TRY(earlier.MergeInto(i, shard, &stored));
    return writers[i].Add(shard, stored, swept.size);
  };
  for (size_t shard = 0; shard < kShards; ++shard) {
    for (size_t i = 0; i < sweeps_.size(); ++i) PSCTL_TRY(in_table(i, write_shard(i, shard)));
  }
  PSCTL_ASSIGN(written->outcome.damage, earlier.Finish());
  for (size_t i = 0; i < writers.size(); ++i) {
    auto part = writers[i].Finish();
    PSCTL_TRY(in_table(i, part.status()));
    written->parts.push_back(*part);
  }
  return {};
}

Status StoreWriter::WriteNets(const std::string& directory, std::vector<DenseTable>& nets,
                              Written* written) {
  for (size_t i = 0; i < nets.size(); ++i) {
    const std::string& name = source_.job.phases[i].name;
    const std::string path = JoinPath(directory, NetFileName(name, source_.partition.index));
    auto part = SaveNet(source_.files, path, nets[i], source_.partition);
    PSCTL_TRY(part.status().At(fmt::format("cannot save the net of phase \"{}\"", name)));
    written->parts.push_back(*part);
  }
  return {};
}

Result<StoreWriter::Written> StoreWriter::WriteVersion(const std::string& directory) {
  std::vector<ModelTableWriter> writers;
  for (size_t i = 0; i < sweeps_.size(); ++i) {
    PSCTL_ASSIGN(ModelTableWriter writer,
                 ModelTableWriter::Create(source_.files, TablePath(directory, i)));
    writers.push_back(std::move(writer));
  }
  for (size_t shard = 0; shard < kShards; ++shard) {
    for (size_t i = 0; i < sweeps_.size(); ++i) {
      // A replicated table also sweeps the shards that other ranks write, so all replicas stay
      // equal.
      PSCTL_ASSIGN(SweptShard swept, sweeps_[i].Next());
      if (!source_.partition.OwnsShard(shard)) continue;
      PSCTL_TRY(WriteVersionShard(source_.tables[i]->accessor(), shard, swept, &writers[i]));
    }
  }
  Written written;
  for (ModelTableWriter& writer : writers) {
    PSCTL_ASSIGN(written.parts.emplace_back(), writer.Finish());
  }
  return written;
}

}  // namespace psctl
