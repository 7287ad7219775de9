/* An optimizer that fails from a given day on, and says what day and step it was shown. */
#include <inttypes.h>
#include <psctl/plugin.h>
#include <stdio.h>
#include <stdlib.h>

static const psctl_setting kSettings[] = {
    {sizeof(psctl_setting), PSCTL_SETTING_INTEGER, "fail_on_day", "", 0, 0, 1e9, NULL, 0}};

static const char* Create(const psctl_values* settings, void** self) {
  double* day = malloc(sizeof(double));
  if (day == NULL) return "out of memory";
  *day = settings->numbers[0];
  *self = day;
  return NULL;
}

static const char* Update(const void* self, const psctl_update* update) {
  static char message[64]; /* The tests have one thread here. */
  if (update->step->day < *(const double*)self) return NULL;
  (void)snprintf(message, sizeof message, "day %" PRIu32 ", step %" PRIu64 ".", update->step->day,
                 update->step->number);
  return message;
}

static uint32_t StateWidth(const void* self, uint32_t width) {
  (void)self;
  (void)width;
  return 0;
}

const psctl_plugin* psctl_plugin_v1(void) {
  static const psctl_optimizer kOptimizer = {sizeof kOptimizer, Create, free,
                                             StateWidth,        NULL,   Update};
  static const psctl_plugin kPlugin = {sizeof kPlugin, 1,    "calendar", "", 1,
                                       kSettings,      NULL, &kOptimizer};
  return &kPlugin;
}
