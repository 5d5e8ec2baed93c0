// The emulation is only worth having if the usual mistakes show in it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "weir/core/errors.h"
#include "weir/tests/ops/cuda/test_gpu.h"

namespace weir::cuda {
namespace {

using testing::HasSubstr;

class Emulation : public testing::Test {
 protected:
  // Runs `body` in two warps, on an array of 64 ones.
  Status Run(std::string_view body, void* address = nullptr) {
    const Program program = {
        "pack.cuh", "Probe",
        absl::StrCat("__global__ void Probe(float* data) { const int i = threadIdx.x; ",
                     "float* shared = SharedMemory<float>(); AwaitPreviousKernel(); ", body, " }")};
    WEIR_ASSIGN_OR_RETURN(const Function* function, TestGpu().FunctionFor(program));
    WEIR_RETURN_IF_ERROR(stream->Launch(*function, {.threads = 64, .shared_bytes = 256},
                                        address != nullptr ? address : data.mutable_data()));
    return stream->Wait();
  }

  // 64, unless some thread got the wrong value.
  float Total() const {
    float total = 0;
    for (const float value : *data.view<float>()) total += value;
    return total;
  }

  const std::unique_ptr<Stream> stream = *TestGpu().driver()->NewStream();
  Tensor data = *CopyTo(TestGpu().driver(), Tensor::Of(std::vector<float>(64, 1), {64}));
};

TEST_F(Emulation, ShowsAMissingBarrier) {
  ASSERT_TRUE(Run("shared[i] = data[i]; __syncthreads(); data[i] = shared[63 - i];").ok());
  EXPECT_EQ(Total(), 64);
  ASSERT_TRUE(Run("shared[i] = data[i]; data[i] = shared[63 - i];").ok());
  EXPECT_TRUE(std::isnan(Total()));
}

TEST_F(Emulation, ShowsACopyThatWasNotAwaited) {
  ASSERT_TRUE(Run("CopyAsync<1>(shared + i, data + i, true); CommitCopies(); AwaitCopies<1>(); "
                  "data[i] = shared[i];")
                  .ok());
  EXPECT_TRUE(std::isnan(Total()));
}

TEST_F(Emulation, RefusesAShuffleThatSomeLanesSkip) {
  EXPECT_THAT(Run("if (i % 2) data[i] = __shfl_xor_sync(~0U, data[i], 1);").message(),
              HasSubstr("in vain"));
}

TEST_F(Emulation, ShowsAMissingWait) {
  float value = 0;
  ASSERT_TRUE(stream->CopyToHost(&value, data.data(), sizeof(value)).ok());
  EXPECT_EQ(value, 0);
  ASSERT_TRUE(stream->Wait().ok());
  EXPECT_EQ(value, 1);
}

TEST_F(Emulation, ShowsAMissingCopy) {
  float on_host[64];
  EXPECT_THAT(Run("data[i] = 0;", on_host).message(), HasSubstr("not in the device's memory"));
  EXPECT_DEATH(std::ignore = *static_cast<const volatile float*>(data.data()) + 1, "");
}

TEST_F(Emulation, FaultsBeyondABufferAndAtAMisalignedPack) {
  EXPECT_EXIT(std::ignore = Run("data[i + 1] = 0;"), testing::KilledBySignal(SIGSEGV), "");
  EXPECT_EXIT(std::ignore = Run("Float4{}.Store(data + 1);"), testing::KilledBySignal(SIGILL), "");
}

}  // namespace
}  // namespace weir::cuda
