#pragma once

#include "engine/base/logger.h"

namespace psctl::test {

struct QuietLogger final : Logger {
  void Info(std::string_view /*line*/) override {}
  void Warning(std::string_view /*line*/) override {}
  bool interactive() const override { return false; }
  void ShowStatus(std::string_view /*line*/) override {}
};

}  // namespace psctl::test
