// The fuzzers need clang. This keeps their seeds, and their way to a run, in working order.

#include "weir/tests/fuzz/fuzzers.h"

#include <memory>

#include "gtest/gtest.h"
#include "weir/tests/fuzz/mutator.h"

namespace weir::fuzz {
namespace {

class Fuzzing : public testing::TestWithParam<size_t> {
 protected:
  bool Runs(std::string_view input) const { return fuzzer_.run(input, folder_).ok(); }

  const Fuzzer& fuzzer_ = Fuzzers()[GetParam()];
  const std::filesystem::path folder_ = std::filesystem::path(testing::TempDir()) / fuzzer_.name;
};

TEST_P(Fuzzing, SeedsRunAndTheirMutantsDoNoHarm) {
  const std::vector<std::string> seeds = fuzzer_.seeds();
  ASSERT_FALSE(seeds.empty());
  EXPECT_GE(std::ranges::count_if(seeds, [&](const std::string& seed) { return Runs(seed); }),
            seeds.size() / 2);

  if (fuzzer_.message == nullptr) return;
  constexpr int kMutants = 100;
  Mutator mutator(/*seed=*/1, fuzzer_.ops);
  int changed = 0;
  for (int i = 0; i < kMutants; ++i) {
    const std::unique_ptr<google::protobuf::Message> message(fuzzer_.message->New());
    if (!message->ParseFromString(seeds[i * seeds.size() / kMutants])) continue;
    const std::string before = message->DebugString();
    mutator.Mutate(*message);
    changed += message->DebugString() != before;
    Runs(message->SerializeAsString());
  }
  EXPECT_GT(changed, kMutants / 4);
}

INSTANTIATE_TEST_SUITE_P(Readers, Fuzzing, testing::Range<size_t>(0, Fuzzers().size()),
                         [](const auto& info) { return std::string(Fuzzers()[info.param].name); });

}  // namespace
}  // namespace weir::fuzz
