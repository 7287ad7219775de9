#include "engine/base/posix_command.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr int kPollMilliseconds = 50;

// How long a program gets to clean up after SIGTERM.
constexpr int kGraceMilliseconds = 1000;

std::string Reason(int error) { return std::generic_category().message(error); }

class CommandOutput final : public InputFile {
 public:
  CommandOutput(pid_t child, int pipe, std::string program, std::function<bool()> cancelled)
      : child_(child),
        pipe_(pipe),
        program_(std::move(program)),
        cancelled_(std::move(cancelled)) {}
  CommandOutput(const CommandOutput&) = delete;
  CommandOutput& operator=(const CommandOutput&) = delete;

  ~CommandOutput() override {
    // The signal goes first, so that the program does not complain of a broken pipe.
    if (!status_) kill(-child_, SIGTERM);
    close(pipe_);
    for (int waited = 0; !Reap(WNOHANG); ++waited) {
      if (waited == kGraceMilliseconds) kill(-child_, SIGKILL);
      poll(nullptr, 0, 1);
    }
  }

  Result<size_t> Read(char* to, size_t size) override {
    size_t total = 0;
    while (total < size && !ended_) {
      PSCTL_TRY(CheckNotCancelled());
      pollfd ready = {pipe_, POLLIN, 0};
      if (poll(&ready, 1, kPollMilliseconds) <= 0) continue;
      const ssize_t count = read(pipe_, to + total, size - total);
      if (count < 0 && errno != EINTR) {
        return IoError("cannot read from {}: {}", program_, Reason(errno));
      }
      if (count > 0) total += count;
      ended_ = count == 0;
    }
    // Return all output before reporting a failed exit, so that the error has the right line
    // number.
    if (total == 0 && ended_) PSCTL_TRY(CheckExit());
    return total;
  }

 private:
  Status CheckNotCancelled() const {
    return cancelled_ && cancelled_() ? Stopped("stopped") : Status();
  }

  bool Reap(int flags) {
    int status = 0;
    if (!status_ && waitpid(child_, &status, flags) != 0) status_ = status;
    return status_.has_value();
  }

  Status CheckExit() {
    while (!Reap(WNOHANG)) {
      PSCTL_TRY(CheckNotCancelled());
      poll(nullptr, 0, 1);
    }
    if (WIFSIGNALED(*status_)) {
      return BadData("the reader {} was ended by signal {}", program_, WTERMSIG(*status_));
    }
    if (WEXITSTATUS(*status_) == 0) return {};
    return BadData("the reader {} exited with status {}", program_, WEXITSTATUS(*status_));
  }

  const pid_t child_;  // Also the id of its process group.
  const int pipe_;
  const std::string program_;
  const std::function<bool()> cancelled_;
  bool ended_ = false;
  std::optional<int> status_;
};

// Returns 0 or an error number.
int Spawn(const std::vector<std::string>& arguments, const std::string& directory, int output,
          pid_t* child) {
  std::vector<char*> argv(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) argv[i] = const_cast<char*>(arguments[i].c_str());

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addchdir_np(&actions, directory.c_str());

  // The child gets its own process group, so that Ctrl-C does not kill it and look like a reader
  // failure, and so that one signal can end a whole pipeline. Signals that psctl ignores are reset
  // to their default action.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  const int error = posix_spawnp(child, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

Result<std::unique_ptr<InputFile>> SpawnReader(const std::vector<std::string>& arguments,
                                               const std::string& directory,
                                               std::function<bool()> cancelled) {
  const std::string program = Quote(arguments[0]);
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return IoError("cannot start {}: {}", program, Reason(errno));
  }
  pid_t child = 0;
  const int error = Spawn(arguments, directory, ends[1], &child);
  close(ends[1]);
  if (error == 0) {
    return std::unique_ptr<InputFile>(
        std::make_unique<CommandOutput>(child, ends[0], program, std::move(cancelled)));
  }
  close(ends[0]);
  const bool spaced = arguments[0].find(' ') != std::string::npos;
  return IoError("cannot start the reader {} in {}: {}{}", program, directory, Reason(error),
                 spaced ? "; no shell runs it, so give each argument as an item of the list" : "");
}

}  // namespace psctl
