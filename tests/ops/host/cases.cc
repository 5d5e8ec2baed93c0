#include "weir/tests/ops/host/cases.h"

#include <fstream>

#include "absl/strings/str_split.h"

namespace weir {

std::vector<HostCase> ReadHostCases() {
  std::vector<HostCase> cases;
  std::ifstream file("tests/ops/host/cases.txt");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> parts = absl::StrSplit(line, '\t');
    cases.push_back({parts.at(0), parts.at(1), parts.at(2)});
  }
  return cases;
}

}  // namespace weir
