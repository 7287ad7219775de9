#include "engine/client/client.h"

#include <algorithm>

#include "engine/base/bytes.h"
#include "engine/base/cpu.h"
#include "engine/base/packing.h"
#include "engine/base/text.h"
#include "engine/ps/row_traffic.h"
#include "engine/store/poll_write.h"
#include "engine/table/sharding.h"

namespace psctl {
namespace {

using proto::Request;

constexpr size_t kMaxKeys = size_t{1} << 28;
// With kMaxNameBytes, keeps the list of parameters within a frame header.
constexpr size_t kMaxParameters = 2048;
constexpr size_t kMaxNameBytes = 200;
constexpr size_t kMaxValues = size_t{1} << 31;

size_t Padded(size_t count) { return RoundUp(count, kBlockWeights); }

template <typename Map>
Status Unknown(const char* kind, const std::string& name, const Map& known) {
  std::vector<std::string> names;
  names.reserve(known.size());
  for (const auto& entry : known) names.push_back(entry.first);
  return InvalidArgument("no {} is named {}; {}", kind, Quote(name),
                         names.empty() ? "there are none" : Suggest(name, names));
}

// Checks that the servers agree, which only a client can do, since it talks to all of them. Pass
// `same_checkpoint` only when no checkpoint is being written.
Status CheckAlike(const proto::Reply& first, const proto::Reply& other, size_t server,
                  bool same_checkpoint) {
  const std::vector<std::string_view> a = Split(first.settings(), '\n');
  const std::vector<std::string_view> b = Split(other.settings(), '\n');
  if (a != b) {
    const auto [x, y] = std::mismatch(a.begin(), a.end() - 1, b.begin(), b.end() - 1);
    return Failed("server 0 has {} where server {} has {}; give all the same job", Printable(*x),
                  server, Printable(*y));
  }
  if (!same_checkpoint || first.fingerprint() == other.fingerprint()) return {};
  return Failed(
      "server 0 sees other checkpoints in {} than server {} in {}; give all the same --output",
      Printable(first.run()), server, Printable(other.run()));
}

Status CheckNotDiverged(std::span<const float> values, const std::string& name) {
  if (AllFinite(values)) return {};
  return Diverged(
      "{} has diverged: a value is not finite; restart a server to go back to the last checkpoint",
      Quote(name));
}

}  // namespace

Client::Client(std::unique_ptr<Transport> transport, std::vector<Address> servers,
               Deadline deadline)
    : transport_(std::move(transport)) {
  options_.servers = servers.size();
  options_.locate = [servers = std::move(servers)](size_t server) -> Result<Address> {
    return servers[server];
  };
  options_.deadline = deadline;
  options_.is_client = true;
}

Status Client::Settle(const Status& status) {
  if (status.ok()) return status;
  state_ = State::kOutside;
  channel_.reset();
  membership_->Leave(status);
  // kInvalidArgument would tell the caller that nothing has changed.
  return status.code() == Status::Code::kInvalidArgument ? Failed("{}", status.message()) : status;
}

Status Client::Expect(State state) const {
  if (state_ == state) return {};
  if (state_ == State::kOutside) {
    return InvalidArgument("call begin_init first, and again after a failure");
  }
  return InvalidArgument("{}", state == State::kElected
                                   ? "this client was not elected to initialise"
                                   : "call finish_init first");
}

Result<bool> Client::BeginInit() {
  if (membership_ == nullptr || membership_->ended()) {
    state_ = State::kOutside;
    channel_.reset();
    PSCTL_ASSIGN(membership_, MembershipClient::Start(*transport_, options_));
  }
  for (;;) {
    channel_.reset();
    auto elected = Enter();
    if (Settle(elected.status()).code() != Status::Code::kUnavailable) return elected;
  }
}

Result<MembershipClient::Admission> Client::Join() {
  PSCTL_ASSIGN(auto joined, membership_->Join([this] { return stop_waiting_.exchange(false); }));
  if (!joined) return Failed("the job has ended");
  return std::move(*joined);
}

Result<bool> Client::Enter() {
  PSCTL_ASSIGN(const auto admission, Join());
  generation_ = admission.cluster.generation;
  PSCTL_ASSIGN(channel_, Channel::Open(admission.cluster));
  Request request;
  request.set_op(Request::DESCRIBE);
  PSCTL_ASSIGN(const std::vector<proto::Reply> replies, channel_->AskAll(request));
  for (size_t server = 0; server < replies.size(); ++server) {
    PSCTL_TRY(CheckAlike(replies[0], replies[server], server, admission.prepares));
    if (admission.prepares || replies[server].generation() == generation_) {
      continue;
    }
    // The other servers' weights are useless without this server's, so all reload the checkpoint.
    Status lost = Unavailable("server {} has been restarted", server);
    membership_->Leave(lost, true);
    return lost;
  }
  const proto::Reply& first = replies[0];
  tables_.clear();
  for (const proto::TableDescription& described : first.tables()) {
    RowLayout layout;
    layout.dim = described.dim();
    layout.count_columns = described.count_columns();
    for (int i = 0; i < described.inputs_size(); ++i) {
      layout.inputs.push_back({described.inputs(i), described.merges(i)});
    }
    tables_.emplace(described.name(), Table{tables_.size(), layout});
  }
  if (!admission.prepares) {
    Adopt(first.setup());
    return false;
  }
  if (first.checkpoint().empty()) {
    initial_.clear();
    state_ = State::kElected;
    return true;
  }
  PSCTL_TRY(Prepare(first.saved_setup()));
  request.set_op(Request::LOAD);
  request.set_checkpoint(first.checkpoint());
  request.set_fingerprint(first.fingerprint());
  PSCTL_TRY(channel_->AskAll(request).status());
  PSCTL_TRY(ReportReady());
  return false;
}

// If this client closed before server 0 had received READY, another client would be elected and
// would reset the servers. Server 0 handles calls in order, so joining again waits for READY to
// arrive.
Status Client::ReportReady() {
  membership_->Ready();
  PSCTL_ASSIGN(const auto admission, Join());
  if (admission.cluster.generation == generation_) return {};
  return Unavailable("the servers were lost while this client prepared them");
}

Status Client::Prepare(const proto::Setup& setup) {
  Adopt(setup);
  Request request;
  request.set_op(Request::RESET);
  *request.mutable_setup() = setup;
  return channel_->AskAll(request).status();
}

void Client::Adopt(const proto::Setup& setup) {
  ranges_.clear();
  total_ = 0;
  for (const proto::StoredTensor& parameter : setup.parameters()) {
    ranges_[parameter.name()] = {parameter.offset(), parameter.columns()};
    total_ += Padded(parameter.columns());
  }
  state_ = State::kTraining;
}

Status Client::InitParameter(const std::string& name, std::span<const float> values) {
  PSCTL_TRY(Expect(State::kElected));
  if (name.empty() || name.size() > kMaxNameBytes || !IsUtf8(name)) {
    return InvalidArgument("{}: a parameter's name is 1 to {} bytes of UTF-8", Quote(name),
                           kMaxNameBytes);
  }
  size_t count = 1;
  size_t total = Padded(std::min(values.size(), kMaxValues + 1));
  for (const auto& [other, its_values] : initial_) {
    if (other == name) continue;
    ++count;
    total += Padded(its_values.size());
  }
  if (values.empty() || count > kMaxParameters || total > kMaxValues) {
    return InvalidArgument(
        "{}: there may be {} parameters, with {} values in all and at least one each", Quote(name),
        kMaxParameters, kMaxValues);
  }
  if (!AllFinite(values)) return InvalidArgument("{}: a value is not finite", Quote(name));
  initial_[name].assign(values.begin(), values.end());
  return {};
}

Status Client::FinishInit() {
  PSCTL_TRY(Expect(State::kElected));
  proto::Setup setup;
  floats_.clear();
  for (const auto& [name, values] : std::exchange(initial_, {})) {
    proto::StoredTensor* added = setup.add_parameters();
    added->set_name(name);
    added->set_offset(floats_.size());
    added->set_rows(1);
    added->set_columns(values.size());
    AppendAll(values, &floats_);
    floats_.resize(Padded(floats_.size()));
  }
  PSCTL_TRY(Settle(Prepare(setup)));
  Request request;
  request.set_op(Request::SET_WEIGHTS);
  channel_->SendWeights(request, total_, 0, floats_);
  PSCTL_TRY(Settle(channel_->Drain()));
  return Settle(ReportReady());
}

Result<std::vector<Client::Range>> Client::FindRanges(
    std::span<const psctl_parameter> parameters) const {
  PSCTL_TRY(Expect(State::kTraining));
  std::vector<Range> ranges;
  for (const psctl_parameter& parameter : parameters) {
    if (parameter.name == nullptr || parameter.values == nullptr) {
      return InvalidArgument("a parameter's name or values are NULL");
    }
    const auto found = ranges_.find(parameter.name);
    if (found == ranges_.end()) return Unknown("parameter", parameter.name, ranges_);
    if (found->second.count != parameter.count) {
      return InvalidArgument("{} has {} values, not {}", Quote(parameter.name), found->second.count,
                             parameter.count);
    }
    ranges.push_back(found->second);
  }
  return ranges;
}

Status Client::SendGradients(std::span<const psctl_parameter> gradients) {
  PSCTL_ASSIGN(const std::vector<Range> ranges, FindRanges(gradients));
  for (const psctl_parameter& gradient : gradients) {
    if (AllFinite(std::span<const float>(gradient.values, gradient.count))) continue;
    return InvalidArgument("the gradient of {} is not finite", Quote(gradient.name));
  }
  Request request;
  request.set_op(Request::PUSH_WEIGHTS);
  request.set_examples(1);
  for (size_t i = 0; i < ranges.size(); ++i) {
    floats_.assign(gradients[i].values, gradients[i].values + gradients[i].count);
    floats_.resize(Padded(floats_.size()));
    channel_->SendWeights(request, total_, ranges[i].first, floats_);
  }
  return Settle(channel_->Drain());
}

Status Client::GetParameters(std::span<const psctl_parameter> parameters) {
  PSCTL_ASSIGN(const std::vector<Range> ranges, FindRanges(parameters));
  floats_.resize(total_);
  for (const Range& range : ranges) {
    channel_->PullWeights({}, total_, range.first,
                          std::span(floats_).subspan(range.first, Padded(range.count)));
  }
  PSCTL_TRY(Settle(channel_->Drain()));
  for (size_t i = 0; i < ranges.size(); ++i) {
    const auto values = std::span(floats_).subspan(ranges[i].first, ranges[i].count);
    PSCTL_TRY(CheckNotDiverged(values, parameters[i].name));
    std::copy(values.begin(), values.end(), parameters[i].values);
  }
  return {};
}

Result<const Client::Table*> Client::FindTable(const std::string& name) const {
  if (state_ != State::kElected) PSCTL_TRY(Expect(State::kTraining));
  const auto found = tables_.find(name);
  if (found == tables_.end()) return Unknown("table", name, tables_);
  return &found->second;
}

Status Client::Pull(const std::string& name, std::span<const uint64_t> keys, float* rows) {
  PSCTL_TRY(Expect(State::kTraining));
  PSCTL_ASSIGN(const Table* table, FindTable(name));
  if (keys.size() > kMaxKeys) return InvalidArgument("a call may have at most {} keys", kMaxKeys);
  const size_t width = table->layout.pull_width();
  numbering_.Reset(keys.size());
  for (const uint64_t key : keys) numbering_.Add(key);
  floats_.resize(numbering_.size() * width);
  RouteKeys(channel_->servers(), numbering_.keys(), &routing_);
  PullRows(*channel_, table->index, numbering_.keys(), routing_, floats_);
  PSCTL_TRY(Settle(channel_->Drain()));
  PSCTL_TRY(CheckNotDiverged(floats_, name));
  for (const uint64_t key : keys) {
    rows = std::copy_n(&floats_[numbering_.Find(key) * width], width, rows);
  }
  return {};
}

Status Client::Push(const std::string& name, std::span<const uint64_t> keys, const float* gradients,
                    const double* inputs) {
  PSCTL_TRY(Expect(State::kTraining));
  PSCTL_ASSIGN(const Table* table, FindTable(name));
  if (keys.size() > kMaxKeys) return InvalidArgument("a call may have at most {} keys", kMaxKeys);
  const RowLayout& layout = table->layout;
  std::vector<double> shows;
  for (size_t i = 0; inputs == nullptr && i < keys.size(); ++i) {
    for (const RowInput& input : layout.inputs) shows.push_back(input.name == "show" ? 1 : 0);
  }
  const std::vector<uint32_t> features(keys.size());
  const PushView push = {
      keys,
      features,
      {inputs != nullptr ? inputs : shows.data(), keys.size() * layout.inputs.size()},
      {gradients, keys.size() * layout.weight_width()}};
  if (!AllFinite(push.gradients) || !AllFinite(push.inputs)) {
    return InvalidArgument("a gradient or input for table {} is not finite", Quote(name));
  }
  merged_.Merge(layout, {&push, 1});
  Request request;
  request.set_add_counts(true);
  RouteKeys(channel_->servers(), merged_.view().keys, &routing_);
  PushRows(*channel_, request, table->index, merged_.view(), routing_);
  return Settle(channel_->Drain());
}

Status Client::Save() {
  PSCTL_TRY(Expect(State::kTraining));
  proto::Reply begun;
  Request request;
  request.set_op(Request::BEGIN_SAVE);
  channel_->Send(0, request, 0, {.header = &begun});
  PSCTL_TRY(Settle(channel_->Drain()));
  request.set_op(Request::SAVE);
  request.set_checkpoint(begun.checkpoint());
  PSCTL_TRY(Settle(channel_->AskAll(request).status()));
  auto replies = PollUntilWritten(begun.checkpoint(),
                                  [this](Request& poll) { return channel_->AskAll(poll); });
  PSCTL_TRY(Settle(replies.status()));
  std::string parts;
  for (const proto::Reply& reply : *replies) Pack(&parts, reply.SerializeAsString());
  if (parts.size() > kMaxBodyBytes) return Failed("there are too many tables and servers to list");
  request.set_op(Request::END_SAVE);
  request.set_step(begun.checkpoint_number());
  parts.copy(channel_->Send(0, request, parts.size(), {}), parts.size());
  return Settle(channel_->Drain());
}

}  // namespace psctl
