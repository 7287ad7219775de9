/* An accessor that stores its vectors in 16 bits, as the upper half of a float (bfloat16). It is
 * plain C on psctl/plugin.h alone.
 *
 * Optimizers work on floats, so a push widens the vector, updates it, and narrows it again.
 * Rounding to the nearest value would lose every step below 1/512 of a weight. So it rounds up or
 * down at random, which is unbiased. */
#include <math.h>
#include <psctl/plugin.h>
#include <stdlib.h>
#include <string.h>

enum { kMaxDim = 4096, kFieldCount = 6 };

typedef struct Head {
  double show;
  double click;
  float weight;
  float state[];
} Head;

/* A tail is the vector's optimizer state, in floats, and then the vector. */
typedef struct Self {
  uint32_t dim;
  uint32_t vector_offset;
  float initial_range;
  const psctl_bound_optimizer* scalar;
  const psctl_bound_optimizer* vector;
  psctl_field fields[kFieldCount];
  psctl_layout layout;
} Self;

static const psctl_setting kSettings[] = {
    {sizeof(psctl_setting), PSCTL_SETTING_NUMBER, "initial_range",
     "New vectors are uniform within this of zero.", 1e-4, 0, 1e30, NULL, 0}};

static const psctl_input kInputs[] = {{sizeof(psctl_input), PSCTL_MERGE_SUM, "show"},
                                      {sizeof(psctl_input), PSCTL_MERGE_SUM, "click"}};

static uint16_t* VectorOf(const Self* self, void* tail) {
  return (uint16_t*)((char*)tail + self->vector_offset);
}

static void Widen(const uint16_t* from, size_t count, float* to) {
  for (size_t i = 0; i < count; ++i) {
    const uint32_t bits = (uint32_t)from[i] << 16;
    memcpy(&to[i], &bits, sizeof bits);
  }
}

static void Narrow(const psctl_step* step, uint64_t key, const float* from, size_t count,
                   uint16_t* to) {
  float chances[kMaxDim];
  step->uniform(step, key, step->number, count, chances);
  for (size_t i = 0; i < count; ++i) {
    uint32_t bits;
    memcpy(&bits, &from[i], sizeof bits);
    /* A non-finite value must stay non-finite, so that psctl detects it. */
    if (isfinite(from[i])) bits += (uint32_t)(chances[i] * 65536);
    to[i] = (uint16_t)(bits >> 16);
  }
}

static const char* Create(const psctl_accessor_config* config, void** out) {
  if (config->dim == 0 || config->dim > kMaxDim) return "the table's dim must be from 1 to 4096";
  Self* self = calloc(1, sizeof(Self));
  if (self == NULL) return "out of memory";
  self->dim = config->dim;
  self->initial_range = (float)config->settings->numbers[0];
  self->scalar = config->scalar_optimizer;
  self->vector = config->vector_optimizer;
  const uint32_t scalar_state = self->scalar->functions->state_width(self->scalar->self, 1);
  const uint32_t vector_state = self->vector->functions->state_width(self->vector->self, self->dim);
  self->vector_offset = vector_state * sizeof(float);

  const uint32_t size = sizeof(psctl_field);
  const uint32_t in_tail = PSCTL_FIELD_IN_TAIL | PSCTL_FIELD_ARRAY;
  const psctl_field fields[kFieldCount] = {
      {size, PSCTL_FIELD_F64, "show", 0, offsetof(Head, show), 1},
      {size, PSCTL_FIELD_F64, "click", 0, offsetof(Head, click), 1},
      {size, PSCTL_FIELD_F32, "weight", 0, offsetof(Head, weight), 1},
      {size, PSCTL_FIELD_F32, "weight_state", PSCTL_FIELD_ARRAY, offsetof(Head, state),
       scalar_state},
      {size, PSCTL_FIELD_BF16, "vector", in_tail, self->vector_offset, self->dim},
      {size, PSCTL_FIELD_F32, "vector_state", in_tail, 0, vector_state}};
  memcpy(self->fields, fields, sizeof fields);
  self->layout = (psctl_layout){.size = sizeof(psctl_layout),
                                .head_bytes = offsetof(Head, state) + scalar_state * sizeof(float),
                                .tail_bytes = self->vector_offset + self->dim * sizeof(uint16_t),
                                .count_columns = 2,
                                .input_count = 2,
                                .field_count = kFieldCount,
                                .inputs = kInputs,
                                .fields = self->fields};
  *out = self;
  return NULL;
}

