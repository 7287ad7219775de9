// The README and the manual say what the binary does.
#include <regex>
#include <set>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/ops/registry.h"
#include "engine/settings/section.h"
#include "tests/support/command_line.h"
#include "tests/support/page.h"

namespace psctl::test {
namespace {

using Manual = CommandLineTest;
using Names = std::set<std::string>;

// The first group of each match.
Names FindAll(const std::string& text, const char* pattern) {
  const std::regex regex(pattern);
  Names found;
  for (const std::string_view line : Lines(text)) {
    for (std::cregex_iterator each(line.begin(), line.end(), regex), end; each != end; ++each) {
      found.insert(each->str(1));
    }
  }
  return found;
}

// The second cell of each row of a table, by each name in its first cell.
std::map<std::string, std::string> RowsOf(const std::string& section) {
  std::map<std::string, std::string> rows;
  for (const std::string_view line : Lines(section)) {
    if (!line.starts_with("| `")) continue;
    const std::vector<std::string_view> cells = Split(line, '|');
    for (const std::string& name : FindAll(std::string(cells[1]), "`([^` ]+)[^`]*`")) {
      rows.emplace(name, Trim(cells[2]));
    }
  }
  return rows;
}

// Whether `text` gives a value, which is spelt as in TOML or JSON.
bool Gives(const std::string& text, const std::string& value) {
  char* end = nullptr;
  const double number = std::strtod(value.c_str(), &end);
  if (*end != '\0') return text.find(value) != std::string::npos;
  const Names numbers = FindAll(text, R"((?:^|[ ,])(\d[\d.]*(?:e-?\d+)?|inf))");
  return std::any_of(numbers.begin(), numbers.end(),
                     [number](const std::string& each) { return std::stod(each) == number; });
}

TEST_F(Manual, EveryExampleRunsAndPrintsWhatIsShown) {
  int commands = 0;
  for (const std::string& name : PageNames()) {
    if (kSanitized && name == "man/psctl-client.7.md") continue;
    const TempDir fresh;
    ASSERT_EQ(Shell(fresh.path(), "cp -r '" PSCTL_SOURCE_DIR "'/{configs,data} .").status, 0);
    commands += RunExamples(name, fresh.path(), PSCTL_BUILD_DIR);
  }
  EXPECT_GE(commands, 30);
}

TEST_F(Manual, LinksAndSetUpCommandsExist) {
  const std::string usage = Shell(PSCTL_SOURCE_DIR, "./setup.sh").err;
  for (const std::string& name : PageNames()) {
    const std::string page = ReadPage(name);
    for (const std::string& link : FindAll(page, R"(\]\(([^)]+)\))")) {
      EXPECT_TRUE(Stat(JoinPath(DirName(PSCTL_SOURCE_DIR "/" + name), link)).exists())
          << name << ": " << link;
    }
    for (const std::string& command : FindAll(page, R"(\./setup\.sh ([\w-]+))")) {
      EXPECT_THAT(usage, HasSubstr("\n  " + command + " ")) << name;
    }
    if (name != "README.md") {
      EXPECT_THAT(ReadPage("README.md"), HasSubstr("](" + name + ") |"));
    }
  }
}

TEST_F(Manual, HasEveryCommandAndFlagAndNoOther) {
  const std::string page = ReadPage("man/psctl.1.md");
  Words commands = {""};
  for (size_t i = 0; i < commands.size(); ++i) {
    const std::string command = commands[i];
    SCOPED_TRACE(command);
    const std::string help = SucceedInShell("psctl" + command + " --help");
    Names flags = FindAll(help, "^  (--[a-z-]+)");
    const size_t inner = help.find("Subcommands:");
    if (inner != std::string::npos) {
      for (const std::string& name : FindAll(help.substr(inner), "^  ([a-z-]+)")) {
        commands.push_back(fmt::format("{} {}", command, name));
      }
      for (const std::string& flag : flags) EXPECT_THAT(page, HasSubstr(flag));
      continue;
    }
    const size_t synopsis = page.find("    psctl" + command + " ");
    ASSERT_NE(synopsis, std::string::npos);
    const size_t end = page.find("    psctl", page.rfind("\n    psctl" + command + " ") + 2);
    EXPECT_EQ(FindAll(page.substr(synopsis, end - synopsis), "(--[a-z-]+)"), flags);
    EXPECT_EQ(FindAll(SectionOf(page, "#" + command), R"(^\| `(--[a-z-]+))"), flags);
  }
  EXPECT_GE(commands.size(), 11U);
}

TEST_F(Manual, TheManifestsFitTheCommandAndTheImage) {
  const Names user = FindAll(Read(PSCTL_SOURCE_DIR "/Dockerfile"), R"(^USER (\d+))");
  ASSERT_EQ(user.size(), 1U);
  for (const auto& [name, command] :
       {std::pair("kubernetes.yaml", "train"), std::pair("kubernetes-serving.yaml", "serve")}) {
    SCOPED_TRACE(name);
    const std::string manifest = Read(JoinPath(PSCTL_SOURCE_DIR "/configs/cluster", name));
    EXPECT_EQ(FindAll(manifest, R"(runAsUser: (\d+))"), user);
    EXPECT_EQ(FindAll(manifest, "^ +- ([a-z]+)$"), Names{command});
    const Names flags = FindAll(manifest, "^ +- (--[a-z-]+)");
    EXPECT_GE(flags.size(), 3U);
    const std::string help = SucceedInShell(fmt::format("psctl {} --help", command));
    EXPECT_THAT(flags, testing::IsSubsetOf(FindAll(help, "^  (--[a-z-]+)")));
    for (const std::string& setting : FindAll(manifest, R"(^ +- (--set=\S+))")) {
      SucceedInShell("psctl check '" PSCTL_SOURCE_DIR "/configs/two-phase.toml' " + setting);
    }
  }
}

TEST_F(Manual, HasEveryJobSettingWithItsDefaultAndNoOther) {
  // It has every section, and gives only what has no default or makes other settings apply.
  const std::string text = R"(
    data = {train = "a", eval = "b", command = "cat"}
    heads = [{label = "y"}]
    features = [{columns = "a", kind = "sparse"}, {columns = "b", kind = "dense"}]
    phases = [{name = "a"}, {name = "b", model.type = "dcn_v2"}, {name = "c", model.type = "dlrm"}]
    train = {patience = 1, decay = "linear", decay_steps = 1}
    dump = {eval = true})";
  Value given = Must(ParseJobFile(text, "job.toml", "/", {}, "/"));
  Faults faults;
  Job job = Must(ReadJob(given, &Plugins(), faults));
  Must(ReadJob(Must(ParseJobFile("[updater]", "job.toml", "/", {}, "/")), &Plugins(), faults));
  const auto find = [](Value* value, const std::string& path) {
    for (const std::string_view part : Split(path, '.')) {
      if (value == nullptr || part.empty()) continue;
      if (value->type == Value::Type::kTable) {
        value = value->Find(part);
        continue;
      }
      const auto named =
          std::find_if(value->items.begin(), value->items.end(), [part](Value& item) {
            return item.Find("name") != nullptr && item.Find("name")->text == part;
          });
      value = &*(named != value->items.end()
                     ? named
                     : std::next(value->items.begin(), ParseUnsigned(part).value_or(0)));
    }
    return value;
  };

