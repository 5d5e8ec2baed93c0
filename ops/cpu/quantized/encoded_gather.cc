// Gathers rows of a table that stays in memory as small as its Encoding allows.

#include <algorithm>
#include <memory>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/indices.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/cast_loops.h"
#include "weir/ops/gather.h"

namespace weir::cpu {
namespace {

// The values as they are, or two to a byte if all are nibbles of their own sign. The low half of a
// row's bytes then has the first half of the row.
Result<Tensor> Narrowest(const Tensor& values) {
  const int64_t rows = values.shape()[0], half = values.shape()[1] / 2;
  const std::span bytes(static_cast<const uint8_t*>(values.data()), values.num_bytes());
  const uint8_t offset = values.dtype() == kInt8 ? 8 : 0;
  const auto is_nibble = [=](uint8_t byte) { return static_cast<uint8_t>(byte + offset) < 16; };
  if (SizeOf(values.dtype()) != 1 || values.shape()[1] % 2 != 0 ||
      !std::ranges::all_of(bytes, is_nibble))
    return values;
  WEIR_ASSIGN_OR_RETURN(Tensor packed, Allocate(HostMemory(), kUInt8, {rows, half}));
  auto* to = static_cast<uint8_t*>(packed.mutable_data());
  for (const uint8_t* row = bytes.data(); row != bytes.data() + bytes.size(); row += 2 * half) {
    for (int64_t j = 0; j < half; ++j)
      *to++ = ((row[j] + offset) & 0xf) | (row[half + j] + offset) << 4;
  }
  return packed;
}

class EncodedGather final : public Kernel {
 public:
  EncodedGather(const Problem& problem, ThreadPool& pool)
      : shape_(problem.input(0).shape),
        index_dtype_(problem.input(1).dtype),
        picks_(problem.input(1).shape.num_elements()),
        pool_(pool),
        split_(SplitByBytes(pool, picks_, 16 * shape_[1])) {
    needs_.unread_inputs = {0, 2};
  }

  Status Prepare(const Encoding& encoding) {
    WEIR_ASSIGN_OR_RETURN(values_, encoding.values->Derived("narrowest rows", Narrowest));
    WEIR_ASSIGN_OR_RETURN(scales_, encoding.scales->Load());
    WEIR_ASSIGN_OR_RETURN(zeros_, encoding.zeros->Derived("one if alike", OneIfAlike));
    widen_ = FindCastLoop(encoding.values->dtype(), kFloat32, /*truncate=*/false);
    offset_ = encoding.values->dtype() == kInt8 ? 8 : 0;
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    const Indices indices{args.inputs[1], index_dtype_};
    WEIR_RETURN_IF_ERROR(CheckSubscripts("indices", indices, picks_, {shape_[0]}));
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        WidenRow(indices[i], args.output<float>(0) + i * shape_[1]);
    });
    return {};
  }

 private:
  static Result<Tensor> OneIfAlike(const Tensor& zeros) {
    const std::span all(static_cast<const float*>(zeros.data()), zeros.num_elements());
    return std::ranges::count(all, all[0]) == std::ssize(all) ? Tensor::Scalar(all[0]) : zeros;
  }

  void WidenRow(int64_t row, float* to) const {
    const int64_t width = shape_[1], stored = values_->shape()[1];
    const auto* bytes =
        static_cast<const uint8_t*>(At(values_->data(), row * stored, SizeOf(values_->dtype())));
    if (stored == width) {
      widen_(bytes, to, width, 0);
    } else {
#pragma omp simd
      for (int64_t j = 0; j < stored; ++j) {
        to[j] = static_cast<float>((bytes[j] & 0xf) - offset_);
        to[stored + j] = static_cast<float>((bytes[j] >> 4) - offset_);
      }
    }
    const int64_t blocks = scales_->shape()[1], length = width / blocks;
    const int64_t first = row / (shape_[0] / scales_->shape()[0]) * blocks;
    for (int64_t block = first; block < first + blocks; ++block, to += length) {
      const float scale = static_cast<const float*>(scales_->data())[block];
      const float zero =
          static_cast<const float*>(zeros_->data())[zeros_->num_elements() == 1 ? 0 : block];
#pragma omp simd
      for (int64_t j = 0; j < length; ++j) to[j] = (to[j] - zero) * scale;
    }
  }

  const Shape shape_;
  const DType index_dtype_;
  const int64_t picks_;
  ThreadPool& pool_;
  const WorkSplit split_;
  std::shared_ptr<const Tensor> values_;
  std::shared_ptr<const Tensor> scales_;
  std::shared_ptr<const Tensor> zeros_;
  UnaryLoop widen_ = nullptr;
  int offset_ = 0;
};

void OfferEncodedGather(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const ConstantPtr& table = problem.input(0).constant;
  if (table == nullptr || table->encoding() == nullptr ||
      problem.params<GatherOptions>().batch_axes != 0 ||
      ToIntegers(*problem.input(2).constant->held())[0] % 2 != 0) {
    return;
  }
  const auto prepare = [&]() -> Result<std::unique_ptr<Kernel>> {
    auto kernel = std::make_unique<EncodedGather>(problem, pool);
    WEIR_RETURN_IF_ERROR(kernel->Prepare(*table->encoding()));
    return kernel;
  };
  candidates.push_back({.name = "weir:encoded_gather", .prepare = prepare, .cost = Cost::kSuited});
}

constexpr CpuKernels kEncodedGatherRows[] = {{"GatherV2", OfferEncodedGather}};

}  // namespace

std::span<const CpuKernels> EncodedGatherKernels() { return kEncodedGatherRows; }

}  // namespace weir::cpu
