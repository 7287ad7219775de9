#include "engine/checkpoint/table_growth.h"

#include "engine/checkpoint/checkpoint.h"

namespace psctl {
namespace {

using GrowthPoints = google::protobuf::RepeatedPtrField<proto::TableGrowth::Point>;

void DropClosestPoint(GrowthPoints& points) {
  const auto gap = [&points](int i) { return points[i + 1].passes() - points[i - 1].passes(); };
  int closest = 1;
  for (int i = 2; i + 1 < points.size(); ++i) {
    if (gap(i) < gap(closest)) closest = i;
  }
  points.DeleteSubrange(closest, 1);
}

}  // namespace

StoredGrowth ExtendGrowth(const proto::Manifest& earlier, const proto::Manifest& saved) {
  StoredGrowth all;
  for (const proto::StoredTable& table : saved.tables()) {
    proto::TableGrowth& growth = *all.Add();
    growth.set_table(table.name());
    for (const proto::TableGrowth& before : earlier.growth()) {
      if (before.table() == table.name()) growth = before;
    }
    if (saved.has_cut()) continue;
    GrowthPoints& points = *growth.mutable_points();
    while (!points.empty() && points.rbegin()->passes() >= saved.passes()) points.RemoveLast();
    proto::TableGrowth::Point& point = *points.Add();
    point.set_passes(saved.passes());
    point.set_examples(saved.examples());
    point.set_keys(CountKeys(table));
    if (points.size() > kMaxGrowthPoints) DropClosestPoint(points);
  }
  return all;
}

}  // namespace psctl
