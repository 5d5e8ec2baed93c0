#include "weir/formats/dlpack.h"

#include <functional>

#include "dlpack/dlpack.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using Versioned = DLManagedTensorVersioned;
using testing::ElementsAre;

// Another library's float32[2,1,3], which begins at the second of its values.
class DLPackTest : public testing::Test {
 protected:
  Versioned Foreign() {
    return {.version = {1, 1},
            .manager_ctx = &deletions_,
            .deleter = [](Versioned* self) { ++*static_cast<int*>(self->manager_ctx); },
            .dl_tensor = {values_, {kDLCPU, 0}, 3, {kDLFloat, 32, 1}, sizes_, strides_, 4}};
  }

  float values_[7] = {0, 1, 2, 3, 4, 5, 6};
  int64_t sizes_[3] = {2, 1, 3};
  int64_t strides_[3] = {3, 99, 1};  // That of an axis of size 1 means nothing.
  int deletions_ = 0;
};

TEST_F(DLPackTest, AnImportSharesTheElementsUntilItsLastCopyIsGone) {
  Versioned foreign = Foreign();
  Tensor tensor = Must(FromDLPack(&foreign));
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
  DLManagedTensor foreign = {Foreign().dl_tensor};
  foreign.dl_tensor.strides = nullptr;
  foreign.dl_tensor.data = nullptr;
  EXPECT_EQ(Must(FromDLPack(&foreign)).shape(), Shape({2, 0, 3}));
}

TEST_F(DLPackTest, ARefusedImportIsDeletedOnce) {
  int64_t transposed[] = {1, 1, 2}, negative[] = {2, -1, 3};
  const std::pair<std::function<void(Versioned&)>, const char*> cases[] = {
      {[](Versioned& v) { v.version.major = 2; }, "version is 2.1"},
      {[](Versioned& v) { v.dl_tensor.dtype.lanes = 4; }, "4 lanes"},
      {[](Versioned& v) { v.dl_tensor.dtype.bits = 8; }, "type code 2 with 8 bits"},
      {[](Versioned& v) { v.dl_tensor.device.device_type = kDLROCM; }, "device 0 of type 10"},
      {[](Versioned& v) { v.dl_tensor.ndim = -1; }, "rank -1"},
      {[](Versioned& v) { v.dl_tensor.byte_offset = 1; }, "aligned"},
      {[](Versioned& v) { v.dl_tensor.data = nullptr; }, "null pointer"},
      {[&](Versioned& v) { v.dl_tensor.shape = negative; }, "[2,?,3]"},
      {[&](Versioned& v) { v.dl_tensor.strides = transposed; }, "strides [1,1,2]"},
  };
  for (const auto& [spoil, message] : cases) {
    Versioned foreign = Foreign();
    spoil(foreign);
    EXPECT_THAT(FromDLPack(&foreign), FailsWith(message));
    EXPECT_EQ(std::exchange(deletions_, 0), 1) << message;
  }
  EXPECT_THAT(FromDLPack(static_cast<DLManagedTensor*>(nullptr)), FailsWith("null"));
}

TEST_F(DLPackTest, AnExportKeepsTheElementsAlive) {
  auto* exported = Must(ToDLPack(Tensor::Adopt(values_, {2, 3}, [&] { ++deletions_; })));
  const DLTensor& array = exported->dl_tensor;
  EXPECT_EQ(array.data, values_);
  EXPECT_THAT(std::span(array.shape, array.ndim), ElementsAre(2, 3));
  EXPECT_THAT(std::span(array.strides, array.ndim), ElementsAre(3, 1));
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
