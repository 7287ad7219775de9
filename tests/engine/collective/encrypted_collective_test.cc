#include "engine/collective/encrypted_collective.h"

#include <barrier>
#include <set>
#include <thread>

#include "engine/base/bytes.h"
#include "engine/base/random.h"
#include "engine/collective/rank_cipher.h"
#include "engine/collective/summing_collective.h"
#include "tests/support/expect.h"

namespace psctl::test {
namespace {

// What the threads of one test share in place of a network.
struct SharedParts {
  explicit SharedParts(size_t ranks)
      : barrier(static_cast<ptrdiff_t>(ranks)), parts(ranks, std::vector<std::string>(ranks)) {}

  std::barrier<> barrier;
  std::vector<std::vector<std::string>> parts;  // By sender, then by recipient.
  std::function<void()> alter = [] {};          // Called while the parts are under way.
};

class ThreadCarrier final : public Collective {
 public:
  ThreadCarrier(SharedParts& shared, size_t rank) : shared_(shared), rank_(rank) {}

  size_t rank() const override { return rank_; }
  size_t size() const override { return shared_.parts.size(); }

  Status Run(const Operation& operation) override {
    const bool gathers = operation.kind == Operation::Kind::kAllGather;
    EXPECT_TRUE(gathers || operation.kind == Operation::Kind::kAllToAll);
    const auto* out = static_cast<const char*>(operation.out);
    for (size_t to = 0; to < size(); ++to) {
      shared_.parts[rank_][to].assign(out, out + operation.out_sizes[gathers ? 0 : to]);
      if (!gathers) out += operation.out_sizes[to];
    }
    shared_.barrier.arrive_and_wait();
    if (rank_ == 0) shared_.alter();
    shared_.barrier.arrive_and_wait();
    auto* in = static_cast<char*>(operation.in);
    for (size_t from = 0; from < size(); ++from) {
      EXPECT_EQ(shared_.parts[from][rank_].size(), operation.in_sizes[from]);
      in = std::copy_n(shared_.parts[from][rank_].data(), operation.in_sizes[from], in);
    }
    shared_.barrier.arrive_and_wait();
    return {};
  }

