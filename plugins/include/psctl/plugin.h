/* The psctl plugin interface, version 1. A plugin is a shared object that includes this header,
 * links nothing of psctl, and defines psctl_plugin_v1(). It is one of two kinds:
 *
 *   An accessor owns the rows of a sparse table: their layout, when a key gets a row, what a pull
 *   returns, what a push does, what happens at the end of a day, and what is exported.
 *
 *   An optimizer turns gradients into new weights. It sees only float arrays, which come from an
 *   accessor or from a dense net.
 *
 * Rules for the whole interface:
 *
 * 1. Every struct begins with `size`, which the side that fills the struct sets to its sizeof.
 *    Structs only grow at the end, past any padding, so a plugin built against this header keeps
 *    working. A member added after the plugin was built counts as zero. In an array of structs,
 *    `size` is the stride.
 * 2. A function that can fail returns NULL, or a message that stays valid until the same thread
 *    calls the plugin again. A failure ends the job. No exception may leave a plugin.
 * 3. Only create and destroy may change `self`. Other calls come from many threads at once, but
 *    never two at once for the same row.
 * 4. Pointers given to a call are valid during that call, unless stated otherwise. Pointers that a
 *    plugin returns must stay valid until destroy.
 * 5. Results depend on the arguments alone: no clocks, and no random source but psctl_step's.
 *    Resuming a job exactly relies on that.
 * 6. A call may have any number of rows, and a row's result must not depend on the other rows,
 *    because rows are grouped differently with a different number of servers.
 *
 * `psctl plugin check` tests a plugin against these rules. psctl/plugin.hpp is a C++ helper.
 */
#ifndef PSCTL_PLUGIN_H_
#define PSCTL_PLUGIN_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C. */

/* ---- Settings ---- */

enum psctl_setting_type {
  PSCTL_SETTING_NUMBER = 1,
  PSCTL_SETTING_INTEGER = 2, /* Held in a double, so exact up to 2^53. */
  PSCTL_SETTING_BOOLEAN = 3, /* 0 or 1. */
  PSCTL_SETTING_TEXT = 4
};

enum psctl_setting_flag {
  PSCTL_SETTING_FIXED = 1,       /* A resumed job may not change the setting. */
  PSCTL_SETTING_NEEDS_DAYS = 2,  /* Refused in a job where no day ends. */
  PSCTL_SETTING_NEEDS_DELTAS = 4 /* Refused in a job that publishes no deltas. */
};

/* A setting that a job file may give next to `plugin`. psctl checks its type and range. */
typedef struct psctl_setting {
  uint32_t size;
  uint32_t type;
  const char* name; /* Letters, digits, _ and -. */
  const char* help; /* One line. */
  double default_number;
  double minimum; /* The bounds are inclusive, and apply to numbers and integers. */
  double maximum;
  const char* default_text;
  uint32_t flags;
} psctl_setting;

/* The value of each setting, in the order of their declaration. */
typedef struct psctl_values {
  uint32_t size;
  uint32_t count;
  const double* numbers;
  const char* const* texts; /* "" where the setting is not text. */
} psctl_values;

/* ---- The training step of a call ---- */

typedef struct psctl_step {
  uint32_t size;
  uint32_t day;      /* How many days have ended. */
  uint64_t number;   /* Grows with training, from 1, and survives a resume. */
  uint64_t seed;     /* The job's seed. */
  double rate_scale; /* Optimizers multiply their learning rate by this. */

  /* Writes `count` numbers, uniform in [0, 1), that depend only on the seed, `key` and `stream`.
   * Use stream 0 for a row's initial values, and `number` for a fresh draw in each step. */
  void (*uniform)(const struct psctl_step* step, uint64_t key, uint64_t stream, size_t count,
                  float* out);
} psctl_step;

/* ---- Optimizers ---- */

/* One step for each of `count` separate rows of `width` weights. */
typedef struct psctl_update {
  uint32_t size;
  uint32_t width;
  size_t count;
  const psctl_step* step;
  float* const* weights;         /* [count][width] */
  float* const* states;          /* [count][state_width(width)] */
  const float* const* gradients; /* [count][width]. Gradients of the loss: subtract them. */
  const float* shows; /* [count], above zero: the number of examples summed in each gradient. */
} psctl_update;

