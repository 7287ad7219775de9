#pragma once

#include "engine/http/http_server.h"

namespace psctl {

// A page in Prometheus's text format.
class MetricsPage {
 public:
  // Starts a metric. Unless `type` is given, it is a counter if the name ends in _total, and
  // otherwise a gauge.
  void Begin(std::string_view name, std::string_view help, const char* type = nullptr);

  // Formats the label `name="value"`, escaping `value`, which may be a user's text.
  static std::string Label(std::string_view name, std::string_view value);

  // Adds a sample to the metric that was started last. `labels` look like `table="ids"`.
  template <typename Number>
  void Add(Number value, std::string_view labels = {}, std::string_view suffix = {}) {
    text_ += labels.empty() ? fmt::format("{}{} {}\n", name_, suffix, value)
                            : fmt::format("{}{}{{{}}} {}\n", name_, suffix, labels, value);
  }

  // Appends the process's CPU time and memory metrics, and returns the page as a response.
  HttpResponse Finish();

 private:
  std::string name_;
  std::string text_;
};

}  // namespace psctl
