// A fixture that compares graphs on the GPU with the same graphs on the CPU.

#ifndef WEIR_TESTS_OPS_CUDA_GPU_SESSION_H_
#define WEIR_TESTS_OPS_CUDA_GPU_SESSION_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "weir/built_in.h"
#include "weir/core/dtype_table.h"
#include "weir/core/memory.h"
#include "weir/ops/tune/tuner.h"
#include "weir/ops/tune/vetting.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"
#include "weir/weir.h"

namespace weir {

inline const SessionOptions kOnlyGpu = {.device = kGpu, .strict_placement = true};

inline bool Emulated() {
  const char* plugin = std::getenv("WEIR_CUDA_PLUGIN");
  return plugin != nullptr && std::string_view(plugin).ends_with("emulated_gpu.so");
}

inline std::vector<double> NumbersIn(const Tensor& floats) {
  const Tensor host = floats.CopyToHost();
  const auto list = [](const auto& view) { return std::vector<double>(view.begin(), view.end()); };
  return host.dtype() == kFloat64 ? list(*host.view<double>())
                                  : list(*StoredAs(kFloat32, host)->view<float>());
}

// `scale` gives the size that an element's error is a part of.
inline void ExpectWithin(const Tensor& actual, const Tensor& expected, double tolerance,
                         const auto& scale) {
  ASSERT_EQ(actual.dtype(), expected.dtype());
  ASSERT_EQ(actual.shape(), expected.shape());
  if (!kFloats.contains(expected.dtype()) || tolerance == 0) {
    const auto bytes = [](const Tensor& tensor) {
      return std::string(static_cast<const char*>(tensor.data()), tensor.num_bytes());
    };
    EXPECT_TRUE(bytes(actual.CopyToHost()) == bytes(expected.CopyToHost()))
        << actual << "\nis not\n"
        << expected;
    return;
  }
  const std::vector<double> a = NumbersIn(actual), e = NumbersIn(expected);
  for (size_t i = 0; i < e.size(); ++i) {
    const double margin = std::isfinite(e[i]) ? tolerance * scale(e[i]) : 0;
    ASSERT_THAT(a[i], testing::NanSensitiveDoubleNear(e[i], margin)) << "at " << i;
  }
}

inline void ExpectClose(const Tensor& actual, const Tensor& expected, float tolerance) {
  ExpectWithin(actual, expected, tolerance, [](double x) { return 1 + std::abs(x); });
}

// For floats, within a part of the largest.
inline void ExpectNear(const Tensor& actual, const Tensor& expected, float tolerance) {
  double largest = 0;
  for (const double x : NumbersIn(expected)) largest = std::max(largest, std::abs(x));
  ExpectWithin(actual, expected, tolerance, [=](double) { return largest; });
}

// The plan for `spec` with these feeds.
inline PlanView ViewFor(const Session& session, const std::vector<Feed>& feeds, PlanSpec spec) {
  std::vector<Shape> shapes;
  for (const Feed& feed : feeds) {
    spec.feeds.push_back(feed.tensor);
    shapes.push_back(feed.value.shape());
  }
  return ViewOf(Must(session.Compile(spec)), shapes);
}

// A session whose candidates `amend` arranges. Unless `vetted`, it takes the first with no trial.
inline Session AmendedSession(const Graph& graph, const SessionOptions& options,
                              void (*amend)(Candidates&), bool vetted = false) {
  Backend backend = BuiltInBackend(options);
  backend.open_gpu = [=, cpu = backend.make_cpu(PoolFor(1))](const DeviceOptions& wanted) {
    const auto gpu = tune::Amended(Must(OpenCudaPlugin(wanted)),
                                   [=](const Problem&, Candidates& offered) { amend(offered); });
    return vetted ? tune::Vetted(gpu, cpu, wanted.precision, options.tuning) : gpu;
  };
  return MakeSession(graph, options, backend);
}

inline bool IsLibrarys(const Candidate& candidate) { return candidate.cost == Cost::kLibrary; }

// It takes the last form of each library's call, which has the most of an epilogue.
inline void PutLibrariesFirst(Candidates& offered) {
  const auto own = std::ranges::stable_partition(offered, IsLibrarys);
  std::reverse(offered.begin(), own.begin());
}

// With Weir's own kernels, and with the libraries' wherever they have one.
inline std::array<Session, 2> BothSessions(const Graph& graph, Precision precision) {
  const SessionOptions options = {
      .device = kGpu, .strict_placement = true, .precision = precision, .tuning = Tuning::kOff};
  return {Session(graph, options), AmendedSession(graph, options, PutLibrariesFirst)};
}

// An empty folder for profiles and winners. The GPU, once it is open, keeps its kernels elsewhere.
class ScopedCache {
 public:
  explicit ScopedCache(std::string_view name)
      : path_(std::filesystem::path(testing::TempDir()) / name) {
    if (const char* usual = std::getenv(kVariable)) usual_ = usual;
    std::filesystem::remove_all(path_);
    setenv(kVariable, path_.c_str(), /*overwrite=*/1);
  }
  ~ScopedCache() {
    usual_ ? setenv(kVariable, usual_->c_str(), /*overwrite=*/1) : unsetenv(kVariable);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  static constexpr char kVariable[] = "WEIR_CACHE_DIR";

  const std::filesystem::path path_;
  std::optional<std::string> usual_;
};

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
