#include "engine/data/dealer.h"

#include <algorithm>

#include "engine/base/hash.h"
#include "engine/base/packing.h"

namespace psctl {

// Each message begins with the sizes of all of the sender's hands, so everyone knows every share.
Result<Group::Messages> Dealer::Split(const Pass& read, std::optional<Pass::Shuffling> shuffling) {
  constexpr uint32_t kNotHere = UINT32_MAX;
  constexpr size_t kLengthBytes = 256;  // Enough for those of the arrays.
  std::vector<uint32_t> numbers;        // By position in the input.
  numbers.reserve(read.total());
  uint32_t own = 0;
  for (const Pass::Stretch& stretch : read.stretches_) {
    const bool here = stretch.reader == group_.rank();
    for (size_t i = 0; i < stretch.rows; ++i) numbers.push_back(here ? own++ : kNotHere);
  }
  const std::vector<uint32_t> order =
      shuffling ? shuffling->Order(read.total()) : std::vector<uint32_t>();
  const size_t rows_at_once = job_.train.workers * job_.train.batch_size;
  for (Hand& hand : hands_) {
    hand.rows.Clear();
    hand.turns.clear();
    hand.positions.clear();
  }
  for (uint32_t turn = 0; turn < read.total(); ++turn) {
    const uint32_t position = shuffling ? order[turn] : turn;
    if (numbers[position] == kNotHere) continue;
    const Pass::Place place = read.ByNumber(numbers[position]);
    size_t to = turn / rows_at_once;
    if (job_.train.shuffle_by) {
      // Rows without a value have nothing in common, and could be many.
      const std::string_view value = place.rows.Text(place.row, *job_.train.shuffle_by);
      if (!value.empty()) to = Hash(value);
    }
    Hand& hand = hands_[to % hands_.size()];
    hand.rows.AddWholeRow(place.rows, place.row);
    if (hand.rows.keys.size() > UINT32_MAX) {
      return Failed("one trainer has over {} ids of a pass for another; lower train.pass_rows",
                    UINT32_MAX);
    }
    hand.turns.push_back(turn);
    hand.positions.push_back(position);
  }
  std::vector<size_t> sizes;
  sizes.reserve(hands_.size());
  for (const Hand& hand : hands_) sizes.push_back(hand.rows.count);
  Group::Messages messages(hands_.size());
  for (size_t to = 0; to < hands_.size(); ++to) {
    Pack(&messages[to], sizes);
    if (to == group_.rank()) continue;
    const Hand& hand = hands_[to];
    messages[to].reserve(hand.rows.bytes() + 8 * (hand.rows.count + sizes.size()) + kLengthBytes);
    Pack(&messages[to], hand.turns, hand.positions);
    hand.rows.PackInto(&messages[to]);
  }
  return messages;
}

Status Dealer::Collect(Group::Messages messages, Pass* dealt) {
  struct Card {
    uint32_t turn;
    uint32_t from;
    uint32_t row;
  };
  std::vector<Card> cards;
  dealt->shares_.assign(messages.size(), 0);
  for (uint32_t from = 0; from < hands_.size(); ++from) {
    const std::string message = std::move(messages[from]);
    std::string_view rest = message;
    std::vector<size_t> sizes;
    PSCTL_TRY(Unpack(&rest, &sizes));
    if (from != group_.rank()) {
      PSCTL_TRY(Unpack(&rest, &hands_[from].turns, &hands_[from].positions));
      PSCTL_TRY(hands_[from].rows.UnpackFrom(&rest));
    }
    for (size_t to = 0; to < hands_.size(); ++to) dealt->shares_[to] += sizes.at(to);
    for (uint32_t row = 0; row < hands_[from].rows.count; ++row) {
      cards.push_back({hands_[from].turns.at(row), from, row});
    }
  }
  std::sort(cards.begin(), cards.end(), [](Card a, Card b) { return a.turn < b.turn; });
  for (const Card card : cards) {
    dealt->Tail()->AddWholeRow(hands_[card.from].rows, card.row);
    dealt->Count();
    dealt->positions_.push_back(hands_[card.from].positions.at(card.row));
  }
  return {};
}

Status Dealer::Deal(const Pass& read, std::optional<Pass::Shuffling> shuffling,
                    const Group::Cancelled& cancelled, Pass* dealt) {
  dealt->Clear();
  dealt->total_ = read.total_;
  dealt->skipped_ = read.skipped_;
  dealt->end_ = read.end_;
  dealt->progress_ = read.progress_;
  PSCTL_ASSIGN(Group::Messages messages, Split(read, shuffling));
  PSCTL_ASSIGN(messages, group_.Exchange(std::move(messages), cancelled));
  return Collect(std::move(messages), dealt);
}

}  // namespace psctl
