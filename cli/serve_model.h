// `psctl serve --model`.
#pragma once

#include "cli/command.h"
#include "cli/map_arguments.h"

namespace psctl::cli {

struct ModelArguments {
  // Returns the options that only a model server takes. They point into this struct.
  std::vector<Argument> List();

  std::optional<std::string> model;
  std::optional<std::string> name;
  std::optional<std::string> pin;
  std::optional<std::string> pin_file;
  std::optional<std::string> token_file;
  std::optional<std::string> tls_cert;
  std::optional<std::string> tls_key;
  std::optional<std::string> threads;
  std::optional<std::string> max_wait_ms;
  std::optional<std::string> max_rows;
  std::optional<std::string> max_body_bytes;
  std::optional<std::string> drain_seconds;
  MapArguments map;
};

// REQUIRES: arguments.model
Status RunModelServer(const Context& context, const ModelArguments& arguments,
                      const std::optional<std::string>& listen);

}  // namespace psctl::cli
