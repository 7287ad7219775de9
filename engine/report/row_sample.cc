#include "engine/report/row_sample.h"

#include <algorithm>
#include <map>

#include "engine/base/bytes.h"
#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/features/cross_key.h"

namespace psctl {
namespace {

bool HoldsBins(const Slot& slot) { return slot.sources[0].buckets == IdSource::Buckets::kFitted; }

// Adds a slot for each column of each cross. The slots of bins must stay last.
Job WithCrossedColumns(Job job) {
  std::vector<Slot> added;
  for (const Slot& cross : job.slots) {
    for (size_t i = 0; cross.sources.size() > 1 && i < cross.sources.size(); ++i) {
      Slot& slot = added.emplace_back();
      slot.name = cross.sources[i].column;
      slot.sources = {cross.sources[i]};
      slot.table = cross.table;
    }
  }
  job.slots.insert(std::ranges::find_if(job.slots, HoldsBins), added.begin(), added.end());
  return job;
}

// Keeps the rows that have drawn the lowest random numbers. A row whose number is too high to stay
// need not be parsed.
class Reservoir {
 public:
  Reservoir(const Job& job, size_t capacity) : job_(job), capacity_(capacity), rows_(job) {}

  bool Wants(uint64_t draw) const { return draw <= highest_; }

  const std::vector<uint64_t>& draws() const { return draws_; }

  // Add a row to rows(), and then call Keep.
  Rows* rows() { return &rows_; }
  void Keep(uint64_t draw) {
    draws_.push_back(draw);
    if (rows_.count >= 2 * capacity_ || rows_.bytes() >= 2 * RowSample::kMaxBytes) Shrink();
  }

  Rows Take() {
    Shrink();
    return std::move(rows_);
  }

 private:
  void Shrink() {
    std::vector<std::pair<uint64_t, size_t>> order;
    for (size_t row = 0; row < rows_.count; ++row) order.emplace_back(draws_[row], row);
    std::sort(order.begin(), order.end());
    Rows kept(job_);
    draws_.clear();
    for (const auto& [draw, row] : order) {
      if (kept.count == capacity_ || kept.bytes() >= RowSample::kMaxBytes) {
        highest_ = draws_.back();
        break;
      }
      kept.AddWholeRow(rows_, row);
      AppendAll(std::span(rows_.numbers).subspan(row * kept.dense_width, kept.dense_width),
                &kept.numbers);
      draws_.push_back(draw);
    }
    rows_ = std::move(kept);
  }

  const Job& job_;
  const size_t capacity_;
  Rows rows_;
  std::vector<uint64_t> draws_;
  uint64_t highest_ = UINT64_MAX;
};

// Offers the rows of files to a reservoir.
struct SampleReader {
  // Reads up to `quota` wanted rows. Returns whether the file has ended.
  Result<bool> Read(size_t file, uint64_t quota) {
    PSCTL_ASSIGN(const auto reader, RowReader::Open(env, source.files[file].path, builder));
    const uint64_t last = rows_read + quota;
    uint64_t draw = 0;
    bool stops = false;
    // Next returns only for a selected row, so the row after the quota is selected, and dropped.
    reader->Select([&](uint64_t row) {
      if (source.wanted && !source.wanted(file, row)) return false;
      stops = rows_read == last;
      if (stops) return true;
      ++rows_read;
      draw = Random(seed, Hash("sample") + file, row).Next();
      return reservoir.Wants(draw);
    });
    for (Rows* rows = reservoir.rows();;) {
      if (env.cancelled && env.cancelled()) return Stopped("stopped");
      auto more = reader->Next(rows);
      if (more.ok() && !*more) {
        // The filter is also asked about the row after the last.
        if (!stops && (!source.wanted || source.wanted(file, reader->mark().rows))) --rows_read;
        return true;
      }
      if (stops) {
        rows->count -= more.ok() ? 1 : 0;
        rows->DropUnfinishedRow();
        return false;
      }
      if (more.ok()) {
        reservoir.Keep(draw);
      } else if (more.status().code() != Status::Code::kBadRow ||
                 ++bad_rows > builder.job().data.max_bad_rows) {
        return more.status();
      }
    }
  }

