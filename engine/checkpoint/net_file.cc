#include "engine/checkpoint/net_file.h"

#include <algorithm>

#include "engine/base/cpu.h"
#include "engine/base/path.h"

namespace psctl {
namespace {

// Tags the record of data_norm statistics. Other records are tagged with their block number.
constexpr uint32_t kStatisticsTag = UINT32_MAX;

Status NotFinite() {
  return Diverged("training diverged: a value is not finite; lower the learning rate");
}

template <typename T>
void TakeInto(ArrayReader& arrays, std::span<T> to) {
  const std::span<const T> values = arrays.Take<T>(to.size());
  std::copy(values.begin(), values.end(), to.begin());
}

Status Misfit(RecordReader& part) {
  return part.Damaged("a record does not fit the net and its optimizer");
}

// `take` reads or skips a part's next record, and returns how many values it read. The total must
// equal `values`.
Status ReadParts(FileSystem& files, const std::string& directory, const proto::StoredNet& stored,
                 size_t values, const std::function<Result<size_t>(RecordReader& part)>& take) {
  size_t taken = 0;
  for (int i = 0; i < stored.parts_size(); ++i) {
    const std::string path = JoinPath(directory, NetFileName(stored.phase(), i));
    PSCTL_ASSIGN(RecordReader part,
                 RecordReader::Open(files, path, kNetFile, SealOf(stored.parts(i))));
    while (!part.done()) {
      PSCTL_ASSIGN(const size_t more, take(part));
      taken += more;
    }
  }
  if (taken == values) return {};
  return Corruption("{}: damaged: net \"{}\" is incomplete", directory, stored.phase());
}

Result<size_t> TakeNormStats(RecordReader& part, std::span<double> norm_stats) {
  PSCTL_ASSIGN(const std::string_view record, part.Read());
  ArrayReader arrays(record);
  TakeInto(arrays, norm_stats);
  if (!arrays.complete()) return Misfit(part);
  return norm_stats.size();
}

}  // namespace

Result<proto::StoredFile> SaveNet(FileSystem& files, const std::string& path, DenseTable& net,
                                  Partition partition) {
  PSCTL_ASSIGN(RecordWriter writer, RecordWriter::Create(files, path, kNetFile));
  std::string record;
  for (size_t first = partition.WeightsBegin(net.total());
       first < partition.WeightsEnd(net.total()); first += kBlockWeights) {
    if (!AllFinite(net.BlockWeights(first)) || !AllFinite(net.BlockState(first))) {
      return NotFinite();
    }
    record.assign(AsBytes(net.BlockWeights(first))).append(AsBytes(net.BlockState(first)));
    PSCTL_TRY(writer.Add(static_cast<uint32_t>(first / kBlockWeights), record));
  }
  if (partition.NormStatsSize(net.norm_stats().size()) > 0) {
    if (!AllFinite(net.norm_stats())) return NotFinite();
    PSCTL_TRY(writer.Add(kStatisticsTag, AsBytes(net.norm_stats())));
  }
  return Seal(writer);
}

Status LoadNet(FileSystem& files, const std::string& directory, const proto::StoredNet& stored,
               DenseTable* net) {
  const auto take = [net](RecordReader& part) -> Result<size_t> {
    const bool norm_stats = part.tag() == kStatisticsTag;
    const size_t first = part.tag() * kBlockWeights;
    if (norm_stats ? net->norm_stats().empty() : first < net->begin() || first >= net->end()) {
      PSCTL_TRY(part.Skip());
      return size_t{0};
    }
    if (norm_stats) return TakeNormStats(part, net->norm_stats());
    PSCTL_ASSIGN(const std::string_view record, part.Read());
    ArrayReader arrays(record);
    TakeInto(arrays, net->BlockWeights(first));
    TakeInto(arrays, net->BlockState(first));
    if (!arrays.complete()) return Misfit(part);
    return net->BlockWeights(first).size();
  };
  return ReadParts(files, directory, stored, net->end() - net->begin() + net->norm_stats().size(),
                   take);
}

Result<DenseValues> ReadNetValues(FileSystem& files, const std::string& directory,
                                  const proto::StoredNet& stored, const NetShape& shape) {
  DenseValues values = shape.Zeros();
  const auto take = [&](RecordReader& part) -> Result<size_t> {
    if (part.tag() == kStatisticsTag) return TakeNormStats(part, values.norm_stats);
    const size_t first = part.tag() * kBlockWeights;
    if (first >= shape.weight_count) return Misfit(part);
    const size_t count = std::min(kBlockWeights, shape.weight_count - first);
    PSCTL_ASSIGN(const std::string_view record, part.Read());
    if (record.size() < count * sizeof(float)) return Misfit(part);
    std::memcpy(&values.weights[first], record.data(), count * sizeof(float));
    return count;
  };
  PSCTL_TRY(ReadParts(files, directory, stored, shape.weight_count + shape.norm_stats_size, take));
  return values;
}

}  // namespace psctl
