// The installed tree and the Debian package.
#include "engine/base/text.h"
#include "tests/support/command_line.h"
#include "tests/support/page.h"

namespace psctl::test {
namespace {

class Install : public CommandLineTest {
 protected:
  // Uses the psctl below `prefix`, and nothing of the source or build tree.
  void ExpectComplete(const std::string& prefix) {
    const std::string bin = prefix + "/bin";
    SucceedInShell("cp -r '" + prefix + "'/share/psctl/{configs,data} .");
    EXPECT_GE(RunExamples("README.md", dir_.path(), bin), 3);
    SucceedInShell(R"(
        rm -rf mine; psctl plugin new accessor mine
        cmake -S mine -B mine/build && cmake --build mine/build
        psctl plugin check mine/build/mine.so --timeout 300
        psctl train mine/job.toml --output whole
        psctl train mine/job.toml --output resumed --set train.max_passes=3
        psctl train mine/job.toml --output resumed)",
                   bin);
    EXPECT_EQ(ExportedFiles("resumed"), ExportedFiles("whole"));
    EXPECT_THAT(Read(dir_ / "mine/build/CMakeCache.txt"),
                HasSubstr("=" + prefix + "/lib/cmake/psctl\n"));
    SucceedInShell("export PKG_CONFIG_PATH='" + prefix + R"(/lib/pkgconfig'
        echo '#include <psctl/plugin.hpp>' | eval c++ -E -x c++ $(pkg-config --cflags psctl) - -o /dev/null)");

    // A sanitized module cannot be loaded into Python.
    if (!kSanitized) {
      EXPECT_EQ(SucceedInShell("PYTHONPATH='" + prefix + R"(/lib/python3/dist-packages' \
          /usr/bin/python3 -B -c 'import psctl, psctl_client
print(psctl.PREFIX, *psctl.load(psctl.Run("whole").export("from-python")).outputs)')"),
                prefix + " clicked\n");
    }

    for (const std::string& name : PageNames()) {
      if (name == "README.md") continue;
      const std::vector<std::string_view> parts = Split(std::string_view(name).substr(4), '.');
      const std::string page =
          fmt::format("'{0}/share/man/man{2}/{1}.{2}.gz'", prefix, parts[0], parts[1]);
      EXPECT_THAT(SucceedInShell("lexgrog " + page), HasSubstr(fmt::format("\"{} - ", parts[0])));
    }

    ASSERT_OK(Disk().Remove(prefix + "/lib/psctl/accessors/ctr.so"));
    EXPECT_EQ(Shell(dir_.path(), "psctl plugin list ctr", bin).status, 2);
  }
};

TEST_F(Install, TheTreeWorksAfterAMove) {
  SucceedInShell("cmake --install '" PSCTL_BUILD_DIR "' --prefix first; mv first 'moved here'");
  ExpectComplete(dir_ / "moved here");
}

TEST_F(Install, ThePackageHasItAllAndNamesWhatItNeeds) {
  SucceedInShell("cpack --config '" PSCTL_BUILD_DIR
                 "/CPackConfig.cmake' -B .; dpkg-deb -x psctl_*.deb root");
  EXPECT_THAT(SucceedInShell("dpkg-deb -f psctl_*.deb Depends"), HasSubstr("libdnnl"));
  ExpectComplete(dir_ / "root/usr");
}

TEST_F(Install, BashCompletesCommandsOptionsAndChoices) {
  SucceedInShell("cmake --install '" PSCTL_BUILD_DIR "' --prefix .");
  for (const auto& [typed, offered] :
       std::map<std::string, std::string>{{"p", "predict plugin"},
                                          {"plugin ''", "list new check"},
                                          {"train job.toml --r", "--restart --replace-published"},
                                          {"plugin new ''", "accessor optimizer"},
                                          {"plugin new accessor x --language c+", "c++"},
                                          {"plugin check ctr_s", "ctr_std_adagrad"},
                                          {"import-paddle --t", "--to --table"},
                                          {"train ''", ""},
                                          {"--v", "--version"}}) {
    EXPECT_EQ(SucceedInShell(
                  "set +e; source share/bash-completion/completions/psctl; COMP_WORDS=(psctl " +
                      typed + R"()
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _psctl psctl "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo -n "${COMPREPLY[*]}")",
                  dir_ / "bin"),
              offered)
        << typed;
  }
}

}  // namespace
}  // namespace psctl::test
