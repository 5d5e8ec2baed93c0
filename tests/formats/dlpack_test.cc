#include "weir/formats/dlpack.h"

#include <functional>

#include "weir/formats/dlpack_layout.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using dlpack::Family;
using dlpack::Place;
using dlpack::Versioned;
using testing::ElementsAre;

// Another library's float32[2,1,3], which begins at the second of its values.
class DLPackTest : public testing::Test {
 protected:
  Versioned Foreign() {
    return {.major = 1,
            .minor = 1,
            .owner = &deletions_,
            .deleter = [](Versioned* self) { ++*static_cast<int*>(self->owner); },
            .array = {values_, Place::kHost, 0, 3, Family::kFloat, 32, 1, sizes_, strides_, 4}};
  }

  static Result<Tensor> Import(Versioned& foreign) {
    return FromDLPack(reinterpret_cast<DLManagedTensorVersioned*>(&foreign));
  }

  float values_[7] = {0, 1, 2, 3, 4, 5, 6};
  int64_t sizes_[3] = {2, 1, 3};
  int64_t strides_[3] = {3, 99, 1};  // That of an axis of size 1 means nothing.
  int deletions_ = 0;
};

TEST_F(DLPackTest, AnImportSharesTheElementsUntilItsLastCopyIsGone) {
  Versioned foreign = Foreign();
  Tensor tensor = Must(Import(foreign));
  EXPECT_EQ(tensor.mutable_data(), values_ + 1);
  EXPECT_EQ(tensor.shape(), Shape({2, 1, 3}));
  Tensor flat = tensor.Reshaped({6});
  tensor = {};
  EXPECT_THAT(Elements(flat), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(deletions_, 0);
  flat = {};
  EXPECT_EQ(deletions_, 1);
}

TEST_F(DLPackTest, AnImportNeedsNoStridesNoDeleterAndIfEmptyNoData) {
  sizes_[1] = 0;
  dlpack::Managed foreign = {Foreign().array};
  foreign.array.strides = nullptr;
  foreign.array.data = nullptr;
  EXPECT_EQ(Must(FromDLPack(reinterpret_cast<DLManagedTensor*>(&foreign))).shape(),
            Shape({2, 0, 3}));
}

TEST_F(DLPackTest, ARefusedImportIsDeletedOnce) {
  int64_t transposed[] = {1, 1, 2}, negative[] = {2, -1, 3};
  const std::pair<std::function<void(Versioned&)>, const char*> cases[] = {
      {[](Versioned& v) { v.major = 2; }, "version is 2.1"},
      {[](Versioned& v) { v.array.lanes = 4; }, "4 lanes"},
      {[](Versioned& v) { v.array.bits = 8; }, "type code 2 with 8 bits"},
      {[](Versioned& v) { v.array.place = Place{10}; }, "device 0 of type 10"},
      {[](Versioned& v) { v.array.rank = -1; }, "rank -1"},
      {[](Versioned& v) { v.array.byte_offset = 1; }, "aligned"},
      {[](Versioned& v) { v.array.data = nullptr; }, "null pointer"},
      {[&](Versioned& v) { v.array.sizes = negative; }, "[2,?,3]"},
      {[&](Versioned& v) { v.array.strides = transposed; }, "strides [1,1,2]"},
  };
  for (const auto& [spoil, message] : cases) {
    Versioned foreign = Foreign();
    spoil(foreign);
    EXPECT_THAT(Import(foreign), FailsWith(message));
    EXPECT_EQ(std::exchange(deletions_, 0), 1) << message;
  }
  EXPECT_THAT(FromDLPack(static_cast<DLManagedTensor*>(nullptr)), FailsWith("null"));
}

TEST_F(DLPackTest, AnExportKeepsTheElementsAlive) {
  auto* exported = reinterpret_cast<dlpack::Managed*>(
      Must(ToDLPack(Tensor::Adopt(values_, {2, 3}, [&] { ++deletions_; }))));
  const dlpack::Array& array = exported->array;
  EXPECT_EQ(array.data, values_);
  EXPECT_THAT(std::span(array.sizes, array.rank), ElementsAre(2, 3));
  EXPECT_THAT(std::span(array.strides, array.rank), ElementsAre(3, 1));
  EXPECT_EQ(deletions_, 0);
  exported->deleter(exported);
  EXPECT_EQ(deletions_, 1);
}

TEST_F(DLPackTest, EveryNumericDTypeAndTheDeviceComeBack) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64, kInt8, kInt16, kInt32, kInt64,
                            kUInt8, kUInt16, kUInt32, kUInt64, kBool}) {
    const Tensor scalar = Tensor::Zeros(dtype, {});
    const Tensor back = Must(FromDLPack(Must(ToDLPack(scalar))));
    EXPECT_EQ(back.dtype(), dtype);
    EXPECT_EQ(back.data(), scalar.data());
  }
  EXPECT_EQ(Must(FromDLPack(Must(ToDLPack(Tensor::Borrow(values_, {7}, kGpu))))).device(), kGpu);
  EXPECT_THAT(ToDLPack(Tensor::Zeros(kString, {1})), FailsWith("no type for string"));
  EXPECT_THAT(ToDLPack(Tensor()), FailsWith("never given a value"));
}

TEST_F(DLPackTest, ReadOnlyElementsStaySo) {
  const Tensor constant = Tensor::Borrow(static_cast<const float*>(values_), {7});
  EXPECT_FALSE(Must(FromDLPack(Must(ToDLPackVersioned(constant)))).writable());
  EXPECT_THAT(ToDLPack(constant), FailsWith("ToDLPackVersioned"));
}

}  // namespace
}  // namespace weir
