#include "show_click.h"

PSCTL_ACCESSOR(psctl::plugin::ShowClick<0>, "sparse",
               "Counts shows and clicks, but pulls the weights alone.")
