#include <limits>
#include <numeric>

#include "weir/core/buffer_pool.h"
#include "weir/core/constant.h"
#include "weir/core/dtype_table.h"
#include "weir/core/problem.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::ElementsAre;

TEST(Shape, KnowsWhatItDoesNotKnow) {
  EXPECT_EQ(Shape().num_elements(), 1);
  EXPECT_EQ((Shape{2, 0, 3}.num_elements()), 0);
  EXPECT_EQ((Shape{kAny, 3}.num_elements()), kAny);
  EXPECT_EQ((Shape{kAny, 3}.ToString()), "[?,3]");
  EXPECT_EQ(Shape::UnknownRank().ToString(), "[...]");
  EXPECT_TRUE((Shape{kAny, 3}.CompatibleWith({5, 3})));
  EXPECT_FALSE((Shape{kAny, 3}.CompatibleWith({5, 4})));
  EXPECT_FALSE((Shape{kAny, 3}.CompatibleWith({3})));
  EXPECT_TRUE(Shape::UnknownRank().CompatibleWith({}));
}

TEST(Shape, HoldsAnyNumberOfAxes) {
  Shape shape{1, 2, 3, 4, 5, 6, 7, 8, 9};
  shape.set(0, 10);
  EXPECT_EQ(shape.ToString(), "[10,2,3,4,5,6,7,8,9]");
  EXPECT_EQ(shape.num_elements(), 3628800);
}

TEST(Half, RoundsToNearestEven) {
  EXPECT_EQ(Float16(1).bits, 0x3C00);
  EXPECT_EQ(Float16(2049), 2048);
  EXPECT_EQ(Float16(2051), 2052);
  EXPECT_EQ(Float16(1e5F), std::numeric_limits<float>::infinity());
  EXPECT_EQ(BFloat16(1).bits, 0x3F80);
  EXPECT_EQ(BFloat16(257), 256);
  EXPECT_EQ(BFloat16(259), 260);
  EXPECT_TRUE(std::isnan(BFloat16(std::bit_cast<float>(0x7F800001))));
}

TEST(Tensor, ExistsInEveryDTypeAsScalarAndEmpty) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64, kInt8, kInt16, kInt32, kInt64,
                            kUInt8, kUInt16, kUInt32, kUInt64, kBool, kString, kComplex64}) {
    const Status visited = VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
      EXPECT_EQ(kDTypeOf<T>, dtype);
      EXPECT_TRUE(Elements<T>(Tensor::Zeros(dtype, {})).at(0) == T{}) << dtype;
      EXPECT_TRUE(Elements<T>(Tensor::Zeros(dtype, {3, 0}).CopyToHost()).empty()) << dtype;
      EXPECT_EQ(SizeOf(dtype), sizeof(T));
    });
    EXPECT_TRUE(visited.ok()) << dtype;
  }
}

TEST(DType, VisitingOneThatIsNotListedIsAnError) {
  const auto size = []<typename T>(std::type_identity<T>) { return sizeof(T); };
  EXPECT_EQ(Must(VisitDType<kIndices>(kInt64, size)), 8);
  EXPECT_THAT(VisitDType<kIndices>(kUInt8, size), FailsWith("int32 or int64, not uint8"));
  EXPECT_THAT(VisitDType(kVariant, size), FailsWith("not variant"));
}

TEST(ParamsDeathTest, ReadingThemAsAnotherStructEndsTheProcess) {
  const Params params = Params::Of(1.5F);
  EXPECT_EQ(params.as<float>(), 1.5F);
  EXPECT_DEATH(params.as<int>(), "were read as");
}

TEST(Tensor, ViewsIndexInRowMajorOrderAndShareElements) {
  Tensor tensor = Tensor::Of({1, 2, 3, 4, 5, 6}, {2, 3});
  const Tensor copy = tensor.CopyToHost();
  const Tensor reshaped = tensor.Reshaped({3, 2});
  Must(tensor.mutable_view<int32_t>())(1, 0) = 40;
  EXPECT_EQ(Must(reshaped.view<int32_t>())(1, 1), 40);
  EXPECT_EQ(Must(copy.view<int32_t>())[3], 4);
  EXPECT_THAT(tensor.view<float>(), FailsWith("cannot view int32[2,3] as float32"));
}

