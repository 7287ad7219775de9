// Rows in the formats of token_formats.h.
#include <algorithm>

#include "engine/data/row_reader.h"
#include "engine/data/token_formats.h"

namespace psctl {
namespace {

using Format = DataSpec::Format;

size_t CountFound(const TokenSink& sink) {
  const auto& columns = sink.tokens();
  return std::count_if(columns.begin(), columns.end(),
                       [](const auto& tokens) { return !tokens.empty(); });
}

class TokenReader final : public RowReader {
 public:
  TokenReader(LineReader lines, const RowBuilder& builder)
      : RowReader(std::move(lines)),
        builder_(builder),
        data_(builder.job().data),
        sink_(builder.columns()) {}

  Result<bool> Next(Rows* rows) override {
    for (;;) {
      PSCTL_ASSIGN(const bool more, NextLine());
      if (!more) return false;
      sink_.Clear();
      auto parsed = ParseTokens(data_.format, data_.columns, lines().line(), &sink_);
      if (parsed.ok() && !*parsed) continue;
      PSCTL_TRY(AtLine(parsed.status()));
      if (!proven_ && SeemsSwapped()) {
        return AtLine(BadData("the tokens seem to be the other way round; set data.format = \"{}\"",
                              data_.format == Format::kSlotId ? "id:slot" : "slot:id"));
      }
      PSCTL_TRY(AtLine(builder_.Add(sink_.tokens(), rows)));
      proven_ = proven_ || CountFound(sink_) > 1;
      return true;
    }
  }

 private:
  Status AtLine(const Status& status) {
    return status.ok() ? Status() : status.At(lines().Place(lines().number()));
  }

  // Read the wrong way round, "1:1" is still a label, but the row has little else. Small ids can
  // pass for slots, so only a clear difference counts.
  bool SeemsSwapped() {
    if (data_.format != Format::kSlotId && data_.format != Format::kIdSlot) return false;
    const Format other = data_.format == Format::kSlotId ? Format::kIdSlot : Format::kSlotId;
    TokenSink swapped(builder_.columns());
    Rows scratch(builder_.job());
    return ParseTokens(other, {}, lines().line(), &swapped).ok() &&
           CountFound(swapped) >= std::max<size_t>(2 * CountFound(sink_), 2) &&
           builder_.Add(swapped.tokens(), &scratch).ok();
  }

  const RowBuilder& builder_;
  const DataSpec& data_;
  TokenSink sink_;
  bool proven_ = false;  // That the tokens are the right way round.
};

}  // namespace

std::unique_ptr<RowReader> NewTokenReader(LineReader lines, const RowBuilder& builder) {
  return std::make_unique<TokenReader>(std::move(lines), builder);
}

}  // namespace psctl
