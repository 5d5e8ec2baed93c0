// A fixture that compares graphs on the GPU with the same graphs on the CPU.

#ifndef WEIR_TESTS_OPS_CUDA_GPU_SESSION_H_
#define WEIR_TESTS_OPS_CUDA_GPU_SESSION_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "weir/weir.h"

namespace weir {

inline const SessionOptions kOnlyGpu = {.device = kGpu, .strict_placement = true};

inline void ExpectClose(const Tensor& actual, const Tensor& expected, float tolerance) {
  ASSERT_EQ(actual.dtype(), expected.dtype());
  ASSERT_EQ(actual.shape(), expected.shape());
  if (expected.dtype() != kFloat32 || tolerance == 0) {
    const auto bytes = [](const Tensor& tensor) {
      return std::string(static_cast<const char*>(tensor.data()), tensor.num_bytes());
    };
    EXPECT_TRUE(bytes(actual.CopyToHost()) == bytes(expected.CopyToHost()))
        << actual << "\nis not\n"
        << expected;
    return;
  }
  const TensorView<const float> a = *actual.view<float>();
  const TensorView<const float> e = *expected.view<float>();
  for (size_t i = 0; i < e.size(); ++i) {
    const float margin = std::isfinite(e[i]) ? tolerance * (1 + std::abs(e[i])) : 0;
    ASSERT_THAT(a[i], testing::NanSensitiveFloatNear(e[i], margin)) << "at " << i;
  }
}

class GpuSession : public testing::Test {
 protected:
  // Without a GPU, one clear failure for each test.
  void SetUp() override {
    const Status status = Session(graph, kOnlyGpu).Compile({}).status();
    ASSERT_TRUE(status.ok()) << status;
  }

  template <typename T = float>
  Tensor Random(const Shape& shape, double low = -1, double high = 1) {
    std::vector<T> values(shape.num_elements());
    for (T& value : values)
      value = static_cast<T>(std::uniform_real_distribution(low, high)(random_));
    return Tensor::Of(values, shape);
  }

  Output Fed(const Tensor& value) {
    const Output input =
        Placeholder(graph, "x" + std::to_string(feeds.size()), value.dtype(), value.shape());
    feeds.push_back({input, value});
    return input;
  }
  Output Floats(const Shape& shape) { return Fed(Random(shape)); }
  Output Indices(const Shape& shape, int end) { return Fed(Random<int32_t>(shape, 0, end)); }

  // Three runs: the first launches each kernel, the second records, and the third replays.
  void ExpectLikeCpu(const std::vector<Output>& fetches, float tolerance = 1e-5F,
                     const SessionOptions& options = kOnlyGpu) {
    const auto expected = Session(graph).Run(feeds, fetches);
    ASSERT_TRUE(expected.ok()) << expected.status();
    const Session session(graph, options);
    for (int run = 0; run < 3; ++run) {
      const auto actual = session.Run(feeds, fetches);
      ASSERT_TRUE(actual.ok()) << actual.status();
      for (size_t i = 0; i < fetches.size(); ++i) {
        SCOPED_TRACE(fetches[i].name());
        ExpectClose((*actual)[i], (*expected)[i], tolerance);
      }
    }
  }

  std::string ErrorOf(const std::vector<Output>& fetches) {
    return std::string(Session(graph, kOnlyGpu).Run(feeds, fetches).status().message());
  }

  Graph graph;
  std::vector<Feed> feeds;

 private:
  std::mt19937 random_{1};
};

}  // namespace weir

#endif  // WEIR_TESTS_OPS_CUDA_GPU_SESSION_H_
