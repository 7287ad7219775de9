/* Records all that its calls are told. The head has the records and the scalar weight, and the tail
 * the vector; each is followed by its optimizer's state. */
#include <psctl/plugin.h>
#include <stdlib.h>
#include <string.h>

enum { kShow, kTopPrice, kStep, kDay, kFeature, kSeed, kPublished, kRecords };

typedef struct Head {
  double records[kRecords];
  float weight[];
} Head;

typedef struct Self {
  psctl_accessor_config config;
  double least_shows;
  psctl_field fields[3];
  psctl_layout layout;
} Self;

static const psctl_setting kSettings[] = {
    {sizeof(psctl_setting), PSCTL_SETTING_INTEGER, "least_shows", "To stay and be exported.", 0, 0,
     99, NULL, 0},
    {sizeof(psctl_setting), PSCTL_SETTING_TEXT, "refusal", "What create says.", 0, 0, 0, "",
     PSCTL_SETTING_FIXED}};

static const psctl_input kInputs[] = {{sizeof(psctl_input), PSCTL_MERGE_SUM, "show"},
                                      {sizeof(psctl_input), PSCTL_MERGE_MAX, "price"}};

static uint32_t Floats(const psctl_bound_optimizer* optimizer, uint32_t width) {
  return width > 0 ? width + optimizer->functions->state_width(optimizer->self, width) : 0;
}

static const char* Create(const psctl_accessor_config* config, void** out) {
  if (config->settings->texts[1][0] != '\0') return "refused as asked";
  Self* self = malloc(sizeof(Self));
  if (self == NULL) return "out of memory";
  const uint32_t scalar = Floats(config->scalar_optimizer, 1);
  const uint32_t vector = Floats(config->vector_optimizer, config->dim);
  const uint32_t size = sizeof(psctl_field);
  *self = (Self){*config,
                 config->settings->numbers[0],
                 {{size, PSCTL_FIELD_F64, "records", PSCTL_FIELD_ARRAY, 0, kRecords},
                  {size, PSCTL_FIELD_F32, "scalar", PSCTL_FIELD_ARRAY, sizeof(Head), scalar},
                  {size, PSCTL_FIELD_F32, "tail", PSCTL_FIELD_IN_TAIL, 0, vector}},
                 {sizeof(psctl_layout), sizeof(Head) + 4 * scalar, 4 * vector, 1, 2, 3, kInputs,
                  self->fields}};
  *out = self;
  return NULL;
}

static const psctl_layout* Layout(const void* self) { return &((const Self*)self)->layout; }

static double* Records(const psctl_rows* rows, size_t i) {
  return ((Head*)rows->heads[i])->records;
}

static const char* Read(const Self* self, const psctl_rows* rows, size_t counts, float* out) {
  const size_t dim = self->config.dim;
  for (size_t i = 0; i < rows->count; ++i, out += counts + 1 + dim) {
    memset(out, 0, 4 * (counts + 1 + dim));
    if (rows->heads[i] == NULL) continue;
    out[0] = (float)Records(rows, i)[kShow];
    out[counts] = ((const Head*)rows->heads[i])->weight[0];
    if (dim > 0) memcpy(out + counts + 1, rows->tails[i], 4 * dim);
  }
  return NULL;
}

static const char* Pull(const void* self, const psctl_rows* rows, float* out) {
  return Read(self, rows, 1, out);
}

static const char* ReadWeights(const void* self, const psctl_rows* rows, float* out) {
  return Read(self, rows, 0, out);
}

static void Admit(const Self* self, const psctl_rows* rows, const psctl_step* step, size_t i) {
  const psctl_bound_optimizer* scalar = self->config.scalar_optimizer;
  const psctl_bound_optimizer* vector = self->config.vector_optimizer;
  float* state = ((Head*)rows->add_head(rows, i))->weight + 1;
  scalar->functions->init(scalar->self, 1, 1, &state);
  if (self->config.dim == 0) return;
  float* tail = rows->add_tail(rows, i);
  step->uniform(step, rows->keys[i], 0, self->config.dim, tail);
  for (size_t j = 0; j < self->config.dim; ++j) tail[j] /= 1024;
  state = tail + self->config.dim;
  vector->functions->init(vector->self, self->config.dim, 1, &state);
}

