// Implements psctl/client.h with Client. No exception or signal may reach the caller.
#include <pthread.h>

#include <csignal>
#include <cstdlib>

#include "engine/base/hash.h"
#include "engine/base/text.h"
#include "engine/client/client.h"
#include "engine/job/job.h"
#include "engine/plugin/abi.h"
#include "engine/rpc/secret.h"

namespace psctl {
namespace {

thread_local std::string last_error;

// Blocks SIGPIPE during a call. A write to a closed socket raises it, and the host program might
// not ignore it. Threads that are started during the call inherit the blocked signal.
class PipeGuard {
 public:
  PipeGuard() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }
  PipeGuard(const PipeGuard&) = delete;
  PipeGuard& operator=(const PipeGuard&) = delete;

  ~PipeGuard() {
    if (sigismember(&before_, SIGPIPE) == 1) return;
    const timespec now = {};
    sigtimedwait(&pipe_, nullptr, &now);
    pthread_sigmask(SIG_UNBLOCK, &pipe_, nullptr);
  }

 private:
  sigset_t pipe_ = {};
  sigset_t before_ = {};
};

template <typename Call>
int Guard(std::initializer_list<const void*> required, Call call) {
  Status status;
  try {
    const PipeGuard guard;
    const bool complete = std::find(required.begin(), required.end(), nullptr) == required.end();
    status = complete ? call() : InvalidArgument("an argument is NULL");
  } catch (const std::exception& error) {
    status = Failed("{}", error.what());
  }
  if (status.ok()) return PSCTL_CLIENT_OK;
  last_error = status.message();
  if (status.code() == Status::Code::kInvalidArgument) return PSCTL_CLIENT_INVALID;
  return status.code() == Status::Code::kUnavailable ? PSCTL_CLIENT_LOST : PSCTL_CLIENT_FAILED;
}

// An empty array may be NULL.
const void* Array(const void* data, size_t count) { return count == 0 ? "" : data; }

Client& Of(psctl_client* client) { return *reinterpret_cast<Client*>(client); }

std::optional<std::string> Text(const char* text) {
  return text != nullptr && *text != '\0' ? std::optional<std::string>(text) : std::nullopt;
}

Result<std::unique_ptr<Client>> Open(const psctl_client_options& options) {
  const std::optional<std::string> list =
      Text(options.servers != nullptr ? options.servers : std::getenv("PSCTL_SERVERS"));
  if (!list) return InvalidArgument("name the servers, in the options or in PSCTL_SERVERS");
  PSCTL_ASSIGN(std::vector<Address> servers, ParseAddressList(*list));
  const bool given = options.secret != nullptr;
  PSCTL_ASSIGN(
      const auto secret,
      ReadSecret(*NewPosixFileSystem(), Text(given ? nullptr : std::getenv("PSCTL_SECRET_FILE")),
                 Text(given ? options.secret : std::getenv("PSCTL_SECRET"))));
  if (!secret) {
    return InvalidArgument(
        "give the job's secret, in the options, PSCTL_SECRET or PSCTL_SECRET_FILE");
  }
  const double seconds = options.deadline_seconds == 0 ? 300 : options.deadline_seconds;
  if (!(seconds >= 1)) return InvalidArgument("deadline_seconds must be at least 1");
  PSCTL_ASSIGN(const Encryption encryption, ParseEncryption(Text(std::getenv("PSCTL_ENCRYPTION"))));
  return std::make_unique<Client>(NewTcpTransport(*secret, encryption), std::move(servers),
                                  Deadline{seconds});
}

}  // namespace
}  // namespace psctl

using psctl::Array;
using psctl::Guard;
using psctl::Of;
using psctl::Status;

const char* psctl_client_error() { return psctl::last_error.c_str(); }

int psctl_client_open(const psctl_client_options* options, psctl_client** client) {
  return Guard({client}, [&]() -> Status {
    *client = nullptr;
    if (options != nullptr && options->size == 0) {
      return psctl::InvalidArgument("set the options' size");
    }
    PSCTL_ASSIGN(auto opened,
                 psctl::Open(options != nullptr ? psctl::CopyStruct<psctl_client_options>(options)
                                                : psctl_client_options()));
    *client = reinterpret_cast<psctl_client*>(opened.release());
    return {};
  });
}

void psctl_client_close(psctl_client* client) {
  const psctl::PipeGuard guard;
  delete reinterpret_cast<psctl::Client*>(client);
}

int psctl_client_begin_init(psctl_client* client, int* elected) {
  return Guard({client, elected}, [&]() -> Status {
    *elected = 0;
    PSCTL_ASSIGN(*elected, Of(client).BeginInit());
    return {};
  });
}

void psctl_client_stop_waiting(psctl_client* client) {
  if (client != nullptr) Of(client).StopWaiting();
}

int psctl_client_init_parameter(psctl_client* client, const char* name, const float* values,
                                size_t count) {
  return Guard({client, name, Array(values, count)}, [&] {
    return Of(client).InitParameter(name, {values, count});
  });
}

int psctl_client_finish_init(psctl_client* client) {
  return Guard({client}, [&] { return Of(client).FinishInit(); });
}

int psctl_client_send_gradients(psctl_client* client, const psctl_parameter* gradients,
                                size_t count) {
  return Guard({client, Array(gradients, count)}, [&] {
    return Of(client).SendGradients({gradients, count});
  });
}

int psctl_client_get_parameters(psctl_client* client, const psctl_parameter* parameters,
                                size_t count) {
  return Guard({client, Array(parameters, count)}, [&] {
    return Of(client).GetParameters({parameters, count});
  });
}

uint64_t psctl_client_key(const char* id_space, const char* id, size_t id_bytes) {
  return psctl::Hash({id, id_bytes}, psctl::Hash(id_space));
}

int psctl_client_describe_table(psctl_client* client, const char* table, size_t* dim,
                                size_t* counts, size_t* inputs) {
  return Guard({client, table, dim, counts, inputs}, [&]() -> Status {
    PSCTL_ASSIGN(const auto* found, Of(client).FindTable(table));
    *dim = found->layout.dim;
    *counts = found->layout.count_columns;
    *inputs = found->layout.inputs.size();
    return {};
  });
}

int psctl_client_pull(psctl_client* client, const char* table, const uint64_t* keys, size_t count,
                      float* rows) {
  return Guard({client, table, Array(keys, count), Array(rows, count)}, [&] {
    return Of(client).Pull(table, {keys, count}, rows);
  });
}

int psctl_client_push(psctl_client* client, const char* table, const uint64_t* keys, size_t count,
                      const float* gradients, const double* inputs) {
  return Guard({client, table, Array(keys, count), Array(gradients, count)}, [&] {
    return Of(client).Push(table, {keys, count}, gradients, inputs);
  });
}

int psctl_client_save(psctl_client* client) {
  return Guard({client}, [&] { return Of(client).Save(); });
}