TEST(Tensor, BorrowsWithoutCopying) {
  const float values[] = {1, 2, 3};
  Tensor tensor = Tensor::Borrow(values + 1, {2});
  EXPECT_EQ(tensor.data(), values + 1);
  EXPECT_TRUE(tensor.borrowed());
  EXPECT_THAT(tensor.mutable_view<float>(), FailsWith("read-only"));
}

TEST(Tensor, AdoptCallsItsDeleterOnceWhenTheLastHandleGoes) {
  float value = 0;
  int calls = 0;
  Tensor first = Tensor::Adopt(&value, {}, [&] { ++calls; });
  Tensor second = first.Reshaped({1});
  first = Tensor();
  EXPECT_EQ(calls, 0);
  second = Tensor();
  EXPECT_EQ(calls, 1);
  EXPECT_THAT(Tensor::Adopt(&value, {-3}, [&] { ++calls; }), FailsWith("known sizes"));
  EXPECT_EQ(calls, 2);
}

TEST(Tensor, CarriesTheErrorOfItsMaking) {
  alignas(4) char bytes[8] = {};
  EXPECT_THAT(Tensor::Borrow(kFloat32, bytes + 1, {1}), FailsWith("aligned to 4 bytes"));
  EXPECT_THAT(Tensor::Borrow(static_cast<float*>(nullptr), {1}), FailsWith("null pointer"));
  EXPECT_THAT(Tensor::Of({1, 2, 3}, {2, 2}),
              FailsWith("cannot fill the shape [2,2] with 3 values"));
  EXPECT_THAT(Tensor::Zeros(kFloat32, {int64_t{1} << 40, int64_t{1} << 40}),
              FailsWith("too large"));
  EXPECT_THAT(Tensor::Zeros(kInt8, {4}).Reshaped({3}).CopyToHost(),
              FailsWith("reshape [4] to [3]"));
}

TEST(Tensor, PrintsLikeNumPy) {
  EXPECT_EQ(Tensor::Scalar(0.1F).ToString(), "float32[] 0.1");
  EXPECT_EQ(Tensor::Of({1, 2, 3, 4}, {2, 2}).ToString(), "int32[2,2]\n[[1, 2],\n [3, 4]]");
  EXPECT_EQ(Tensor::Of({true, false}, {2}).ToString(), "bool[2] [true, false]");
  EXPECT_EQ(Tensor::Of<int8_t>({65}, {1}).ToString(), "int8[1] [65]");
  EXPECT_EQ(Tensor::Of<std::string>({"a\n"}, {1}).ToString(), R"(string[1] ["a\n"])");
  EXPECT_EQ(Tensor::Zeros(kFloat16, {0, 2}).ToString(), "float16[0,2] []");
  std::vector<int64_t> many(2000);
  std::iota(many.begin(), many.end(), 0);
  EXPECT_EQ(Tensor::Of(many, {2000}).ToString(), "int64[2000] [0, 1, 2, ..., 1997, 1998, 1999]");
}

TEST(BufferPool, ReusesIdleBuffersUpToItsCapacity) {
  const auto pool = std::make_shared<BufferPool>(HostMemory(), 1 << 20);
  const void* first = Must(pool->Allocate(kFloat32, {1000})).data();
  const Counters before = ReadCounters();
  EXPECT_EQ(Must(pool->Allocate(kFloat32, {990})).data(), first);
  EXPECT_EQ((ReadCounters() - before).allocations, 0);
  for (int i = 0; i < 2; ++i) Must(pool->Allocate(kFloat32, {1 << 20}));
  EXPECT_EQ((ReadCounters() - before).allocations, 2);
}

TEST(Constant, IsMadeAgainOnlyWhenNobodyKeptIt) {
  int loads = 0;
  int packs = 0;
  const ConstantPtr constant = Must(Constant::FromRecipe(kFloat32, {100000}, [&] {
    ++loads;
    return Tensor::Zeros(kFloat32, {100000});
  }));
  const auto pack = [&](const Tensor& value) -> Result<Tensor> {
    ++packs;
    return value.CopyToHost();
  };
  EXPECT_EQ(loads, 0);
  auto packed = Must(constant->Derived("packed", pack));
  EXPECT_EQ(Must(constant->Derived("packed", pack)), packed);
  EXPECT_THAT((std::vector{loads, packs}), ElementsAre(1, 1));
  packed.reset();
  Must(constant->Derived("packed", pack));
  EXPECT_THAT((std::vector{loads, packs}), ElementsAre(2, 2));
}

}  // namespace
}  // namespace weir
