#include "engine/graph/item_layout.h"

namespace psctl {

void ItemLayout::Update(const Job& job, const Rows& batch) {
  host_begins_.assign(1, 0);
  host_examples_.clear();
  for (uint32_t example = 0; example < batch.count; ++example) {
    const size_t length =
        axis_.sequence ? batch.Keys(example, job.sequences[*axis_.sequence].first_slot).size()
                       : axis_.length;
    host_examples_.insert(host_examples_.end(), length, example);
    host_begins_.push_back(static_cast<uint32_t>(host_examples_.size()));
  }
  begins_.Upload(host_begins_);
  examples_.Upload(host_examples_);
}

}  // namespace psctl
