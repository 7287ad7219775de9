// JSON Lines: an object on each line.
#include <algorithm>
#include <set>

#include "engine/base/text.h"
#include "engine/formats/column_finder.h"
#include "engine/formats/json_row.h"
#include "engine/formats/text_row_reader.h"

namespace psctl {
namespace {

// Writers omit null members, so absent columns are reported only after this many rows, or at the
// end of the file.
constexpr uint64_t kObjectsToSample = 5000;
// A file without any feature is rejected only if it has this many rows; fewer could lack features
// by chance.
constexpr uint64_t kObjectsToRefuse = 10;

class JsonLineParser {
 public:
  // The object is valid until the next call.
  Result<simdjson::dom::object> Parse(std::string_view line) {
    if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);  // From files joined with cat.
    JsonValue document;
    const simdjson::error_code code = ParseJson(&line, &storage_, parser_, &document);
    if (code == simdjson::SUCCESS && document.is_object()) {
      return document.get_object().value_unsafe();
    }
    if (code == simdjson::UTF8_ERROR) {
      return BadRow("the line is not UTF-8, as JSON must be");
    }
    if (Trim(line).starts_with('[') || Trim(line) == "{") {
      return BadData(
          "this is one JSON document; save it as JSON Lines, with an object on each line");
    }
    if (code == simdjson::SUCCESS) return BadRow("expected a JSON object");
    return BadRow("the line cannot be read as JSON: {}", DescribeJsonError(code));
  }

 private:
  simdjson::dom::parser parser_;
  std::string storage_;
};

class JsonLinesReader final : public TextRowReader {
 public:
  JsonLinesReader(LineReader lines, const RowBuilder& builder, Logger* logger)
      : TextRowReader(std::move(lines)),
        wanted_(builder, this->lines().name()),
        logger_(logger),
        fields_(builder),
        row_(fields_),
        seen_(builder.columns().size()) {}

 private:
  bool CanFork() const override { return columns_checked_; }
  bool IsWholeRow(std::string_view line) const override { return !Trim(line).empty(); }

  std::unique_ptr<TextRowReader> Fork(LineReader excerpt) const override {
    auto fork = std::make_unique<JsonLinesReader>(std::move(excerpt), fields_.builder(), nullptr);
    fork->columns_checked_ = true;
    return fork;
  }

  Result<bool> Read(Rows* rows) override {
    for (;;) {
      PSCTL_ASSIGN(const bool more, NextLine());
      if (!columns_checked_ && objects_ > 0 && (!more || objects_ == kObjectsToSample)) {
        PSCTL_TRY(CheckColumns().At(Place()));
      }
      if (!more) return false;
      if (Trim(lines().line()).empty()) continue;
      if (rows == nullptr) return true;
      if (const Status status = AddRow(rows); !status.ok()) return status.At(Place());
      return true;
    }
  }

  Status AddRow(Rows* rows) {
    PSCTL_ASSIGN(const simdjson::dom::object object, parser_.Parse(lines().line()));
    PSCTL_TRY(row_.Set(object).status());
    ++objects_;
    for (size_t i = 0; i < seen_.size(); ++i) {
      if (fields_.IsGiven(i)) {
        seen_[i] = true;
      } else if (!wanted_.defaults[i].empty()) {
        PSCTL_TRY(fields_.SetCell(i, wanted_.defaults[i]));
      }
    }
    return fields_.AddRow(rows);
  }

  Status CheckColumns() {
    columns_checked_ = true;
    const RowBuilder& builder = fields_.builder();
    bool any_feature = builder.job().slots.empty() && builder.job().dense.empty();
    std::vector<std::string> absent;
    for (size_t i = 0; i < seen_.size(); ++i) {
      if (seen_[i] || wanted_.optional.contains(wanted_.names[i])) {
        any_feature = any_feature || builder.IsFeature(i);
      } else {
        absent.push_back(Quote(wanted_.names[i]));
      }
    }
    if (absent.empty()) return {};
    constexpr size_t kMostNamed = 8;
    absent.resize(std::min(absent.size(), kMostNamed));
    Status fault = BadData("none of the {} rows up to here has {}", objects_, Join(absent, " or "));
    if (!any_feature && objects_ >= kObjectsToRefuse) return fault;
    if (logger_ != nullptr) logger_->Warning(fault.At(Place()).message());
    return {};
  }

  const WantedColumns wanted_;
  Logger* const logger_;
  JsonLineParser parser_;
  RowFields fields_;
  JsonRow row_;
  uint64_t objects_ = 0;
  std::vector<bool> seen_;  // For each column.
  bool columns_checked_ = false;
};

// Collects the dotted paths of the values in JSON objects. Finish drops the paths that lead to
// objects or nested lists, which a column cannot hold.
class JsonColumnList {
 public:
  void Add(simdjson::dom::object object, const std::string& prefix) {
    for (const simdjson::dom::key_value_pair member : object) {
      Add(member.value, prefix + std::string(member.key), false);
    }
  }

  std::vector<std::string> Finish() {
    std::erase_if(paths_, [this](const std::string& path) { return compound_.contains(path); });
    return std::move(paths_);
  }

 private:
  void Add(JsonValue value, const std::string& path, bool in_list) {
    if (value.is_object()) {
      compound_.insert(path);
      Add(value.get_object().value_unsafe(), path + ".");
    } else if (!value.is_array()) {
      if (known_.insert(path).second) paths_.push_back(path);
    } else if (in_list) {
      compound_.insert(path);
    } else {
      const simdjson::dom::array items = value.get_array().value_unsafe();
      for (const JsonValue item : items) Add(item, path, true);
    }
  }

  std::vector<std::string> paths_;
  std::set<std::string> known_;
  std::set<std::string> compound_;
};

}  // namespace

bool BeginsJson(const DataSpec& data, std::string_view start) {
  if (data.format != DataSpec::Format::kAuto) return data.format == DataSpec::Format::kJsonLines;
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  const std::string_view line = Trim(start.substr(0, start.find_first_of("\r\n")));
  if (line == "[" || line == "{" || line == "{}" || line.starts_with("[{\"")) return true;
  // Without a header, a line may begin with a cell of JSON.
  return line.starts_with('{') && Trim(line.substr(1)).starts_with('"') &&
         (data.columns.empty() || line.ends_with('}'));
}

std::unique_ptr<RowReader> NewJsonLinesReader(LineReader lines, const RowBuilder& builder,
                                              Logger* logger) {
  return std::make_unique<JsonLinesReader>(std::move(lines), builder, logger);
}

Result<std::vector<std::string>> ListJsonColumns(LineReader& lines) {
  JsonLineParser parser;
  JsonColumnList list;
  while (lines.number() < kObjectsToSample) {
    PSCTL_ASSIGN(const bool more, lines.Next());
    if (!more) break;
    if (Trim(lines.line()).empty()) continue;
    auto object = parser.Parse(lines.line());
    PSCTL_TRY(object.status().At(lines.Place(lines.number())));
    list.Add(*object, "");
  }
  return list.Finish();
}

}  // namespace psctl
