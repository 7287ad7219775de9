#include "engine/collective/mpi_world.h"

#include <algorithm>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/lsan_interface.h>
#endif

#include "engine/base/module.h"
#include "engine/collective/backoff.h"
#include "engine/collective/encrypted_collective.h"
#include "engine/collective/rank_cipher.h"
#include "engine/collective/summing_collective.h"

namespace psctl {
namespace {

// The stream of each collective is its number, from 1.
constexpr uint64_t kNoteStream = 0;

}  // namespace

// A copy of the send buffer or the receive buffer of an operation.
class MpiWorld::Staging {
 public:
  Result<MpiModule::Parts> Prepare(Collective::Sizes sizes) {
    const size_t total = Total(sizes);
    if (total > INT32_MAX) {
      return Failed("a step would move {} bytes at once, which is too much for MPI", total);
    }
    // Allocate at least one byte, because MPI gives a null buffer a special meaning.
    if (bytes_.size() <= total) bytes_.resize(total + 1);
    counts_.clear();
    for (const size_t size : sizes) counts_.push_back(static_cast<int>(size));
    offsets_.resize(counts_.size());
    std::exclusive_scan(counts_.begin(), counts_.end(), offsets_.begin(), 0);
    return MpiModule::Parts{bytes_.data(), counts_.data(), offsets_.data()};
  }

 private:
  std::vector<char> bytes_;
  std::vector<int> counts_;
  std::vector<int> offsets_;
};

struct MpiWorld::Endpoint {
  MpiModule::Handle communicator = nullptr;
  MpiModule::Handle request = nullptr;
  Staging out;
  Staging in;
};

template <typename Function, typename... Arguments>
Status MpiWorld::Call(Function function, Arguments... arguments) {
  const MutexLock lock(mutex_);
  return CallLocked(function, arguments...);
}

template <typename Function, typename... Arguments>
Status MpiWorld::CallLocked(Function function, Arguments... arguments) {
#if defined(__SANITIZE_ADDRESS__)
  // Open MPI leaks memory from modules that it unloads before a leak report could name them.
  const __lsan::ScopedDisabler not_ours;
#endif
  const int code = function(arguments...);
  return code == 0 ? Status() : Failed("MPI failed with error {}", code);
}

// Supports only AllGather and AllToAll.
class MpiWorld::Communicator final : public Collective {
 public:
  Communicator(MpiWorld& world, Check check)
      : world_(world), line_(world.lines_.emplace_back()), check_(std::move(check)) {}

  size_t rank() const override { return world_.rank(); }
  size_t size() const override { return world_.size(); }

  Status Open() {
    PSCTL_TRY(world_.Call(world_.module_.duplicate, &line_.communicator, &line_.request));
    return Await();
  }

  Status Run(const Operation& operation) override {
    PSCTL_TRY(failure_);
    PSCTL_ASSIGN(const auto out, line_.out.Prepare(operation.out_sizes));
    PSCTL_ASSIGN(const auto in, line_.in.Prepare(operation.in_sizes));
    std::copy_n(static_cast<const char*>(operation.out), Total(operation.out_sizes), out.data);
    PSCTL_TRY(world_.Call(world_.module_.begin, operation.kind, out, in, line_.communicator,
                          &line_.request));
    PSCTL_TRY(failure_ = Await());
    std::copy_n(in.data, Total(operation.in_sizes), static_cast<char*>(operation.in));
    return {};
  }

 private:
  Status Await() {
    for (const Backoff backoff;; backoff.Pause()) {
      int done = 0;
      PSCTL_TRY(world_.Call(world_.module_.test, &line_.request, &done));
      if (done != 0) return {};
      if (check_) PSCTL_TRY(check_());
    }
  }

  MpiWorld& world_;
  Endpoint& line_;
  const Check check_;
  Status failure_;
};

// Sends messages in pieces over several rounds, so that MPI's int counts cannot overflow and the
// staging buffers stay small.
class MpiWorld::MessageGroup final : public Group {
 public:
  Status Open(MpiWorld& world, const Collective::Check& check) {
    const auto either = [this, check]() -> Status {
      if (cancelled_ && cancelled_()) return Stopped("stopped");
      return check ? check() : Status();
    };
    PSCTL_ASSIGN(collective_, world.NewCollective(either));
    return {};
  }

  size_t rank() const override { return collective_->rank(); }
  size_t size() const override { return collective_->size(); }

  Result<Messages> Exchange(Messages to_each, const Cancelled& cancelled) override {
    cancelled_ = cancelled;
    Messages received(size());
    received[rank()].swap(to_each[rank()]);
    for (size_t sent = 0, longest = 1; sent < longest; sent += PieceBytes()) {
      PSCTL_ASSIGN(longest, ExchangePieces(to_each, sent, &received));
    }
    return received;
  }

 private:
  struct MessageLengths {
    size_t length;
    size_t longest;  // The length of the sender's longest message to any rank.
  };

  size_t PieceBytes() const { return (size_t{4} << 20) / size(); }

