#ifndef WEIR_TESTS_CORE_FAKE_ROOT_H_
#define WEIR_TESTS_CORE_FAKE_ROOT_H_

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "gtest/gtest.h"

namespace weir {

// A folder of the running test's own, with these files in it.
inline std::filesystem::path FakeRoot(const std::map<std::string, std::string>& files) {
  std::filesystem::path root = std::filesystem::path(testing::TempDir()) /
                               testing::UnitTest::GetInstance()->current_test_info()->name();
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  return root;
}

}  // namespace weir

#endif  // WEIR_TESTS_CORE_FAKE_ROOT_H_
