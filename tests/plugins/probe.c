/* An accessor in plain C that uses what the bundled ones do not: an input from a data column,
 * merged by maximum; a fixed setting; rows without tails; failing or sleeping on request; and, in
 * layout 2, an upgrade.
 */
#include <psctl/plugin.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Head {
#if PROBE_LAYOUT == 2
  uint32_t upgraded;
#endif
  uint32_t shows;
  float top_price;
  float weight;
} Head;

typedef struct Probe {
  uint32_t dim;
  double fail_at_step;
  double sleep_at_step;
} Probe;

static const psctl_setting kSettings[] = {
    {sizeof(psctl_setting), PSCTL_SETTING_INTEGER, "fail_at_step", "", 0, 0, 1e9, NULL, 0},
    {sizeof(psctl_setting), PSCTL_SETTING_TEXT, "flavour", "", 0, 0, 0, "plain",
     PSCTL_SETTING_FIXED},
    {sizeof(psctl_setting), PSCTL_SETTING_INTEGER, "sleep_at_step", "", 0, 0, 1e9, NULL, 0}};

static const psctl_input kInputs[] = {{sizeof(psctl_input), PSCTL_MERGE_SUM, "show"},
                                      {sizeof(psctl_input), PSCTL_MERGE_MAX, "price"}};

static const psctl_field kFields[] = {
#if PROBE_LAYOUT == 2
    {sizeof(psctl_field), PSCTL_FIELD_U32, "upgraded", 0, offsetof(Head, upgraded), 1},
#endif
    {sizeof(psctl_field), PSCTL_FIELD_U32, "shows", 0, offsetof(Head, shows), 1},
    {sizeof(psctl_field), PSCTL_FIELD_F32, "top_price", 0, offsetof(Head, top_price), 1},
    {sizeof(psctl_field), PSCTL_FIELD_F32, "weight", 0, offsetof(Head, weight), 1}};

static const char* Create(const psctl_accessor_config* config, void** self) {
  if (strcmp(config->settings->texts[1], "sour") == 0) return "no sour rows";
  Probe* probe = malloc(sizeof(Probe));
  if (probe == NULL) return "out of memory";
  probe->dim = config->dim;
  probe->fail_at_step = config->settings->numbers[0];
  probe->sleep_at_step = config->settings->numbers[2];
  *self = probe;
  return NULL;
}

static const psctl_layout* Layout(const void* self) {
  static const psctl_layout kLayout = {sizeof(psctl_layout),
                                       sizeof(Head),
                                       0,
                                       0,
                                       2,
                                       sizeof kFields / sizeof(psctl_field),
                                       kInputs,
                                       kFields};
  (void)self;
  return &kLayout;
}

static const char* Pull(const void* self, const psctl_rows* rows, float* out) {
  const size_t width = 1 + ((const Probe*)self)->dim;
  memset(out, 0, rows->count * width * sizeof(float));
  for (size_t i = 0; i < rows->count; ++i) {
    if (rows->heads[i] != NULL) out[i * width] = ((const Head*)rows->heads[i])->weight;
  }
  return NULL;
}

static const char* Push(const void* self, const psctl_rows* rows, const psctl_push* push) {
  const Probe* probe = self;
  if ((double)push->step->number == probe->fail_at_step) return "asked to fail";
  if ((double)push->step->number == probe->sleep_at_step) sleep(4);
  for (size_t i = 0; i < rows->count; ++i) {
    Head* head = rows->heads[i] != NULL ? rows->heads[i] : rows->add_head(rows, i);
    const float price = (float)push->inputs[2 * i + 1];
    if (push->add_counts) head->shows += (uint32_t)push->inputs[2 * i];
    if (price > head->top_price) head->top_price = price;
    head->weight -= 0.01F * push->values[i * (1 + probe->dim)];
  }
  return NULL;
}

#if PROBE_LAYOUT == 2
static const char* Upgrade(const void* self, const psctl_old_rows* old, const psctl_rows* rows) {
  (void)self;
  for (size_t i = 0; i < rows->count; ++i) {
    Head* head = rows->heads[i];
    head->upgraded = old->layout_version;
    memcpy((char*)head + offsetof(Head, shows), old->heads[i], old->head_bytes);
  }
  return NULL;
}
#endif

const psctl_plugin* psctl_plugin_v1(void) {
  static const psctl_accessor kAccessor = {
#if PROBE_LAYOUT == 2
    .size = sizeof(psctl_accessor),
    .upgrade = Upgrade,
#else
    /* As if built against a header that ended here: what follows must not be called. */
    .size = offsetof(psctl_accessor, end_day),
    .select =
        (const char* (*)(const void*, const psctl_rows*, uint32_t, uint8_t*))(void (*)(void))abort,
#endif
    .create = Create,
    .destroy = free,
    .layout = Layout,
    .pull = Pull,
    .push = Push
  };
  static const psctl_plugin kPlugin = {
      sizeof(psctl_plugin), PROBE_LAYOUT, "probe", "", 3, kSettings, &kAccessor, NULL};
  return &kPlugin;
}