  // Exchanges the piece of each message that starts at offset `sent`. Returns the length of the
  // longest message between any two ranks.
  Result<size_t> ExchangePieces(const Messages& to_each, size_t sent, Messages* received) {
    const auto piece_of = [&](size_t length) {
      return std::min(length - std::min(length, sent), PieceBytes());
    };
    out_.clear();
    std::vector<size_t> out_sizes;
    size_t longest = 0;
    for (const std::string& message : to_each) {
      out_.append(message, std::min(sent, message.size()), PieceBytes());
      out_sizes.push_back(piece_of(message.size()));
      longest = std::max(longest, message.size());
    }
    if (sent == 0) {
      headings_.clear();
      for (const std::string& message : to_each) headings_.push_back({message.size(), longest});
      const std::vector<size_t> one_each(size(), sizeof(MessageLengths));
      PSCTL_TRY(collective_->AllToAll(headings_.data(), one_each, headings_.data(), one_each));
    }
    std::vector<size_t> in_sizes;
    for (const MessageLengths& heading : headings_) {
      in_sizes.push_back(piece_of(heading.length));
      longest = std::max(longest, heading.longest);
    }
    in_.resize(Total(in_sizes));
    if (longest > 0) PSCTL_TRY(collective_->AllToAll(out_.data(), out_sizes, in_.data(), in_sizes));
    for (size_t from = 0, offset = 0; from < size(); offset += in_sizes[from++]) {
      if (sent == 0 && from != rank()) (*received)[from].reserve(headings_[from].length);
      (*received)[from].append(in_, offset, in_sizes[from]);
    }
    return longest;
  }

  std::vector<MessageLengths> headings_;
  std::string out_;
  std::string in_;
  Cancelled cancelled_;
  std::unique_ptr<Collective> collective_;
};

MpiWorld::MpiWorld(const MpiModule& module) : module_(module) {}
MpiWorld::~MpiWorld() = default;

Result<std::unique_ptr<MpiWorld>> MpiWorld::Start(const std::string& path) {
  auto entry = LoadModule(path, "PsctlMpiModule");
  PSCTL_TRY(entry.status().At("this psctl cannot use MPI"));
  std::unique_ptr<MpiWorld> world(
      new MpiWorld(*reinterpret_cast<decltype(&PsctlMpiModule)>(*entry)()));
  PSCTL_TRY(world->Call(world->module_.start, &world->rank_, &world->size_));
  return world;
}

void MpiWorld::Encrypt(std::string secret) {
  const MutexLock lock(mutex_);
  secret_ = std::move(secret);
  notes_sent_.resize(size());
  notes_received_.resize(size());
}

Result<std::unique_ptr<Collective>> MpiWorld::NewCollective(Collective::Check check) {
  auto communicator = std::make_unique<Communicator>(*this, std::move(check));
  PSCTL_TRY(communicator->Open());
  if (!encrypts()) return NewSummingCollective(std::move(communicator));
  return NewSummingCollective(
      NewEncryptedCollective(std::move(communicator), secret_, lines_.size()));
}

Result<std::unique_ptr<Group>> MpiWorld::NewGroup(const Collective::Check& check) {
  auto group = std::make_unique<MessageGroup>();
  PSCTL_TRY(group->Open(*this, check));
  return std::unique_ptr<Group>(std::move(group));
}

Status MpiWorld::Send(size_t to, std::string_view text) {
  const MutexLock lock(mutex_);
  text = text.substr(0, kMaxNoteBytes);
  std::string bytes(text);
  if (encrypts()) {
    PSCTL_ASSIGN(RankCipher cipher, RankCipher::Create(secret_, {kNoteStream, notes_sent_[to]++}));
    bytes.resize(text.size() + RankCipher::kTagBytes);
    PSCTL_TRY(cipher.Encrypt({rank(), to}, text, bytes.data()));
  }
  Sending& note = sending_.emplace_back(Sending{std::move(bytes)});
  return CallLocked(module_.send, note.text.data(), static_cast<int>(note.text.size()),
                    static_cast<int>(to), &note.request);
}

Result<std::optional<MpiWorld::Note>> MpiWorld::Receive() {
  const MutexLock lock(mutex_);
  sending_.remove_if([this](Sending& note) {
    mutex_.AssumeHeld();
    int done = 0;
    return CallLocked(module_.test, &note.request, &done).ok() && done != 0;
  });
  int count = kMaxNoteBytes + RankCipher::kTagBytes;
  std::string bytes(count, '\0');
  int from = 0;
  PSCTL_TRY(CallLocked(module_.receive, bytes.data(), &count, &from));
  if (from < 0) return std::optional<Note>();
  bytes.resize(count);
  Note note = {static_cast<size_t>(from), bytes};
  if (encrypts()) {
    PSCTL_ASSIGN(RankCipher cipher,
                 RankCipher::Create(secret_, {kNoteStream, notes_received_[from]++}));
    PSCTL_TRY(cipher.Decrypt({note.from, rank()}, bytes, note.text.data()));
    note.text.resize(bytes.size() - RankCipher::kTagBytes);
  }
  return std::optional(std::move(note));
}

Status MpiWorld::Finish() { return Call(module_.finish); }

}  // namespace psctl