 private:
  SharedParts& shared_;
  const size_t rank_;
};

void OnEachRank(SharedParts& shared, const std::function<void(Collective&)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(shared.parts.size());
  for (size_t rank = 0; rank < shared.parts.size(); ++rank) {
    threads.emplace_back([&, rank] {
      work(*NewSummingCollective(
          NewEncryptedCollective(std::make_unique<ThreadCarrier>(shared, rank), "secret", 1)));
    });
  }
}

// The part that one rank has for another. Its whole numbers add up exactly.
std::vector<float> PartFor(uint64_t seed, size_t from, size_t to, size_t count) {
  Random random(seed, from, to);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random.Below(1000));
  return values;
}

void CheckEveryOperation(uint64_t seed, Collective& ranks) {
  const size_t own = ranks.rank();
  const auto count_of = [seed](size_t a, size_t b) { return Random(seed, a, b).Below(3) * 5; };
  std::vector<float> out, in, gathered, parts, sum(count_of(own, own));
  std::vector<size_t> out_sizes, in_sizes, own_sizes;
  std::vector<double> total(seed % 9);
  for (size_t peer = 0; peer < ranks.size(); ++peer) {
    AppendAll(PartFor(seed, own, peer, count_of(own, peer)), &out);
    AppendAll(PartFor(seed, peer, own, count_of(peer, own)), &in);
    AppendAll(PartFor(seed, peer, peer, count_of(peer, peer)), &gathered);
    AppendAll(PartFor(seed, own, peer, count_of(peer, peer)), &parts);
    out_sizes.push_back(count_of(own, peer) * sizeof(float));
    in_sizes.push_back(count_of(peer, own) * sizeof(float));
    own_sizes.push_back(count_of(peer, peer) * sizeof(float));
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += PartFor(seed, peer, own, sum.size())[i];
    for (size_t i = 0; i < total.size(); ++i) total[i] += PartFor(seed, peer, 0, total.size())[i];
  }
  // In place, as a group's exchange of lengths is.
  out.resize(std::max(out.size(), in.size()));
  EXPECT_TRUE(IsOk(ranks.AllToAll(out.data(), out_sizes, out.data(), in_sizes)));
  out.resize(in.size());
  EXPECT_EQ(out, in);

  std::vector<float> got(gathered.size());
  EXPECT_TRUE(
      IsOk(ranks.AllGather(PartFor(seed, own, own, sum.size()).data(), got.data(), own_sizes)));
  EXPECT_EQ(got, gathered);

  got.resize(sum.size());
  EXPECT_TRUE(IsOk(ranks.ReduceScatter(parts.data(), own_sizes, got.data())));
  EXPECT_EQ(got, sum);

  std::vector<float> floats = PartFor(seed, own, 0, total.size());
  std::vector<double> doubles(floats.begin(), floats.end());
  EXPECT_TRUE(IsOk(ranks.AllReduce(std::span(floats))));
  EXPECT_TRUE(IsOk(ranks.AllReduce(std::span(doubles))));
  EXPECT_EQ(std::vector<double>(floats.begin(), floats.end()), total);
  EXPECT_EQ(doubles, total);
}

TEST(EncryptedCollective, EveryOperationGivesItsResultOnAnyNumberOfRanks) {
  for (size_t size = 1; size <= 7; ++size) {
    SharedParts shared(size);
    OnEachRank(shared, [](Collective& ranks) {
      for (uint64_t seed = 0; seed < 12; ++seed) CheckEveryOperation(seed, ranks);
    });
  }
}

// Three ranks send each other the same count twice. Returns how the second time ends on rank 1.
Status ExchangeTwice(SharedParts& shared) {
  Status last;
  OnEachRank(shared, [&last](Collective& ranks) {
    const std::vector<size_t> counts(3, 7);
    std::vector<size_t> received;
    EXPECT_TRUE(IsOk(ranks.ExchangeCounts(counts, &received)));
    const Status status = ranks.ExchangeCounts(counts, &received);
    if (ranks.rank() == 1) last = status;
  });
  return last;
}

TEST(EncryptedCollective, EqualMessagesNeverLookAlike) {
  SharedParts shared(3);
  std::set<std::string> seen;
  shared.alter = [&] {
    for (const auto& sent : shared.parts) {
      for (const std::string& part : sent) seen.insert(part.substr(0, sizeof(size_t)));
    }
  };
  ASSERT_OK(ExchangeTwice(shared));
  seen.erase("");
  EXPECT_EQ(seen.size(), 2U * 3 * 2);
}

TEST(EncryptedCollective, AChangedReplayedOrMisdirectedMessageFails) {
  for (int fault = 0; fault < 4; ++fault) {
    SharedParts shared(3);
    std::string earlier;
    shared.alter = [&] {
      std::string& part = shared.parts[0][1];
      if (earlier.empty()) {
        earlier = part;
        return;
      }
      std::string flipped = part;
      flipped[0] ^= 1;
      part = std::vector{flipped, earlier, shared.parts[0][2], shared.parts[1][0]}[fault];
    };
    EXPECT_EQ(ExchangeTwice(shared).message(), "a message from rank 0 was changed on the way");
  }
}

TEST(RankCipher, OnlyTheSameSecretAndStreamDecrypt) {
  std::string encrypted(4 + RankCipher::kTagBytes, '\0');
  ASSERT_OK(Must(RankCipher::Create("secret", {1, 2})).Encrypt({0, 1}, "text", encrypted.data()));
  std::string plain(4, '\0');
  const auto decrypts = [&](const char* secret, uint64_t stream, std::string_view bytes) {
    return Must(RankCipher::Create(secret, {stream, 2})).Decrypt({0, 1}, bytes, plain.data()).ok();
  };
  EXPECT_FALSE(decrypts("guess", 1, encrypted));
  EXPECT_FALSE(decrypts("secret", 2, encrypted));
  EXPECT_FALSE(decrypts("secret", 1, "short"));
  EXPECT_TRUE(decrypts("secret", 1, encrypted));
  EXPECT_EQ(plain, "text");
}

}  // namespace
}  // namespace psctl::test
