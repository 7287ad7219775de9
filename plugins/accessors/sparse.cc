#include "show_click.h"

PSCTL_ACCESSOR(psctl::plugin::ShowClick, "sparse",
               "Counts shows and clicks, but pulls the weights alone.")
