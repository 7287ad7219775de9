// The ways to ask for scores. man/psctl-serving.7.md describes them.
#pragma once

#include "engine/http/http_server.h"
#include "engine/inference/model.h"
#include "engine/serving/workspace.h"

namespace psctl {

struct Answer {
  HttpResponse response;
  std::string version;
  size_t rows = 0;
};

// These three fail only if the request is invalid, and say what is wrong. A request with too
// many rows or values is kInvalidArgument. They throw std::bad_alloc if memory runs out.
Result<Answer> Predict(const HttpRequest& request, Workspace& workspace);
Result<Answer> Rank(const HttpRequest& request, Workspace& workspace);
Result<Answer> Infer(const HttpRequest& request, const std::string& model_name,
                     Workspace& workspace);

// The Open Inference Protocol's metadata.
HttpResponse DescribeModel(const Model& model, const std::string& name);

}  // namespace psctl
