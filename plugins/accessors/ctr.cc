#include "show_click.h"

const psctl_plugin* psctl_plugin_v1() {
  return psctl::plugins::DescribeShowClick(
      "ctr", "Counts shows and clicks, and pulls them with the weights.",
      [](const psctl_accessor_config* config, void** self) {
        return psctl::plugins::CreateShowClick(*config, /*pull_counts=*/true, self);
      });
}
