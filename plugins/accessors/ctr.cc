#include "show_click.h"

namespace {

struct Ctr : psctl::plugin::ShowClick<2> {
  using ShowClick::ShowClick;

  CountArray Counts(const Stats& stats) const override { return {stats.show, stats.click}; }
};

}  // namespace

PSCTL_ACCESSOR(Ctr, "ctr", "Counts shows and clicks, and pulls them with the weights.")
