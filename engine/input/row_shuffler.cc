#include "engine/input/row_shuffler.h"

#include <algorithm>

#include "engine/base/hash.h"
#include "engine/base/packing.h"

namespace psctl {

// Each message begins with the sizes of all of the sender's buckets, so that every trainer can work
// out every other's share.
Result<Group::Messages> RowShuffler::Split(const Pass& read,
                                           std::optional<Pass::Shuffling> shuffling) {
  constexpr uint32_t kNotHere = UINT32_MAX;
  constexpr size_t kLengthBytes = 256;  // Room for the arrays' length prefixes.
  std::vector<uint32_t> numbers;        // Local row numbers, by input position.
  numbers.reserve(read.total());
  uint32_t own = 0;
  for (const Pass::RowRange& range : read.ranges_) {
    const bool here = range.reader == group_.rank();
    for (size_t i = 0; i < range.rows; ++i) numbers.push_back(here ? own++ : kNotHere);
  }
  const std::vector<uint32_t> order =
      shuffling ? shuffling->Order(read.total()) : std::vector<uint32_t>();
  const size_t rows_at_once = job_.train.workers * job_.train.batch_size;
  for (Bucket& bucket : buckets_) {
    bucket.rows.Clear();
    bucket.turns.clear();
    bucket.positions.clear();
  }
  for (uint32_t turn = 0; turn < read.total(); ++turn) {
    const uint32_t position = shuffling ? order[turn] : turn;
    if (numbers[position] == kNotHere) continue;
    const Pass::Place place = read.ByNumber(numbers[position]);
    size_t to = turn / rows_at_once;
    if (job_.train.shuffle_by) {
      // Rows without a value are unrelated and may be many, so they are not all sent to one
      // trainer.
      const std::string_view value = place.rows.Text(place.row, *job_.train.shuffle_by);
      if (!value.empty()) to = Hash(value);
    }
    Bucket& bucket = buckets_[to % buckets_.size()];
    bucket.rows.AddWholeRow(place.rows, place.row);
    if (bucket.rows.keys.size() > UINT32_MAX) {
      return Failed("one trainer has over {} ids of a pass for another; lower train.pass_rows",
                    UINT32_MAX);
    }
    bucket.turns.push_back(turn);
    bucket.positions.push_back(position);
  }
  std::vector<size_t> sizes;
  sizes.reserve(buckets_.size());
  for (const Bucket& bucket : buckets_) sizes.push_back(bucket.rows.count);
  Group::Messages messages(buckets_.size());
  for (size_t to = 0; to < buckets_.size(); ++to) {
    Pack(&messages[to], sizes);
    if (to == group_.rank()) continue;
    const Bucket& bucket = buckets_[to];
    messages[to].reserve(bucket.rows.bytes() + 8 * (bucket.rows.count + sizes.size()) +
                         kLengthBytes);
    Pack(&messages[to], bucket.turns, bucket.positions);
    bucket.rows.PackInto(&messages[to]);
  }
  return messages;
}

Status RowShuffler::Collect(Group::Messages messages, Pass* shuffled) {
  struct Arrival {
    uint32_t turn;
    uint32_t from;
    uint32_t row;
  };
  std::vector<Arrival> arrivals;
  shuffled->shares_.assign(messages.size(), 0);
  for (uint32_t from = 0; from < buckets_.size(); ++from) {
    const std::string message = std::move(messages[from]);
    std::string_view rest = message;
    std::vector<size_t> sizes;
    PSCTL_TRY(Unpack(&rest, &sizes));
    if (from != group_.rank()) {
      PSCTL_TRY(Unpack(&rest, &buckets_[from].turns, &buckets_[from].positions));
      PSCTL_TRY(buckets_[from].rows.UnpackFrom(&rest));
    }
    for (size_t to = 0; to < buckets_.size(); ++to) shuffled->shares_[to] += sizes.at(to);
    for (uint32_t row = 0; row < buckets_[from].rows.count; ++row) {
      arrivals.push_back({buckets_[from].turns.at(row), from, row});
    }
  }
  std::sort(arrivals.begin(), arrivals.end(), [](Arrival a, Arrival b) { return a.turn < b.turn; });
  for (const Arrival arrival : arrivals) {
    shuffled->Tail()->AddWholeRow(buckets_[arrival.from].rows, arrival.row);
    shuffled->Count();
    shuffled->positions_.push_back(buckets_[arrival.from].positions.at(arrival.row));
  }
  return {};
}

Status RowShuffler::Shuffle(const Pass& read, std::optional<Pass::Shuffling> shuffling,
                            const Group::Cancelled& cancelled, Pass* shuffled) {
  shuffled->Clear();
  shuffled->total_ = read.total_;
  shuffled->skipped_ = read.skipped_;
  shuffled->end_ = read.end_;
  shuffled->progress_ = read.progress_;
  PSCTL_ASSIGN(Group::Messages messages, Split(read, shuffling));
  PSCTL_ASSIGN(messages, group_.Exchange(std::move(messages), cancelled));
  return Collect(std::move(messages), shuffled);
}

}  // namespace psctl
