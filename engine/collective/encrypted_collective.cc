#include "engine/collective/encrypted_collective.h"

#include <algorithm>
#include <cstring>

#include "engine/base/bytes.h"
#include "engine/collective/rank_cipher.h"

namespace psctl {
namespace {

// Both ends know when a part is empty, so an empty part is not sent.
size_t EncryptedSize(size_t bytes) { return bytes == 0 ? 0 : bytes + RankCipher::kTagBytes; }

class EncryptedCollective final : public Collective {
 public:
  EncryptedCollective(std::unique_ptr<Collective> carrier, std::string secret, uint64_t stream)
      : carrier_(std::move(carrier)), secret_(std::move(secret)), exchange_{stream, 0} {}

  size_t rank() const override { return carrier_->rank(); }
  size_t size() const override { return carrier_->size(); }

  Status Run(const Operation& operation) override {
    const auto* out = static_cast<const char*>(operation.out);
    auto* in = static_cast<char*>(operation.in);
    if (operation.kind == Operation::Kind::kAllGather) {
      return SendToAll(out, in, operation.in_sizes);
    }
    PSCTL_CHECK(operation.kind == Operation::Kind::kAllToAll);
    return SendToEach(out, operation.out_sizes, in, operation.in_sizes);
  }

 private:
  Result<RankCipher> NextCipher() {
    ++exchange_.number;
    return RankCipher::Create(secret_, exchange_);
  }

  // The two arrays may overlap, here and in SendToAll.
  Status SendToEach(const char* out, Sizes out_sizes, char* in, Sizes in_sizes) {
    PSCTL_ASSIGN(RankCipher cipher, NextCipher());
    SetEncryptedSizes(out_sizes, &out_sizes_);
    SetEncryptedSizes(in_sizes, &in_sizes_);
    out_sizes_[rank()] = in_sizes_[rank()] = 0;
    char* encrypted = AtLeast(Total(out_sizes_), &out_);
    const char* plain = out;
    for (size_t to = 0; to < size(); encrypted += out_sizes_[to], plain += out_sizes[to], ++to) {
      if (out_sizes_[to] == 0) continue;
      PSCTL_TRY(cipher.Encrypt({rank(), to}, {plain, out_sizes[to]}, encrypted));
    }
    PSCTL_TRY(
        carrier_->AllToAll(out_.data(), out_sizes_, AtLeast(Total(in_sizes_), &in_), in_sizes_));
    return Unpack(cipher, rank(), out + Total(out_sizes.first(rank())), in, in_sizes);
  }

  Status SendToAll(const char* own, char* all, Sizes sizes) {
    PSCTL_ASSIGN(RankCipher cipher, NextCipher());
    SetEncryptedSizes(sizes, &in_sizes_);
    char* encrypted = AtLeast(in_sizes_[rank()], &out_);
    if (sizes[rank()] > 0) {
      PSCTL_TRY(cipher.Encrypt({rank(), RankCipher::kEveryRank}, {own, sizes[rank()]}, encrypted));
    }
    PSCTL_TRY(carrier_->AllGather(encrypted, AtLeast(Total(in_sizes_), &in_), in_sizes_));
    return Unpack(cipher, RankCipher::kEveryRank, own, all, sizes);
  }

  static void SetEncryptedSizes(Sizes plain, std::vector<size_t>* encrypted) {
    encrypted->resize(plain.size());
    std::transform(plain.begin(), plain.end(), encrypted->begin(), EncryptedSize);
  }

  // Fills `plain` with this rank's `own` part, and the other ranks' parts from in_.
  Status Unpack(RankCipher& cipher, size_t to, const char* own, char* plain, Sizes sizes) {
    if (sizes[rank()] > 0) std::memmove(plain + Total(sizes.first(rank())), own, sizes[rank()]);
    const char* encrypted = in_.data();
    for (size_t from = 0; from < size();
         encrypted += in_sizes_[from], plain += sizes[from], ++from) {
      if (from == rank() || sizes[from] == 0) continue;
      PSCTL_TRY(cipher.Decrypt({from, to}, {encrypted, in_sizes_[from]}, plain));
    }
    return {};
  }

  const std::unique_ptr<Collective> carrier_;
  const std::string secret_;
  RankCipher::Exchange exchange_;  // The latest.

  // The encrypted parts.
  std::vector<char> out_;
  std::vector<char> in_;
  std::vector<size_t> out_sizes_;
  std::vector<size_t> in_sizes_;
};

}  // namespace

std::unique_ptr<Collective> NewEncryptedCollective(std::unique_ptr<Collective> carrier,
                                                   std::string secret, uint64_t stream) {
  return std::make_unique<EncryptedCollective>(std::move(carrier), std::move(secret), stream);
}

}  // namespace psctl
