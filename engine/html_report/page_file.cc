#include "engine/html_report/page_file.h"

#include <sodium.h>

#include <array>
#include <map>

#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

// Near the start of page.html.
constexpr std::string_view kPageMarker = R"(<meta name="generator" content="psctl report">)";

// How a Content-Security-Policy names the one script or style that has this text.
std::string PolicyHash(std::string_view text) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> hash = {};
  crypto_hash_sha256(hash.data(), reinterpret_cast<const unsigned char*>(text.data()), text.size());
  constexpr int kVariant = sodium_base64_VARIANT_ORIGINAL;
  std::array<char, sodium_base64_ENCODED_LEN(crypto_hash_sha256_BYTES, kVariant)> digits = {};
  return fmt::format("'sha256-{}'", sodium_bin2base64(digits.data(), digits.size(), hash.data(),
                                                      hash.size(), kVariant));
}

// Only "<" can end a script element or begin a comment in it, and JSON has that only in strings.
std::string AsScriptData(const PageData& data) {
  std::string text;
  for (const char c : data.dump(-1, ' ', false, PageData::error_handler_t::replace)) {
    text += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  }
  return text;
}

// Replaces each {{name}} in `form`. What it inserts is not searched again.
Result<std::string> FillIn(std::string_view form, const std::map<std::string, std::string>& parts) {
  std::string page;
  for (size_t open = 0; (open = form.find("{{")) != kNowhere;) {
    const size_t close = form.find("}}", open);
    const auto part = parts.find(std::string(form.substr(open + 2, close - open - 2)));
    if (close == kNowhere || part == parts.end()) return Failed("it is not this psctl's page");
    page.append(form.substr(0, open)).append(part->second);
    form.remove_prefix(close + 2);
  }
  return page.append(form);
}

}  // namespace

Status CheckMayHoldPage(FileSystem& files, const std::string& path) {
  PSCTL_ASSIGN(const FileInfo info, files.Stat(path));
  if (!info.exists()) return {};
  if (info.kind == FileInfo::Kind::kFile) {
    std::string start(256, '\0');
    PSCTL_ASSIGN(const auto file, files.OpenInput(path));
    PSCTL_ASSIGN(const size_t read, file->Read(start.data(), start.size()));
    if (read == 0 || start.find(kPageMarker) != kNowhere) return {};
  }
  return InvalidArgument("--to: {} exists and is not a report; remove it, or give another name",
                         path);
}

Status WritePage(FileSystem& files, const std::string& page_files, const PageData& data,
                 const std::string& path) {
  constexpr size_t kMaxPartBytes = 16 << 20;
  std::map<std::string, std::string> parts;
  for (const char* name : {"page.html", "page.css", "chart.min.js", "chart-copyright"}) {
    PSCTL_ASSIGN(parts[name], ReadFile(files, JoinPath(page_files, name), kMaxPartBytes));
  }
  for (const char* name : {"elements.js", "charts.js", "sections.js", "page.js"}) {
    PSCTL_ASSIGN(const auto script, ReadFile(files, JoinPath(page_files, name), kMaxPartBytes));
    parts["scripts"] += script;
  }
  parts["policy"] = fmt::format(
      "default-src 'none'; script-src {} {}; style-src {}; base-uri 'none'; form-action 'none'; "
      "require-trusted-types-for 'script'",
      PolicyHash(parts["chart.min.js"]), PolicyHash(parts["scripts"]),
      PolicyHash(parts["page.css"]));
  parts["data"] = AsScriptData(data);
  parts["licence"] = AsScriptData(parts["chart-copyright"]);
  auto page = FillIn(parts["page.html"], parts);
  PSCTL_TRY(page.status().At(JoinPath(page_files, "page.html")));

  PSCTL_TRY(MakeDirectories(files, DirName(path)));
  // The usual unfinished name could be that of a user's file.
  const std::string unfinished = UniqueUnfinishedPath(path);
  const auto write = [&]() -> Status {
    PSCTL_ASSIGN(const auto file, files.OpenOutput(unfinished, FileSystem::Mode::kReplace));
    PSCTL_TRY(file->Append(*page));
    PSCTL_TRY(file->Sync());
    PSCTL_TRY(CheckMayHoldPage(files, path));
    return RenameDurably(files, unfinished, path);
  };
  Status written = write();
  if (!written.ok()) static_cast<void>(files.Remove(unfinished));
  return written;
}

}  // namespace psctl
