// Rows in the formats of token_formats.h.
#include <algorithm>

#include "engine/base/text.h"
#include "engine/formats/text_row_reader.h"
#include "engine/formats/token_formats.h"

namespace psctl {
namespace {

using Format = DataSpec::Format;

// These formats have no header, so absent columns are reported only after this many rows, or at the
// end of the file.
constexpr uint64_t kRowsToSample = 5000;

// Fewer rows than this may all lack features by chance.
constexpr uint64_t kRowsToRefuse = 10;

class TokenReader final : public TextRowReader {
 public:
  TokenReader(LineReader lines, const RowBuilder& builder, Logger* logger)
      : TextRowReader(std::move(lines)),
        builder_(builder),
        data_(builder.job().data),
        logger_(logger),
        sink_(builder.columns()),
        seen_(builder.columns().size()) {}

 private:
  bool CanFork() const override { return columns_checked_ && (proven_ || !MayBeSwapped()); }

  bool IsWholeRow(std::string_view line) const override {
    return !Trim(line).empty() && !Trim(line).starts_with('#');
  }

  std::unique_ptr<TextRowReader> Fork(LineReader excerpt) const override {
    auto fork = std::make_unique<TokenReader>(std::move(excerpt), builder_, nullptr);
    fork->data_ = data_;
    fork->rows_ = rows_;
    fork->columns_checked_ = fork->proven_ = true;
    return fork;
  }

  Result<bool> Read(Rows* rows) override {
    for (;;) {
      PSCTL_ASSIGN(const bool more, NextLine());
      if (!columns_checked_ && rows_ > 0 && (!more || rows_ == kRowsToSample)) {
        PSCTL_TRY(CheckColumns());
      }
      if (!more) return false;
      PSCTL_ASSIGN(const bool is_row, Parse());
      if (!is_row) continue;
      if (rows == nullptr) return true;
      PSCTL_TRY(AtLine(CheckTokensAreUtf8()));
      if (!proven_ && SeemsSwapped()) {
        return AtLine(BadData("the tokens seem to be the other way round; set data.format = \"{}\"",
                              data_.format == Format::kSlotId ? "id:slot" : "slot:id"));
      }
      PSCTL_TRY(AtLine(builder_.Add(sink_.tokens(), rows)));
      ++rows_;
      proven_ = proven_ || sink_.CountFound() > 1;
      for (size_t i = 0; !columns_checked_ && i < seen_.size(); ++i) {
        seen_[i] = seen_[i] || !sink_.tokens()[i].empty();
      }
      return true;
    }
  }

  Result<bool> Parse() {
    const auto parse = [this] {
      sink_.Clear();
      return ParseTokens(data_, lines().line(), &sink_);
    };
    auto parsed = parse();
    if (parsed.ok()) return parsed;
    // A multislot file that is to be scored may lack the labels' slots.
    if (rows_ == 0 && data_.format == Format::kMultiSlot && !builder_.reads_targets()) {
      for (const Target& target : builder_.job().targets) std::erase(data_.columns, target.column);
      if (parse().ok()) return true;
    }
    return AtLine(parsed.status());
  }

  Status CheckTokensAreUtf8() {
    if (!data_.canonical || IsAscii(lines().line())) return {};
    for (size_t i = 0; i < sink_.tokens().size(); ++i) {
      for (const Token& token : sink_.tokens()[i]) {
        PSCTL_TRY(CheckUtf8(builder_.columns()[i], token.text));
      }
    }
    return {};
  }

  // Rare features may be absent from a file, so it is an error only if all features are absent.
  Status CheckColumns() {
    columns_checked_ = true;
    bool any_feature = builder_.job().slots.empty() && builder_.job().dense.empty();
    std::string feature;
    std::vector<std::string> absent;
    for (size_t i = 0; i < seen_.size(); ++i) {
      const std::string& column = builder_.columns()[i];
      if (builder_.IsFeature(i)) {
        any_feature = any_feature || seen_[i];
        feature = Quote(column);
      } else if (!seen_[i] && !(data_.format == Format::kVw && column == "weight")) {
        absent.push_back(Quote(column));
      }
    }
    if (!any_feature && rows_ >= kRowsToRefuse) {
      return AtLine(
          BadData("none of the job's features, such as {}, is in the {} rows up to here; check "
                  "data.format, and the columns' names",
                  feature, rows_));
    }
    if (logger_ != nullptr && sink_.dropped_initial()) {
      logger_->Warning(
          AtLine(BadData("rows have an initial prediction, which is not added to the score; to "
                         "use it, make \"initial\" a dense feature"))
              .message());
    }
    if (!any_feature) absent.emplace_back("any feature");
    if (logger_ != nullptr && !absent.empty()) {
      logger_->Warning(
          AtLine(BadData("none of the {} rows up to here has {}", rows_, Join(absent, " or ")))
              .message());
    }
    return {};
  }

  Status AtLine(const Status& status) {
    return status.ok() ? Status() : status.At(lines().Place(lines().number()));
  }

  bool MayBeSwapped() const {
    return data_.format == Format::kSlotId || data_.format == Format::kIdSlot;
  }

  // Whether the line parses much better with slot and id swapped. In the wrong order, "1:1" is
  // still a label, but few other columns are found. Small ids can look like slots, so the swapped
  // order must find at least twice as many columns.
  bool SeemsSwapped() {
    if (!MayBeSwapped()) return false;
    DataSpec other;
    other.format = data_.format == Format::kSlotId ? Format::kIdSlot : Format::kSlotId;
    TokenSink swapped(builder_.columns());
    Rows scratch(builder_.job());
    return ParseTokens(other, lines().line(), &swapped).ok() &&
           swapped.CountFound() >= std::max<size_t>(2 * sink_.CountFound(), 2) &&
           builder_.Add(swapped.tokens(), &scratch).ok();
  }

  const RowBuilder& builder_;
  DataSpec data_;  // A copy, because Parse may remove the label columns of a multislot file.
  Logger* const logger_;
  TokenSink sink_;
  uint64_t rows_ = 0;
  std::vector<bool> seen_;  // For each column: whether it has appeared, until CheckColumns runs.
  bool columns_checked_ = false;
  bool proven_ = false;  // Whether a row has confirmed the order of slot and id.
};

}  // namespace

std::unique_ptr<RowReader> NewTokenReader(LineReader lines, const RowBuilder& builder,
                                          Logger* logger) {
  return std::make_unique<TokenReader>(std::move(lines), builder, logger);
}

}  // namespace psctl
