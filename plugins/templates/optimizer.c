/* An optimizer turns gradients into new weights. This one is AdaGrad. psctl/plugin.h states what
 * each function must do. */
#include <math.h>
#include <psctl/plugin.h>
#include <stdlib.h>

typedef struct Self {
  double learning_rate;
  float epsilon;
} Self;

/* After the help come the default, the minimum and the maximum. */
static const psctl_setting kSettings[] = {
    {sizeof(psctl_setting), PSCTL_SETTING_NUMBER, "learning_rate", "The step size.", 0.05, 0, 1e30,
     NULL, 0},
    {sizeof(psctl_setting), PSCTL_SETTING_NUMBER, "epsilon",
     "Added to the sum, under the square root.", 0.01, 1e-30, 1e30, NULL, 0}};

static const char* Create(const psctl_values* settings, void** out) {
  Self* self = malloc(sizeof(Self));
  if (self == NULL) return "out of memory";
  self->learning_rate = settings->numbers[0];
  self->epsilon = (float)settings->numbers[1];
  *out = self;
  return NULL;
}

/* The state is each weight's sum of squares. Raise layout_version whenever you change that. */
static uint32_t StateWidth(const void* self, uint32_t width) {
  (void)self;
  return width;
}

static const char* Update(const void* context, const psctl_update* update) {
  const Self* self = context;
  const float rate = (float)(self->learning_rate * update->step->rate_scale);
  for (size_t row = 0; row < update->count; ++row) {
    const float* gradient = update->gradients[row];
    float* squares = update->states[row];
    for (size_t i = 0; i < update->width; ++i) {
      squares[i] += gradient[i] * gradient[i];
      update->weights[row][i] -= rate * gradient[i] / sqrtf(squares[i] + self->epsilon);
    }
  }
  return NULL;
}

const psctl_plugin* psctl_plugin_v1(void) {
  static const psctl_optimizer kOptimizer = {.size = sizeof(psctl_optimizer),
                                             .create = Create,
                                             .destroy = free,
                                             .state_width = StateWidth,
                                             .update = Update};
  static const psctl_plugin kPlugin = {.size = sizeof(psctl_plugin),
                                       .layout_version = 1,
                                       .name = "@NAME@",
                                       .help = "AdaGrad, with one sum a weight.",
                                       .setting_count = sizeof kSettings / sizeof kSettings[0],
                                       .settings = kSettings,
                                       .optimizer = &kOptimizer};
  return &kPlugin;
}