  const std::string page = ReadPage("man/psctl-job.5.md");
  std::map<std::string, Names> settings;
  for (const auto& [key, section] : faults.known()) {
    if (section.ends_with("accessor") || section.ends_with("optimizer") || key == "model") continue;
    if (section.empty() && !SectionOf(page, "[" + key).empty()) continue;
    const std::string title =
        section.empty() ? "Top level" : "[" + section.substr(0, section.find('.'));
    const std::string name = section.ends_with(".model") ? "model." + key : key;
    settings[title].insert(name);
    const std::string path = fmt::format("{}.{}", section, key);
    const Value* value = find(&job.resolved, path);
    if (value == nullptr || find(&given, path) != nullptr || value->type == Value::Type::kTable) {
      continue;
    }
    const std::string stated = RowsOf(SectionOf(page, title))[name];
    const std::string actual = FormatValue(*value);
    const bool in_words = FindAll(stated, "^(the|where|from|none) ?").size() == 1 &&
                          (stated != "none" || actual == "[]");
    EXPECT_TRUE(Gives(stated, actual) || in_words)
        << path << " is " << actual << ", not " << stated;
  }
  for (const auto& [title, names] : settings) {
    Names documented;
    for (const auto& [name, fallback] : RowsOf(SectionOf(page, title))) documented.insert(name);
    EXPECT_EQ(documented, names) << title;
  }
  EXPECT_GE(settings.size(), 11U);
}

TEST_F(Manual, HasEveryBlockWithItsSettingsAndEveryOp) {
  const std::string page = ReadPage("man/psctl-layers.7.md");
  std::map<std::string, std::string> rows = RowsOf(SectionOf(page, "Their settings"));
  rows.merge(RowsOf(SectionOf(page, "The blocks")));
  rows.merge(RowsOf(SectionOf(page, "Every layer")));
  Names names;
  for (const std::string& block : BlockNames(Block::Kind::kLayer)) {
    names.insert(block);
    const std::string text = fmt::format(
        "data.label = 'y'\nfeatures = [{{columns = 'a', kind = 'sparse'}}]\n"
        "phases = [{{model.layers = [{{block = '{}', features = 'all'{}}}]}}]",
        block,
        block == "project"      ? ", width = 1"
        : block == "activation" ? ", activation = 'relu'"
                                : "");
    Faults faults;
    const Job job =
        Must(ReadJob(Must(ParseJobFile(text, "job.toml", "/", {}, "/")), &Plugins(), faults));
    const Value& layer = job.ResolvedModel(0).Find("layers")->items.front();
    for (const auto& [key, section] : faults.known()) {
      if (!section.ends_with(".layers." + block)) continue;
      names.insert(key);
      const std::string actual = layer.Find(key) != nullptr ? FormatValue(*layer.Find(key)) : "[]";
      if (Names{"block", "name", "features", "width"}.contains(key) || actual == "[]") continue;
      EXPECT_TRUE(Gives(rows[key], actual)) << key << " is " << actual << ", not " << rows[key];
    }
  }
  Names documented;
  for (const auto& [name, cell] : rows) documented.insert(name);
  EXPECT_EQ(documented, names);

  const auto ops = RowsOf(SectionOf(ReadPage("man/psctl-text-model.5.md"), "Nodes"));
  for (const OpType& type : AllOpTypes()) {
    EXPECT_TRUE(ops.contains(type.name) || type.name == "dropout") << type.name;
  }
}

TEST_F(Manual, HasEveryBundledPluginsSettingWithItsDefault) {
  const std::string page = ReadPage("man/psctl-plugins.7.md");
  const Fields listed(Succeed({"plugin", "list", "--json"}));
  int checked = 0;
  for (const auto& [path, setting] : listed.all()) {
    const std::vector<std::string_view> parts = Split(path, '.');
    if (parts.size() != 5 || parts[4] != "name") continue;
    const std::string plugin = listed.Text(fmt::format("plugins.{}.name", parts[1]));
    const std::string fallback = listed.Text(Replaced(path, ".name", ".default"));
    // An accessor has a table of its own, and an optimizer a row.
    std::string stated = RowsOf(SectionOf(page, "`" + plugin + "`"))[setting];
    const std::string row = RowsOf(SectionOf(page, "Optimizers"))[plugin];
    if (const size_t at = row.find("`" + setting + "`"); at != std::string::npos) {
      stated = row.substr(at, row.find(',', at) - at);
    }
    EXPECT_TRUE(Gives(stated, fallback)) << plugin << ": " << setting << " is " << fallback;
    ++checked;
  }
  EXPECT_GE(checked, 50);
}

}  // namespace
}  // namespace psctl::test
