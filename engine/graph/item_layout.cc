#include "engine/graph/item_layout.h"

namespace psctl {

size_t CountItems(const Job& job, const ItemAxis& axis, const Rows& batch, size_t example) {
  return axis.sequence ? batch.Keys(example, job.sequences[*axis.sequence].first_slot).size()
                       : axis.length;
}

template <typename Length>
void ItemLayout::Fill(size_t examples, Length length_of) {
  host_begins_.assign(1, 0);
  host_examples_.clear();
  for (uint32_t example = 0; example < examples; ++example) {
    host_examples_.insert(host_examples_.end(), length_of(example), example);
    host_begins_.push_back(static_cast<uint32_t>(host_examples_.size()));
  }
  begins_.Upload(host_begins_);
  examples_.Upload(host_examples_);
}

void ItemLayout::Update(const Job& job, const Rows& batch) {
  Fill(batch.count, [&](size_t example) { return CountItems(job, axis_, batch, example); });
}

void ItemLayout::UpdateToEqualLengths(size_t examples, size_t length) {
  Fill(examples, [length](size_t /*example*/) { return length; });
}

}  // namespace psctl
