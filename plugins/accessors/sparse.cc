#include "show_click.h"

const psctl_plugin* psctl_plugin_v1() {
  return psctl::plugins::DescribeShowClick(
      "sparse", "Counts shows and clicks, but pulls the weights alone.",
      [](const psctl_accessor_config* config, void** self) {
        return psctl::plugins::CreateShowClick(*config, /*pull_counts=*/false, self);
      });
}
