#include "show_click.h"

namespace {

struct Ctr : psctl::plugin::ShowClick {
  using ShowClick::ShowClick;

  static std::array<double, 2> Counts(const Stats& stats) { return {stats.show, stats.click}; }
};

}  // namespace

PSCTL_ACCESSOR(Ctr, "ctr", "Counts shows and clicks, and pulls them with the weights.")
