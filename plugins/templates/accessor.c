/* An accessor decides what each key's row remembers, and what becomes of the row. This one counts
 * shows and clicks. psctl/plugin.h states what each function must do, and lists the optional ones.
 *
 * The head below is what every key has; the tail is the vector and then its optimizer's state.
 * Raise layout_version whenever you change either. */
#include <psctl/plugin.h>
#include <stdlib.h>
#include <string.h>

typedef struct Head {
  double counts[2]; /* Shows and clicks. */
  float weight[];   /* One weight, then its optimizer's state. */
} Head;

/* The scalar weight, or the vector. */
typedef struct Part {
  const psctl_bound_optimizer* optimizer;
  uint32_t width;
  uint32_t state_width;
} Part;

typedef struct Self {
  Part scalar;
  Part vector;
  double vector_shows;
  psctl_field fields[32]; /* Room for more fields than Create adds. */
  psctl_layout layout;
} Self;

/* After the help come the default, the minimum and the maximum. */
static const psctl_setting kSettings[] = {
    {sizeof(psctl_setting), PSCTL_SETTING_NUMBER, "vector_shows",
     "The shows at which a key gets its vector.", 2, 0, 1e30, NULL, 0}};

/* What each example contributes to its keys: "show", "click", or the name of a numeric column. */
static const psctl_input kInputs[] = {{sizeof(psctl_input), PSCTL_MERGE_SUM, "show"},
                                      {sizeof(psctl_input), PSCTL_MERGE_SUM, "click"}};

static Part MakePart(const psctl_bound_optimizer* optimizer, uint32_t width) {
  const uint32_t state = width > 0 ? optimizer->functions->state_width(optimizer->self, width) : 0;
  return (Part){optimizer, width, state};
}

/* Declares the next field of the head or tail, and makes room for it. Call it in the order of the
 * members. It supports 4-byte types and doubles, and leaves no padding. */
static void AddField(Self* self, const char* name, uint32_t type, uint32_t flags, uint32_t count) {
  psctl_layout* layout = &self->layout;
  uint32_t* bytes = flags & PSCTL_FIELD_IN_TAIL ? &layout->tail_bytes : &layout->head_bytes;
  self->fields[layout->field_count++] =
      (psctl_field){sizeof(psctl_field), type, name, flags, *bytes, count};
  *bytes += count * (type == PSCTL_FIELD_F64 ? sizeof(double) : sizeof(float));
}

static const char* Create(const psctl_accessor_config* config, void** out) {
  Self* self = malloc(sizeof(Self));
  if (self == NULL) return "out of memory";
  self->scalar = MakePart(config->scalar_optimizer, 1);
  self->vector = MakePart(config->vector_optimizer, config->dim);
  self->vector_shows = config->settings->numbers[0];
  self->layout = (psctl_layout){.size = sizeof(psctl_layout),
                                .count_columns = 2,
                                .input_count = 2,
                                .inputs = kInputs,
                                .fields = self->fields};
  const uint32_t tail_array = PSCTL_FIELD_IN_TAIL | PSCTL_FIELD_ARRAY;
  AddField(self, "show", PSCTL_FIELD_F64, 0, 1);
  AddField(self, "click", PSCTL_FIELD_F64, 0, 1);
  AddField(self, "weight", PSCTL_FIELD_F32, 0, 1);
  AddField(self, "weight_state", PSCTL_FIELD_F32, PSCTL_FIELD_ARRAY, self->scalar.state_width);
  AddField(self, "vector", PSCTL_FIELD_F32, tail_array, self->vector.width);
  AddField(self, "vector_state", PSCTL_FIELD_F32, tail_array, self->vector.state_width);
  *out = self;
  return NULL;
}

static const psctl_layout* Layout(const void* self) { return &((const Self*)self)->layout; }

/* A pulled row is the counts, the scalar weight and the vector. Missing parts read as zeros. */
static const char* Pull(const void* self, const psctl_rows* rows, float* out) {
  const size_t dim = ((const Self*)self)->vector.width;
  for (size_t i = 0; i < rows->count; ++i) {
    const Head* head = rows->heads[i];
    float* row = memset(out + i * (3 + dim), 0, (3 + dim) * sizeof(float));
    if (head == NULL) continue;
    for (size_t j = 0; j < 2; ++j) row[j] = (float)head->counts[j];
    row[2] = head->weight[0];
    if (rows->tails[i] != NULL) memcpy(row + 3, rows->tails[i], dim * sizeof(float));
  }
  return NULL;
}

static void InitState(Part part, float* weights) {
  float* state = weights + part.width;
  part.optimizer->functions->init(part.optimizer->self, part.width, 1, &state);
}

static const char* Train(Part part, const psctl_step* step, float* weights, const float* gradient,
                         double shows) {
  float* state = weights + part.width;
  const float show = shows > 0 ? (float)shows : 1;
  const psctl_update update = {sizeof update, part.width, 1,         step,
                               &weights,      &state,     &gradient, &show};
  return part.optimizer->functions->update(part.optimizer->self, &update);
}

static const char* Push(const void* context, const psctl_rows* rows, const psctl_push* push) {
  const Self* self = context;
  const size_t dim = self->vector.width;
  const char* error = NULL;
  for (size_t i = 0; i < rows->count && error == NULL; ++i) {
    if (rows->heads[i] == NULL) InitState(self->scalar, ((Head*)rows->add_head(rows, i))->weight);
    Head* head = rows->heads[i];
    const double* inputs = push->inputs + 2 * i;
    const float* gradient = push->values + i * (1 + dim);
    for (size_t j = 0; j < 2 && push->add_counts; ++j) head->counts[j] += inputs[j];
    if (rows->tails[i] != NULL) {
      error = Train(self->vector, push->step, rows->tails[i], gradient + 1, inputs[0]);
    } else if (dim > 0 && head->counts[0] >= self->vector_shows) {
      float* vector = rows->add_tail(rows, i);
      push->step->uniform(push->step, rows->keys[i], 0, dim, vector);
      for (size_t j = 0; j < dim; ++j) vector[j] = (2 * vector[j] - 1) * 1e-4F;
      InitState(self->vector, vector);
    }
    if (error == NULL) error = Train(self->scalar, push->step, head->weight, gradient, inputs[0]);
  }
  return error;
}

const psctl_plugin* psctl_plugin_v1(void) {
  static const psctl_accessor kAccessor = {.size = sizeof(psctl_accessor),
                                           .create = Create,
                                           .destroy = free,
                                           .layout = Layout,
                                           .pull = Pull,
                                           .push = Push};
  static const psctl_plugin kPlugin = {.size = sizeof(psctl_plugin),
                                       .layout_version = 1,
                                       .name = "@NAME@",
                                       .help = "Counts shows and clicks.",
                                       .setting_count = sizeof kSettings / sizeof kSettings[0],
                                       .settings = kSettings,
                                       .accessor = &kAccessor};
  return &kPlugin;
}