typedef struct psctl_optimizer {
  uint32_t size;
  const char* (*create)(const psctl_values* settings, void** self);
  void (*destroy)(void* self);

  /* How many floats of state a row of `width` weights needs. A width is never 0. */
  uint32_t (*state_width)(const void* self, uint32_t width);

  /* Prepares the zeroed states of `count` new rows. May be NULL if the state starts as zeros. */
  void (*init)(const void* self, uint32_t width, size_t count, float* const* states);

  const char* (*update)(const void* self, const psctl_update* update);
} psctl_optimizer;

/* An optimizer instance, as it is passed to an accessor. No function pointer is NULL. */
typedef struct psctl_bound_optimizer {
  uint32_t size;
  const psctl_optimizer* functions;
  const void* self;
} psctl_bound_optimizer;

/* ---- Accessors ----
 *
 * A row is a head, which every admitted key has, and a tail, which the accessor allocates when it
 * chooses, usually to hold the vector. psctl moves and saves both as plain bytes, so they must hold
 * no pointers. Heads are aligned to 8 bytes. Tails are aligned to 4, or to 8 if their size is a
 * multiple of 8. */

typedef struct psctl_accessor_config {
  uint32_t size;
  uint32_t dim; /* The width of the vector. A row also has one scalar weight. May be 0. */
  const psctl_values* settings;
  const psctl_bound_optimizer* scalar_optimizer; /* Both are valid until destroy. */
  const psctl_bound_optimizer* vector_optimizer;
} psctl_accessor_config;

enum psctl_field_type {
  PSCTL_FIELD_F32 = 1,
  PSCTL_FIELD_F64 = 2,
  PSCTL_FIELD_F16 = 3,
  PSCTL_FIELD_BF16 = 4,
  PSCTL_FIELD_I8 = 5,
  PSCTL_FIELD_U8 = 6,
  PSCTL_FIELD_U16 = 7,
  PSCTL_FIELD_I32 = 8,
  PSCTL_FIELD_U32 = 9,
  PSCTL_FIELD_I64 = 10,
  PSCTL_FIELD_U64 = 11,
  PSCTL_FIELD_I16 = 12
};

enum psctl_field_flag {
  PSCTL_FIELD_IN_TAIL = 1,
  PSCTL_FIELD_ARRAY = 2 /* Shown as a list, whatever its count. */
};

/* A named part of a row. Bytes that no field covers must stay zero. `psctl inspect` shows rows by
 * their fields, and psctl refuses to save a row with a floating-point field that is not finite.
 *
 * A warm start from another accessor or optimizer copies the fields that have the same name. To
 * support it, store the weights as plain floating-point fields named "weight" and "vector", and
 * name the optimizers' states "weight_state" and "vector_state". An accessor with the fields "show"
 * and "click" should pull them as its first two counts. */
typedef struct psctl_field {
  uint32_t size;
  uint32_t type;
  const char* name;
  uint32_t flags;
  uint32_t offset; /* In bytes, from the start of the head or tail. */
  uint32_t count;
} psctl_field;

enum psctl_merge { PSCTL_MERGE_SUM = 0, PSCTL_MERGE_MIN = 1, PSCTL_MERGE_MAX = 2 };

/* A number that each example contributes to each of its keys. "show" is 1 and "click" is the label;
 * any other name refers to a numeric column. */
typedef struct psctl_input {
  uint32_t size;
  uint32_t merge; /* A psctl_merge: how a key's values are combined before a push. */
  const char* name;
} psctl_input;

typedef struct psctl_layout {
  uint32_t size;
  uint32_t head_bytes;
  uint32_t tail_bytes; /* 0 if rows have no tail. */

  /* A pulled row is `count_columns` counts, the scalar weight, then the vector. Counts have no
   * gradient, and only phases with `counts = true` see them: the first as ln(1 + c[0]), each other
   * as ln(1 + c[i]) - ln(1 + c[0]). They are never negative. */
  uint32_t count_columns;

  uint32_t input_count;
  uint32_t field_count;
  const psctl_input* inputs;
  const psctl_field* fields;
} psctl_layout;

/* Rows of distinct keys. */
typedef struct psctl_rows {
  uint32_t size;
  size_t count;
  const uint64_t* keys;
  void* const* heads; /* NULL for a key without a row. Only pull, push, read_weights and
                         add_differences get such keys. */
  void* const* tails; /* NULL for a row without a tail. */

  /* In push, add_differences and upgrade: give key `i` a zeroed head or tail, store it in the
   * arrays above, and return it. They never fail. A tail needs a head. NULL in other calls. */
  void* (*add_head)(const struct psctl_rows* rows, size_t i);
  void* (*add_tail)(const struct psctl_rows* rows, size_t i);
  void* host;
} psctl_rows;

