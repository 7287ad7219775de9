#include "cli/serve_model.h"

#include <malloc.h>

#include "cli/job_process.h"
#include "engine/base/cpu.h"
#include "engine/base/text.h"
#include "engine/rpc/secret.h"
#include "engine/serving/model_server.h"

namespace psctl::cli {
namespace {

// Leaves `*value` as it is if the option is absent.
template <typename Number>
Status ReadCount(const char* option, const std::optional<std::string>& text, uint64_t min,
                 uint64_t max, Number* value) {
  PSCTL_ASSIGN(const std::optional<uint64_t> count, ParseCount(option, text, min, max));
  if (count) *value = static_cast<Number>(*count);
  return {};
}

Result<std::optional<std::string>> ReadToken(FileSystem& files,
                                             const std::optional<std::string>& file) {
  // An empty PSCTL_TOKEN is an error: it more likely means a missing secret than a wish for no
  // token.
  const char* given = std::getenv("PSCTL_TOKEN");
  const auto text = given != nullptr ? std::optional<std::string>(given) : std::nullopt;
  PSCTL_ASSIGN(auto token, ReadSecret(files, file, text, "PSCTL_TOKEN"));
  if (!token ||
      std::all_of(token->begin(), token->end(), [](char c) { return c >= ' ' && c <= '~'; })) {
    return token;
  }
  return InvalidArgument("{}: a token must be one line of ASCII", file.value_or("PSCTL_TOKEN"));
}

}  // namespace

std::vector<Argument> ModelArguments::List() {
  return map.After(
      {{"--model", "DIR", "Answer requests with this model or run, or follow a run's exports",
        &model},
       {"--name", "NAME", "The model's name in routes (default: model)", &name},
       {"--pin", "VERSION", "Serve this version, and no later one", &pin},
       {"--pin-file", "FILE", "The same for as long as this file holds a number", &pin_file},
       {"--token-file", "FILE", "Ask clients for this bearer token", &token_file},
       {"--tls-cert", "FILE", "Speak HTTPS, with this certificate chain in PEM form", &tls_cert},
       {"--tls-key", "FILE", "The certificate's private key in PEM form", &tls_key},
       {"--threads", "N", "Score this many requests at once (default: one for each core)",
        &threads},
       {"--max-wait-ms", "N",
        "Refuse requests that would wait longer for their turn (default: 250)", &max_wait_ms},
       {"--max-rows", "N", "The most rows in a request (default: 10000)", &max_rows},
       {"--max-body-bytes", "N", "The longest request (default: 16 MiB)", &max_body_bytes},
       {"--drain-seconds", "N", "After SIGTERM, go on this long while not ready (default: 0)",
        &drain_seconds}});
}

Status RunModelServer(const Context& context, const ModelArguments& arguments,
                      const std::optional<std::string>& listen) {
  const std::atomic<bool>& stop = CatchStop();
  ServingOptions options = {{*arguments.model, std::nullopt, arguments.pin_file, &context.plugins}};
  PSCTL_ASSIGN(const std::optional<Address> address, ParseAddress("--listen", listen));
  options.address = address.value_or(options.address);
  PSCTL_ASSIGN(options.follower.pin, ParseCount("--pin", arguments.pin, 1));
  PSCTL_ASSIGN(options.follower.placement, arguments.map.Read(context));
  if (arguments.pin && arguments.pin_file) {
    return InvalidArgument("give --pin or --pin-file, not both");
  }
  if (arguments.tls_cert && arguments.tls_key) {
    options.certificate = {*arguments.tls_cert, *arguments.tls_key};
  } else if (arguments.tls_cert || arguments.tls_key) {
    return InvalidArgument("give both --tls-cert and --tls-key");
  }

  Service::Options& service = options.service;
  service.model_name = arguments.name.value_or(service.model_name);
  if (!IsPlainName(service.model_name)) {
    return InvalidArgument("--name: use letters, digits, _ and -");
  }
  service.server_version = PSCTL_VERSION;
  service.threads = CountUsableCores();
  PSCTL_ASSIGN(service.token, ReadToken(context.files, arguments.token_file));
  PSCTL_TRY(
      ReadCount("--threads", arguments.threads, 1, HttpServer::kMaxConnections, &service.threads));
  PSCTL_TRY(ReadCount("--max-wait-ms", arguments.max_wait_ms, 0, 3'600'000, &service.max_wait_ms));
  PSCTL_TRY(ReadCount("--max-rows", arguments.max_rows, 1, 1'000'000, &service.max_rows));
  PSCTL_TRY(ReadCount("--max-body-bytes", arguments.max_body_bytes, 1, HttpServer::kMaxBodyBytes,
                      &options.max_body_bytes));
  PSCTL_TRY(ReadCount("--drain-seconds", arguments.drain_seconds, 0, 3600, &options.drain_seconds));

  // Use lower thresholds than in training: each thread's heap may keep this much free memory, and a
  // server has many threads. They still cover the scratch space of a matrix product.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
  return ServeModel(context.files, SystemClock(), context.logger, options, stop);
}

}  // namespace psctl::cli