  const ReaderEnv& env;
  const RowBuilder& builder;
  const RowSample::Source& source;
  uint64_t seed;
  Reservoir reservoir;
  uint64_t rows_read = 0;
  uint64_t bad_rows = 0;
};

}  // namespace

Result<RowSample> RowSample::Draw(const ReaderEnv& env, const Job& job, const Source& source,
                                  size_t rows, uint64_t seed) {
  constexpr size_t kLeastFiles = 16;
  PSCTL_CHECK(rows > 0 && !source.files.empty());
  const Job reading = WithCrossedColumns(job);
  const RowBuilder builder(reading, Purpose::kProfiling);
  SampleReader reader = {env, builder, source, seed, Reservoir(reading, rows)};
  const uint64_t budget = std::max<uint64_t>(source.rows_to_read, rows);
  size_t files_left = std::min(source.files.size(), kLeastFiles);
  bool read_all = true;
  for (const uint32_t file : Pass::Shuffling{seed, 0}.Order(source.files.size())) {
    if (reader.rows_read == budget) {
      read_all = false;
      break;
    }
    const uint64_t quota = (budget - reader.rows_read + files_left - 1) / files_left;
    PSCTL_ASSIGN(const bool ended, reader.Read(file, quota));
    read_all = read_all && ended;
    if (files_left > 1) --files_left;
  }
  RowSample sample(reader.reservoir.Take());
  if (sample.size() == 0) return Failed("{}: the files hold no rows", source.files[0].path);
  sample.rows_read_ = reader.rows_read - reader.bad_rows;
  sample.read_all_ = read_all;
  sample.fingerprint_ = Hash(AsBytes(reader.reservoir.draws()));
  sample.NameColumns(job, reading.slots.size() - job.slots.size());
  return sample;
}

void RowSample::NameColumns(const Job& job, size_t crossed_slots) {
  // A list may be in two sequences, which then belong together too.
  std::vector<std::vector<std::string>> groups;
  std::map<std::string, size_t> group_of;
  for (const Sequence& sequence : job.sequences) {
    std::vector<std::string> group;
    for (const Slot& list : std::span(job.slots).subspan(sequence.first_slot, sequence.lists)) {
      const auto [found, is_new] = group_of.emplace(list.sources[0].column, groups.size());
      if (is_new) group.push_back(found->first);
      if (found->second == groups.size()) continue;
      for (const std::string& name : std::exchange(groups[found->second], {})) {
        group_of[name] = groups.size();
        group.push_back(name);
      }
    }
    groups.push_back(std::move(group));
  }
  std::map<std::string, size_t> numbers;  // By the name of a column, or of a group's first.
  const auto number_of = [&](const std::string& column) {
    const auto found = group_of.find(column);
    const auto names = found != group_of.end() ? groups[found->second] : std::vector{column};
    const auto [entry, is_new] = numbers.emplace(names[0], columns_.size());
    if (is_new) columns_.push_back(Join(names, "+"));
    return entry->second;
  };
  for (const DenseFeature& feature : job.dense) {
    dense_.push_back({number_of(feature.column), feature.width});
  }
  size_t next_crossed = std::ranges::find_if(job.slots, HoldsBins) - job.slots.begin();
  for (const Slot& slot : job.slots) {
    const size_t stored = slots_.size() + (HoldsBins(slot) ? crossed_slots : 0);
    SlotLayout& layout = slots_.emplace_back(SlotLayout{stored, {}, Hash(slot.cross_space)});
    for (const IdSource& source : slot.sources) {
      layout.parts.push_back(
          {HoldsBins(slot) ? dense_[source.dense].column : number_of(source.column),
           slot.sources.size() > 1 ? next_crossed++ : stored});
    }
  }
}

std::optional<size_t> RowSample::ColumnOfSlot(size_t slot) const {
  const std::vector<SlotLayout::Part>& parts = slots_[slot].parts;
  return parts.size() == 1 ? std::optional(parts[0].column) : std::nullopt;
}

// Combines keys as RowBuilder does. Lists that never met in the files may have too many
// combinations for a row, and the last ones are then left out.
void RowSample::AddCross(const SlotLayout& slot, size_t row, const Shuffle& shuffle,
                         Rows* batch) const {
  std::vector<std::pair<uint64_t, float>> crossed = {{slot.cross_seed, 1}};
  for (const SlotLayout::Part& part : slot.parts) {
    const size_t from = part.column == shuffle.column ? shuffle.donors[row] : row;
    const size_t begin = rows_.KeysBegin(from, part.stored);
    const size_t end = rows_.KeysBegin(from, part.stored + 1);
    for (const auto& [key, weight] : std::exchange(crossed, {})) {
      for (size_t i = begin; i < end && crossed.size() < RowBuilder::kMaxKeysPerRow; ++i) {
        crossed.emplace_back(CrossKey(key, rows_.keys[i]),
                             rows_.weighted ? weight * rows_.key_weights[i] : 1);
      }
    }
  }
  for (const auto& [key, weight] : crossed) {
    batch->keys.push_back(key);
    if (rows_.weighted) batch->key_weights.push_back(weight);
  }
}

void RowSample::Gather(size_t first, size_t end, const std::optional<Shuffle>& shuffle,
                       Rows* batch) const {
  const auto append = [](const auto& from, size_t begin, size_t count, auto* to) {
    to->insert(to->end(), from.data() + begin, from.data() + begin + count);
  };
  const auto is_moved = [&shuffle](const auto& part) {
    return shuffle && part.column == shuffle->column;
  };
  batch->Clear();
  for (size_t row = first; row < end; ++row, ++batch->count) {
    append(rows_.targets, row * rows_.target_width, rows_.target_width, &batch->targets);
    append(rows_.exact_targets, row * rows_.exact_width, rows_.exact_width, &batch->exact_targets);
    size_t offset = 0;
    for (const DenseLayout& feature : dense_) {
      const size_t from = is_moved(feature) ? shuffle->donors[row] : row;
      append(rows_.dense, from * rows_.dense_width + offset, feature.width, &batch->dense);
      offset += feature.width;
    }
    for (const SlotLayout& slot : slots_) {
      const bool moves = std::any_of(slot.parts.begin(), slot.parts.end(), is_moved);
      if (moves && slot.parts.size() > 1) {
        AddCross(slot, row, *shuffle, batch);
      } else {
        const size_t from = moves ? shuffle->donors[row] : row;
        const size_t begin = rows_.KeysBegin(from, slot.stored);
        const size_t count = rows_.Keys(from, slot.stored).size();
        append(rows_.keys, begin, count, &batch->keys);
        if (rows_.weighted) append(rows_.key_weights, begin, count, &batch->key_weights);
      }
      batch->offsets.push_back(static_cast<uint32_t>(batch->keys.size()));
    }
  }
}

Status RowSample::Score(const Model& model, size_t rows, const std::optional<Shuffle>& shuffle,
                        const std::function<void(size_t, const Scorer&)>& visit) const {
  const std::unique_ptr<Scorer> scorer = model.NewScorer();
  for (size_t first = 0; first < rows; first += Scorer::kBatchRows) {
    Gather(first, std::min(first + Scorer::kBatchRows, rows), shuffle, &scorer->batch());
    PSCTL_TRY(model.Score(*scorer).status());
    visit(first, *scorer);
  }
  return {};
}

}  // namespace psctl