/* One step's data for each row of the psctl_rows that is passed with it. */
typedef struct psctl_push {
  uint32_t size;

  /* Nonzero if the inputs are to be added to the row's counts. When several phases train a table,
   * only the last phase sets this. */
  uint32_t add_counts;

  const psctl_step* step;
  const uint32_t* features; /* [count]: where the key first occurred, as an index among the job's
                               sparse columns. */
  const double* inputs;     /* [count][input_count], merged. */
  const float* values;      /* [count][1 + dim]: the sum of the examples' gradients, or, in
                               add_differences, what to add to the weights. */
} psctl_push;

enum psctl_export_kind { PSCTL_EXPORT_BASE = 1, PSCTL_EXPORT_DELTA = 2 };

/* Rows as an earlier version of the plugin saved them. */
typedef struct psctl_old_rows {
  uint32_t size;
  uint32_t layout_version;
  uint32_t head_bytes;
  uint32_t tail_bytes;
  const void* const* heads; /* Aligned like the heads of psctl_rows. */
  const void* const* tails;
} psctl_old_rows;

/* The first five functions are required; the others may be NULL. */
typedef struct psctl_accessor {
  uint32_t size;
  const char* (*create)(const psctl_accessor_config* config, void** self);
  void (*destroy)(void* self);
  const psctl_layout* (*layout)(const void* self);

  /* Writes all of out[count][count_columns + 1 + dim], and changes no row. A key without a row
   * must read as zeros, because it does in an exported model. */
  const char* (*pull)(const void* self, const psctl_rows* rows, float* out);

  /* Creates rows for admitted keys, updates the counts, and applies the optimizers. */
  const char* (*push)(const void* self, const psctl_rows* rows, const psctl_push* push);

  /* Decays and ages rows. Sets keep[i], which starts as 1, to 0 to evict row i. */
  const char* (*end_day)(const void* self, const psctl_rows* rows, const psctl_step* step,
                         uint8_t* keep);

  /* Sets chosen[i], which starts as 1, to 0 to leave a row out of an export. Changes no row. For
   * a delta, it is asked only about the rows that have changed since the last version. */
  const char* (*select)(const void* self, const psctl_rows* rows, uint32_t export_kind,
                        uint8_t* chosen);

  /* Records that these rows were chosen for a base or delta that training published. */
  const char* (*published)(const void* self, const psctl_rows* rows, uint32_t export_kind);

  /* Scores how much each row is worth keeping. The lowest are dropped first. Changes no row. */
  const char* (*score)(const void* self, const psctl_rows* rows, double* scores);

  /* For replicas that exchange weight differences. Writes the weights to out[count][1 + dim], and
   * changes no row. */
  const char* (*read_weights)(const void* self, const psctl_rows* rows, float* out);
  /* Needed for geo mode. Admits keys and updates the counts as push does, but adds `values`
   * directly to the weights, without the optimizers. */
  const char* (*add_differences)(const void* self, const psctl_rows* rows, const psctl_push* push);

  /* Fills `rows`, which have zeroed heads and no tails, from rows of an older layout. The dim and
   * the optimizers are the same as when the old rows were saved. */
  const char* (*upgrade)(const void* self, const psctl_old_rows* old, const psctl_rows* rows);
} psctl_accessor;

/* ---- The entry point ---- */

typedef struct psctl_plugin {
  uint32_t size;

  /* From 1. Raise it whenever the meaning of stored rows or state changes. */
  uint32_t layout_version;

  const char* name; /* Letters, digits, _ and -. Checkpoints store it, so never change it. */
  const char* help; /* One line. */
  uint32_t setting_count;
  const psctl_setting* settings;

  /* Exactly one of `accessor` and `optimizer` is set. */
  const psctl_accessor* accessor;
  const psctl_optimizer* optimizer;
} psctl_plugin;

/* The result must stay valid while the shared object is loaded. */
__attribute__((visibility("default"))) const psctl_plugin* psctl_plugin_v1(void);

/* NOLINTEND(modernize-*,readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif /* PSCTL_PLUGIN_H_ */
