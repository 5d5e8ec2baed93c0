// The tuner on the GPU, where it is the code that the CPU has.

#include <sstream>

#include "tests/ops/cuda/gpu_session.h"
#include "weir/ops/tune/tuner.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"
#include "weir/tools/tuning/subject.h"
#include "weir/tools/tuning/training.h"

namespace weir::tune {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(GpuTuning, AProfileIsTrainedAndThenPredictsAndMeasures) {
  const auto open = [](int) { return OpenUntuned({.device = kGpu}); };
  ASSERT_THAT(open(1), IsOk());  // Its compiled kernels stay in the usual cache.
  const ScopedCache scoped("gpu_tuning");
  const std::filesystem::path& cache = scoped.path();
  std::ostringstream report;
  testing::internal::CaptureStderr();
  const Status trained = Training{.open = open, .typical_work = 1e5, .cache = cache}.Run(report);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), Not(HasSubstr("results are wrong")));
  ASSERT_THAT(trained, IsOk());
  EXPECT_THAT(report.str(), HasSubstr("gpu-float32-"));

  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {32, 256});
  const Output y = Relu(MatMul(x, RandomFloats({256, 64})) + RandomFloats({64}));
  const Tensor input = RandomFloats(x.shape());
  const Tensor expected = Must(Session(graph).Run({{x, input}}, {y}))[0];
  for (const Tuning tuning : {Tuning::kOff, Tuning::kPredict, Tuning::kMeasure}) {
    const Plan plan = Must(Session(graph, {.device = kGpu, .tuning = tuning}).Compile({{x}, {y}}));
    EXPECT_TRUE(Close(Must(plan.Run({input}))[0].CopyToHost(), expected));
  }
  // In a plan the first choice must still win a race. Only the cost rule's name their stages.
  const Problem product =
      Problem::Of("MatMul", Params::Of(MatMulOptions()),
                  {{kFloat32, {32, 256}}, {kFloat32, {256, 64}}}, {{kFloat32, {32, 64}}});
  const auto first_choice = [&](Tuning tuning) {
    return Tuned(Must(open(1)), tuning)->CandidatesFor(product).front().name;
  };
  EXPECT_THAT(first_choice(Tuning::kOff), HasSubstr("stages="));
  EXPECT_THAT(first_choice(Tuning::kPredict), Not(HasSubstr("stages=")));
  EXPECT_FALSE(std::filesystem::is_empty(cache / "winners"));
}

}  // namespace
}  // namespace weir::tune
