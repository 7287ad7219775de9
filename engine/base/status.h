// The one way to report an expected failure. Bugs use PSCTL_CHECK.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace psctl {

class [[nodiscard]] Status {
 public:
  // These numbers are sent between processes, so they must never change.
  enum class Code {
    kOk = 0,
    kInvalidArgument = 1,  // Bad usage or a bad job.
    kBadData = 2,          // An input file cannot be understood.
    kCorruption = 3,       // Something psctl stored is damaged.
    kNotFound = 4,
    kIoError = 5,
    kUnavailable = 6,  // A peer is gone, or a resource is held by another process.
    kFailed = 7,
    kStopped = 8,    // The user asked to stop.
    kBadRow = 9,     // Like kBadData, but the following rows can still be read.
    kDiverged = 10,  // Training produced non-finite or implausibly large values.
  };

  Status() = default;
  Status(Code code, std::string message) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == Code::kOk; }
  Code code() const { return code_; }

  // One line for the user: the place, then the cause.
  const std::string& message() const { return message_; }

  // Returns this status with "place: " before its message. Success stays as it is.
  Status At(std::string_view place) const;

 private:
  Code code_ = Code::kOk;
  std::string message_;
};

// Makes a failure from a format string: `return BadData("{}:{}: no label", path, line);`
template <Status::Code kCode>
struct Failure {
  template <typename... Args>
  Status operator()(fmt::format_string<Args...> format, Args&&... args) const {
    return {kCode, fmt::format(format, std::forward<Args>(args)...)};
  }
};

// NOLINTBEGIN(readability-identifier-naming): these are called like functions.
inline constexpr Failure<Status::Code::kInvalidArgument> InvalidArgument;
inline constexpr Failure<Status::Code::kBadData> BadData;
inline constexpr Failure<Status::Code::kBadRow> BadRow;
inline constexpr Failure<Status::Code::kCorruption> Corruption;
inline constexpr Failure<Status::Code::kNotFound> NotFound;
inline constexpr Failure<Status::Code::kIoError> IoError;
inline constexpr Failure<Status::Code::kUnavailable> Unavailable;
inline constexpr Failure<Status::Code::kFailed> Failed;
inline constexpr Failure<Status::Code::kStopped> Stopped;
inline constexpr Failure<Status::Code::kDiverged> Diverged;
// NOLINTEND(readability-identifier-naming)

[[noreturn]] void CheckFailed(const char* file, int line, const char* condition);

// Stays on in release builds: a broken invariant must not reach a checkpoint.
#define PSCTL_CHECK(condition) \
  ((condition) ? static_cast<void>(0) : ::psctl::CheckFailed(__FILE__, __LINE__, #condition))

// A value, or the failure that prevented it.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(Status status) : status_(std::move(status)) { PSCTL_CHECK(!status_.ok()); }
  Result(T value) : value_(std::move(value)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  // REQUIRES: ok()
  T& operator*() {
    PSCTL_CHECK(ok());
    return *value_;
  }
  T* operator->() { return &**this; }

 private:
  Status status_;
  std::optional<T> value_;
};

#define PSCTL_JOIN_TOKENS(a, b) a##b
#define PSCTL_JOIN(a, b) PSCTL_JOIN_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): some arguments are declared.

// Returns from the calling function if `expression`, a Status, is a failure.
#define PSCTL_TRY(expression) PSCTL_TRY_AS(PSCTL_JOIN(psctl_status, __COUNTER__), expression)
#define PSCTL_TRY_AS(name, expression)   \
  do {                                   \
    ::psctl::Status name = (expression); \
    if (!(name).ok()) return name;       \
  } while (false)

// Moves the value of `expression`, a Result, into `target`, or returns its failure. The macro
// expands to several statements, because `target` may be a declaration.
#define PSCTL_ASSIGN(target, expression) \
  PSCTL_ASSIGN_AS(PSCTL_JOIN(psctl_result, __COUNTER__), target, expression)
#define PSCTL_ASSIGN_AS(name, target, expression) \
  auto name = (expression);                       \
  if (!(name).ok()) return (name).status();       \
  target = std::move(*(name))

// NOLINTEND(bugprone-macro-parentheses)

}  // namespace psctl
