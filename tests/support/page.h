// The README and the pages of the manual, as tests read them.
#pragma once

#include <string>
#include <vector>

namespace psctl::test {

// "README.md", "man/psctl.1.md" and so on.
std::vector<std::string> PageNames();

std::string ReadPage(const std::string& name);

// The text below the first heading that contains `title`, up to the next of its level or above.
// Empty if there is none.
std::string SectionOf(const std::string& page, const std::string& title);

// Does what a page's fenced blocks say, in order and in `directory`, with `bin` first on the PATH.
//
//   toml, cpp,  A file, whose name is in the comment on its first line.
//   python
//   console     Commands after "$ ", each with lines that it must print, in that order. A word that
//               begins with "..." stands for any that ends so, and a figure may be a little off, as
//               on another CPU. A command must fail if, and only if, an error is shown.
//   sh          Commands that install things or take long. They are not run.
//
// Returns the number of commands that it ran.
int RunExamples(const std::string& name, const std::string& directory, const std::string& bin);

}  // namespace psctl::test
