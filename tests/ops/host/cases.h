// The lines of cases.txt. See make_cases.py.

#ifndef WEIR_TESTS_OPS_HOST_CASES_H_
#define WEIR_TESTS_OPS_HOST_CASES_H_

#include <string>
#include <vector>

namespace weir {

struct HostCase {
  std::string op;
  std::string error;  // Empty if it must succeed.
  std::string graph;
};

std::vector<HostCase> ReadHostCases();

}  // namespace weir

#endif  // WEIR_TESTS_OPS_HOST_CASES_H_
