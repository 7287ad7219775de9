#include "engine/checkpoint/net_file.h"

#include <algorithm>

#include "engine/base/cpu.h"
#include "engine/base/path.h"

namespace psctl {
namespace {

// Other records are tagged with the number of their block.
constexpr uint32_t kSummaryTag = UINT32_MAX;

Status Diverged() {
  return Failed("training diverged: a value is not finite; lower the learning rate");
}

template <typename T>
void TakeInto(ArrayReader& arrays, std::span<T> to) {
  const std::span<const T> values = arrays.Take<T>(to.size());
  std::copy(values.begin(), values.end(), to.begin());
}

// Adds the number of values restored to `*restored`.
Status LoadPart(RecordReader& part, DenseTable* net, size_t* restored) {
  while (!part.done()) {
    const bool summary = part.tag() == kSummaryTag;
    const size_t first = part.tag() * kBlockWeights;
    if (summary ? net->summary().empty() : first < net->begin() || first >= net->end()) {
      PSCTL_TRY(part.Skip());
      continue;
    }
    PSCTL_ASSIGN(const std::string_view record, part.Read());
    ArrayReader arrays(record);
    if (summary) {
      TakeInto(arrays, net->summary());
    } else {
      TakeInto(arrays, net->BlockWeights(first));
      TakeInto(arrays, net->BlockState(first));
    }
    if (!arrays.complete()) return part.Damaged("a record does not fit the net and its optimizer");
    *restored += summary ? net->summary().size() : net->BlockWeights(first).size();
  }
  return {};
}

}  // namespace

Result<proto::StoredFile> SaveNet(FileSystem& files, const std::string& path, DenseTable& net) {
  PSCTL_ASSIGN(RecordWriter writer, RecordWriter::Create(files, path, kNetFile));
  std::string record;
  for (size_t first = net.begin(); first < net.end(); first += kBlockWeights) {
    if (!AllFinite(net.BlockWeights(first)) || !AllFinite(net.BlockState(first))) return Diverged();
    record.assign(AsBytes(net.BlockWeights(first))).append(AsBytes(net.BlockState(first)));
    PSCTL_TRY(writer.Add(static_cast<uint32_t>(first / kBlockWeights), record));
  }
  if (!net.summary().empty()) {
    if (!AllFinite(net.summary())) return Diverged();
    PSCTL_TRY(writer.Add(kSummaryTag, AsBytes(net.summary())));
  }
  return Seal(writer);
}

Status LoadNet(FileSystem& files, const std::string& directory, const proto::StoredNet& stored,
               DenseTable* net) {
  size_t restored = 0;
  for (int i = 0; i < stored.parts_size(); ++i) {
    const std::string path = JoinPath(directory, NetFileName(stored.phase(), i));
    PSCTL_ASSIGN(RecordReader part,
                 RecordReader::Open(files, path, kNetFile, SealOf(stored.parts(i))));
    PSCTL_TRY(LoadPart(part, net, &restored));
  }
  if (restored == net->end() - net->begin() + net->summary().size()) return {};
  return Corruption("{}: damaged: net \"{}\" is incomplete", directory, stored.phase());
}

}  // namespace psctl