/* Without an optimizer, it adds the values as they are. */
static const char* Move(const psctl_bound_optimizer* optimizer, const psctl_step* step,
                        uint32_t width, float* weights, const float* values) {
  for (size_t j = 0; j < width && optimizer == NULL; ++j) weights[j] += values[j];
  if (optimizer == NULL || width == 0) return NULL;
  float* state = weights + width;
  const float show = 1;
  const psctl_update update = {sizeof update, width, 1, step, &weights, &state, &values, &show};
  return optimizer->functions->update(optimizer->self, &update);
}

static const char* Apply(const Self* self, const psctl_rows* rows, const psctl_push* push,
                         int train) {
  const psctl_accessor_config* config = &self->config;
  const char* error = NULL;
  for (size_t i = 0; i < rows->count && error == NULL; ++i) {
    if (rows->heads[i] == NULL) Admit(self, rows, push->step, i);
    double* records = Records(rows, i);
    if (push->add_counts) records[kShow] += push->inputs[2 * i];
    records[kTopPrice] = push->inputs[2 * i + 1];
    records[kStep] = (double)push->step->number;
    records[kDay] = push->step->day;
    records[kFeature] = push->features[i];
    records[kSeed] = (double)push->step->seed;
    const float* values = push->values + i * (1 + config->dim);
    error = Move(train ? config->scalar_optimizer : NULL, push->step, 1,
                 ((Head*)rows->heads[i])->weight, values);
    if (error != NULL) break;
    error = Move(train ? config->vector_optimizer : NULL, push->step, config->dim, rows->tails[i],
                 values + 1);
  }
  return error;
}

static const char* Push(const void* self, const psctl_rows* rows, const psctl_push* push) {
  return Apply(self, rows, push, 1);
}

static const char* AddDifferences(const void* self, const psctl_rows* rows,
                                  const psctl_push* push) {
  return Apply(self, rows, push, 0);
}

static const char* Select(const void* self, const psctl_rows* rows, uint32_t kind,
                          uint8_t* chosen) {
  for (size_t i = 0; i < rows->count && kind == PSCTL_EXPORT_BASE; ++i) {
    chosen[i] = Records(rows, i)[kShow] >= ((const Self*)self)->least_shows;
  }
  return NULL;
}

static const char* EndDay(const void* self, const psctl_rows* rows, const psctl_step* step,
                          uint8_t* keep) {
  return step->day > 0 ? Select(self, rows, PSCTL_EXPORT_BASE, keep) : NULL;
}

static const char* Published(const void* self, const psctl_rows* rows, uint32_t kind) {
  (void)self;
  for (size_t i = 0; i < rows->count; ++i) Records(rows, i)[kPublished] = kind;
  return NULL;
}

static const char* Score(const void* self, const psctl_rows* rows, double* scores) {
  (void)self;
  for (size_t i = 0; i < rows->count; ++i) scores[i] = Records(rows, i)[kShow];
  return NULL;
}

static const char* Upgrade(const void* self, const psctl_old_rows* old, const psctl_rows* rows) {
  (void)self;
  for (size_t i = 0; i < rows->count; ++i) {
    memcpy(rows->heads[i], old->heads[i], old->head_bytes);
    if (old->tails[i] != NULL) memcpy(rows->add_tail(rows, i), old->tails[i], old->tail_bytes);
  }
  return NULL;
}

const psctl_plugin* psctl_plugin_v1(void) {
  static const psctl_accessor kAccessor = {
      sizeof kAccessor, Create,    free,  Layout,      Pull,           Push,   EndDay,
      Select,           Published, Score, ReadWeights, AddDifferences, Upgrade};
  static const psctl_plugin kPlugin = {
      sizeof kPlugin, LAYOUT, "v1-accessor", "Records its calls.", 2, kSettings, &kAccessor, NULL};
  return &kPlugin;
}
