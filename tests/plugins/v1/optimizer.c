/* Momentum on the mean gradient. The state is the velocity, then a mark that init has run. */
#include <psctl/plugin.h>
#include <stdlib.h>

static const psctl_setting kSettings[] = {
    {sizeof(psctl_setting), PSCTL_SETTING_NUMBER, "rate", "The step size.", 0.25, 0, 1, NULL, 0}};

static const char* Create(const psctl_values* settings, void** self) {
  double* rate = malloc(sizeof(double));
  if (rate == NULL) return "out of memory";
  *rate = settings->numbers[0];
  *self = rate;
  return NULL;
}

static uint32_t StateWidth(const void* self, uint32_t width) {
  (void)self;
  return width + 1;
}

static void Init(const void* self, uint32_t width, size_t count, float* const* states) {
  (void)self;
  for (size_t i = 0; i < count; ++i) states[i][width] = 1;
}

static const char* Update(const void* self, const psctl_update* update) {
  const float rate = (float)(*(const double*)self * update->step->rate_scale);
  for (size_t i = 0; i < update->count; ++i) {
    float* velocity = update->states[i];
    if (velocity[update->width] != 1) return "init was not called";
    for (size_t j = 0; j < update->width; ++j) {
      velocity[j] = velocity[j] / 2 + update->gradients[i][j] / update->shows[i];
      update->weights[i][j] -= rate * velocity[j];
    }
  }
  return NULL;
}

const psctl_plugin* psctl_plugin_v1(void) {
  static const psctl_optimizer kOptimizer = {sizeof kOptimizer, Create, free,
                                             StateWidth,        Init,   Update};
  static const psctl_plugin kPlugin = {sizeof kPlugin, 1,    "v1-optimizer", "Momentum.", 1,
                                       kSettings,      NULL, &kOptimizer};
  return &kPlugin;
}
