#ifndef WEIR_TESTS_OPS_TUNE_FIXTURE_H_
#define WEIR_TESTS_OPS_TUNE_FIXTURE_H_

#include <cstdlib>
#include <filesystem>
#include <memory>

#include "weir/tests/testing.h"
#include "weir/tools/tuning/subject.h"

namespace weir::tune {

// Each test has a cache of its own.
class TuneTest : public testing::Test {
 protected:
  TuneTest() {
    std::filesystem::remove_all(cache_);
    std::filesystem::create_directories(cache_ / "profiles");
    setenv("WEIR_CACHE_DIR", cache_.c_str(), /*overwrite=*/1);
  }

  static Workload Product(int64_t rows, int64_t depth, int64_t columns, int threads = 2) {
    return {.geometry = Workload::Matrices(1, rows, depth, columns), .threads = threads};
  }

  static std::unique_ptr<Subject> SubjectOf(const Workload& workload) {
    return std::make_unique<Subject>(Must(OpenUntuned({.threads = workload.threads})),
                                     Must(ProblemOf(workload)));
  }

  const std::filesystem::path cache_ = std::filesystem::path(testing::TempDir()) / "tune_cache";
};

}  // namespace weir::tune

#endif  // WEIR_TESTS_OPS_TUNE_FIXTURE_H_
