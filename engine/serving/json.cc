#include "engine/serving/json.h"

#include <nlohmann/json.hpp>

namespace psctl {
namespace {

constexpr size_t kMaxExplainedBytes = 1 << 20;

// simdjson does not report where an error is, so the slower nlohmann parser locates it. That parser
// can use dozens of times the text's size in memory, so it gets only the beginning.
std::string Explain(std::string_view text, simdjson::error_code code) {
  const auto describe = [](const std::string& what) {
    const size_t begin = what.find("] ") + 2;
    return what.substr(begin, std::min<size_t>(what.find("; last read") - begin, 200));
  };
  try {
    const auto keep_nothing = [](auto&&... /*event*/) { return false; };
    [[maybe_unused]] const nlohmann::json nothing =
        nlohmann::json::parse(text.substr(0, kMaxExplainedBytes), keep_nothing);
  } catch (const nlohmann::json::parse_error& error) {
    const bool at_the_cut = text.size() > kMaxExplainedBytes && error.byte >= kMaxExplainedBytes;
    if (!at_the_cut) return describe(error.what());
  } catch (const nlohmann::json::exception& error) {
    return describe(error.what());
  }
  return DescribeJsonError(code);
}

}  // namespace

Result<simdjson::dom::object> ParseJsonObject(std::string_view text,
                                              simdjson::dom::parser& parser) {
  JsonValue document;
  std::string changed;
  if (const auto code = ParseJson(&text, &changed, parser, &document); code != simdjson::SUCCESS) {
    return BadData("the body cannot be read as JSON: {}", Explain(text, code));
  }
  if (!document.is_object()) return BadData("the body: expected a JSON object");
  return document.get_object().value_unsafe();
}

}  // namespace psctl