static const psctl_layout* Layout(const void* self) { return &((const Self*)self)->layout; }

static const char* Pull(const void* context, const psctl_rows* rows, float* out) {
  const Self* self = context;
  const size_t width = 3 + self->dim;
  memset(out, 0, rows->count * width * sizeof(float));
  for (size_t i = 0; i < rows->count; ++i, out += width) {
    const Head* head = rows->heads[i];
    if (head == NULL) continue;
    out[0] = (float)head->show;
    out[1] = (float)head->click;
    out[2] = head->weight;
    if (rows->tails[i] != NULL) Widen(VectorOf(self, rows->tails[i]), self->dim, out + 3);
  }
  return NULL;
}

static const char* Train(const psctl_bound_optimizer* optimizer, const psctl_step* step,
                         uint32_t width, float* weights, float* state, const float* gradient,
                         float show) {
  const psctl_update update = {sizeof update, width, 1, step, &weights, &state, &gradient, &show};
  return optimizer->functions->update(optimizer->self, &update);
}

static const char* PushVector(const Self* self, const psctl_rows* rows, size_t i,
                              const psctl_step* step, const float* gradient, float show) {
  float wide[kMaxDim];
  if (rows->tails[i] == NULL) {
    float* state = rows->add_tail(rows, i);
    self->vector->functions->init(self->vector->self, self->dim, 1, &state);
    step->uniform(step, rows->keys[i], 0, self->dim, wide);
    for (size_t j = 0; j < self->dim; ++j) wide[j] = (2 * wide[j] - 1) * self->initial_range;
  } else {
    Widen(VectorOf(self, rows->tails[i]), self->dim, wide);
    const char* error = Train(self->vector, step, self->dim, wide, rows->tails[i], gradient, show);
    if (error != NULL) return error;
  }
  Narrow(step, rows->keys[i], wide, self->dim, VectorOf(self, rows->tails[i]));
  return NULL;
}

static const char* Push(const void* context, const psctl_rows* rows, const psctl_push* push) {
  const Self* self = context;
  for (size_t i = 0; i < rows->count; ++i) {
    Head* head = rows->heads[i];
    if (head == NULL) {
      head = rows->add_head(rows, i);
      float* state = head->state;
      self->scalar->functions->init(self->scalar->self, 1, 1, &state);
    }
    const double* inputs = push->inputs + 2 * i;
    if (push->add_counts) {
      head->show += inputs[0];
      head->click += inputs[1];
    }
    const float show = inputs[0] > 0 ? (float)inputs[0] : 1;
    const float* gradient = push->values + i * (1 + self->dim);
    const char* error =
        Train(self->scalar, push->step, 1, &head->weight, head->state, gradient, show);
    if (error == NULL) error = PushVector(self, rows, i, push->step, gradient + 1, show);
    if (error != NULL) return error;
  }
  return NULL;
}

const psctl_plugin* psctl_plugin_v1(void) {
  static const psctl_accessor kAccessor = {.size = sizeof(psctl_accessor),
                                           .create = Create,
                                           .destroy = free,
                                           .layout = Layout,
                                           .pull = Pull,
                                           .push = Push};
  static const psctl_plugin kPlugin = {
      .size = sizeof(psctl_plugin),
      .layout_version = 1,
      .name = "bf16",
      .help = "Counts shows and clicks, and stores vectors in 16 bits.",
      .setting_count = 1,
      .settings = kSettings,
      .accessor = &kAccessor};
  return &kPlugin;
}
