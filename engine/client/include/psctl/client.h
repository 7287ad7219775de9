/* libpsctl_client lets another trainer keep its parameters on psctl's servers, which apply the
 * gradients that it sends. Their job has [updater]; see `man psctl-client`.
 *
 * Open a client, call psctl_client_begin_init, and initialise the parameters if it says so. Then
 * train. A client is for one thread at a time, does not survive a fork, and keeps a thread of its
 * own for heartbeats. Every call returns once the servers have done what it asks. */
#ifndef PSCTL_CLIENT_H_
#define PSCTL_CLIENT_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C. */

typedef struct psctl_client psctl_client;

/* What the functions that return int return. */
enum psctl_client_result {
  PSCTL_CLIENT_OK = 0,
  PSCTL_CLIENT_INVALID = 1, /* The call was wrong, and has changed nothing. */

  /* A server was lost, so the call may have taken effect in part. Go on with
   * psctl_client_begin_init, which waits for the server. */
  PSCTL_CLIENT_LOST = 2,

  PSCTL_CLIENT_FAILED = 3
};

/* Why this thread's last failed call failed. It is valid until the next one fails. */
const char* psctl_client_error(void);

/* Set `size` to its sizeof, and what you do not need to zero. It only grows at the end. */
typedef struct psctl_client_options {
  uint32_t size;
  const char* servers;     /* "HOST:PORT,HOST:PORT"; by default PSCTL_SERVERS. */
  const char* secret;      /* By default from PSCTL_SECRET_FILE or PSCTL_SECRET. */
  double deadline_seconds; /* How long a server may be absent; by default 300. */
} psctl_client_options;

/* `options` may be NULL. It does not connect yet. */
int psctl_client_open(const psctl_client_options* options, psctl_client** client);
void psctl_client_close(psctl_client* client);

/* ---- Initialisation ---- */

/* Sets *elected to 1 for exactly one client, which must go on with the next two functions. The
 * others wait here until it has finished, and get 0. If it dies, falls silent or closes first,
 * another is elected. Nobody is if the servers have parameters, or a checkpoint to load. */
int psctl_client_begin_init(psctl_client* client, int* elected);

/* Makes a psctl_client_begin_init that is waiting, or the next one, fail soon. Any thread and any
 * signal handler may call it. */
void psctl_client_stop_waiting(psctl_client* client);

/* Adds a dense parameter. A second call with its name replaces it. */
int psctl_client_init_parameter(psctl_client* client, const char* name, const float* values,
                                size_t count);

int psctl_client_finish_init(psctl_client* client);

/* ---- Dense parameters ---- */

typedef struct psctl_parameter {
  const char* name;
  float* values;
  size_t count; /* Must be the parameter's own. */
} psctl_parameter;

/* Takes one step of updater.optimizer for each. It only reads the values. */
int psctl_client_send_gradients(psctl_client* client, const psctl_parameter* gradients,
                                size_t count);

/* Another client's step may show in one part of the result and not in another. */
int psctl_client_get_parameters(psctl_client* client, const psctl_parameter* parameters,
                                size_t count);

/* ---- Sparse tables ---- */

/* The key that psctl itself gives an id of a column. Any other 64 bits will do as well. */
uint64_t psctl_client_key(const char* id_space, const char* id, size_t id_bytes);

/* A pulled row is `counts` counts, the scalar weight and `dim` more. A push has a gradient for each
 * of those 1 + dim weights, and `inputs` numbers for the accessor: for `ctr`, shows and clicks. */
int psctl_client_describe_table(psctl_client* client, const char* table, size_t* dim,
                                size_t* counts, size_t* inputs);

/* Writes rows[count][counts + 1 + dim]. A key without a row reads as zeros. */
int psctl_client_pull(psctl_client* client, const char* table, const uint64_t* keys, size_t count,
                      float* rows);

/* Takes gradients[count][1 + dim] and inputs[count][inputs], and merges those of equal keys. With
 * NULL for the inputs, each occurrence is one show, and its other inputs are 0. */
int psctl_client_push(psctl_client* client, const char* table, const uint64_t* keys, size_t count,
                      const float* gradients, const double* inputs);

/* ---- Saving ---- */

/* Writes a checkpoint of everything, with the optimizers' state, in the servers' run directory.
 * It is of one moment only if no client pushes meanwhile. */
int psctl_client_save(psctl_client* client);

/* NOLINTEND(modernize-*,readability-identifier-naming) */
#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* PSCTL_CLIENT_H_ */
