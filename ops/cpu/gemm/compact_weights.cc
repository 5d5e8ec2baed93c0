#include "weir/ops/cpu/gemm/compact_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/half.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

// What only the values can tell.
struct Header {
  WeightFormat format;
  CompactPanels panels;
};

// Where a weight of `column` lies in a block of bytes or nibbles, in bits from the first chunk.
int64_t BitOf(WeightFormat format, int64_t row, int64_t column, int64_t panel_width) {
  const int64_t chunk = row / kChunkRows * kChunkRows * panel_width * BitsOf(format);
  const int64_t half = row % kChunkRows / 4;
  return chunk + 8 * (4 * column + row % 4) +
         half * (format == WeightFormat::kNibbles ? 4 : 32 * panel_width);
}

// From eight nibbles in order to those of the first four, each with that of the other four above
// it.
uint32_t Interleaved(uint32_t nibbles) {
  const auto swap = [&](uint32_t mask, int distance) {
    const uint32_t change = (nibbles ^ nibbles >> distance) & mask;
    nibbles ^= change | change << distance;
  };
  swap(0x0000ff00, 8);
  swap(0x00f000f0, 4);
  return nibbles;
}

std::span<const float> FloatsIn(const Tensor& tensor) {
  return {static_cast<const float*>(tensor.data()), static_cast<size_t>(tensor.num_elements())};
}

template <typename Half>
bool AllFit(const Tensor& floats) {
  return std::ranges::all_of(FloatsIn(floats),
                             [](float x) { return static_cast<float>(Half(x)) == x; });
}

}  // namespace

class CompactWeights::Packer {
 public:
  // `values` has half as many elements as `shape` if they are the Encoding's nibbles.
  Packer(const Shape& shape, const Tensor& values, const Tensor& scales, const Tensor& zeros,
         int depth_axis, int64_t panel_width)
      : shape_(shape),
        values_(values),
        paired_(values.num_elements() != shape.num_elements()),
        scales_(scales),
        zeros_(zeros),
        depth_axis_(depth_axis),
        panel_width_(panel_width),
        depth_(shape[depth_axis]),
        sign_(values.dtype() == kInt8 ? 128 : 0) {
    ChooseFormat();
    CompactPanels& panels = header_.panels;
    panels.columns = shape[1 - depth_axis];
    panels.blocks = scales.shape()[depth_axis];
    panels.block_rows =
        panels.blocks == 1 ? RoundedUp(depth_, RoundedGroup::kSize) : depth_ / panels.blocks;
    panels.scales = AllFit<BFloat16>(scales)  ? kBFloat16
                    : AllFit<Float16>(scales) ? kFloat16
                                              : kFloat32;
    panels.head_bytes =
        panel_width * (static_cast<int64_t>(SizeOf(panels.scales)) + (panels.has_zeros ? 4 : 0));
    panels.block_bytes =
        panels.head_bytes + panel_width * panels.block_rows * BitsOf(header_.format) / 8;
    panels.panel_bytes = panels.blocks * panels.block_bytes;
  }

  Result<Tensor> Pack(ThreadPool& pool) const {
    const CompactPanels& panels = header_.panels;
    const int64_t count = Ceiling(panels.columns, panel_width_), size = count * panels.panel_bytes;
    WEIR_ASSIGN_OR_RETURN(Tensor packed,
                          Allocate(HostMemory(), kUInt8, {size + int64_t{sizeof(Header)}}));
    auto* to = static_cast<uint8_t*>(packed.mutable_data());
    SplitByBytes(pool, count, 16 * panels.panel_bytes)
        .Run(pool, [&](int, int64_t begin, int64_t end) {
          for (int64_t i = begin * panels.blocks; i < end * panels.blocks; ++i)
            PackBlock(i / panels.blocks * panel_width_, i % panels.blocks,
                      to + i * panels.block_bytes);
        });
    std::memcpy(to + size, &header_, sizeof(header_));
    return packed;
  }

 private:
  // Bytes that span no more than 16 values are nibbles, whatever their dtype.
  void ChooseFormat() {
    if (kHalves.contains(values_.dtype())) {
      header_.format =
          values_.dtype() == kFloat16 ? WeightFormat::kFloat16 : WeightFormat::kBFloat16;
      return;
    }
    const auto* bytes = static_cast<const uint8_t*>(values_.data());
    const int64_t count = paired_ ? 0 : values_.num_elements();
    const auto sign = static_cast<uint8_t>(sign_);
    uint8_t lowest = paired_ ? 0 : 255, highest = 0;
#pragma omp simd reduction(min : lowest) reduction(max : highest)
    for (int64_t i = 0; i < count; ++i) {
      const uint8_t byte = bytes[i] ^ sign;
      lowest = byte < lowest ? byte : lowest;
      highest = byte > highest ? byte : highest;
    }
    header_.format = highest - lowest < 16 ? WeightFormat::kNibbles : WeightFormat::kBytes;
    lowest_ = lowest;
    const std::span<const float> zeros = FloatsIn(zeros_);
    const float zero = Shifted(zeros[0]);
    header_.panels.has_zeros = std::ranges::count(zeros, zeros[0]) != std::ssize(zeros) ||
                               zero != std::floor(zero) || std::abs(zero) > 255;
    header_.panels.zero = header_.panels.has_zeros ? 0 : static_cast<int>(zero);
  }

  // Values are stored from 0 up.
  float Shifted(float zero) const { return zero + static_cast<float>(sign_ - lowest_); }

  int64_t PlaceIn(const Shape& shape, int64_t row, int64_t column) const {
    return depth_axis_ == 0 ? row * shape[1] + column : column * shape[1] + row;
  }

  void PackBlock(int64_t left, int64_t block, uint8_t* to) const {
    const CompactPanels& panels = header_.panels;
    std::memset(to, 0, panels.block_bytes);
    uint8_t* chunks = to + panels.head_bytes;
    const int64_t top = block * panels.block_rows, rows = std::min(panels.block_rows, depth_ - top);
    const int64_t sharing = panels.columns / scales_.shape()[1 - depth_axis_];
    const int64_t step = PlaceIn(shape_, 1, 0);
    for (int64_t j = 0; j < std::min(panel_width_, panels.columns - left); ++j) {
      const int64_t own = PlaceIn(scales_.shape(), block, (left + j) / sharing);
      const float scale = FloatsIn(scales_)[own];
      if (panels.scales == kFloat32) reinterpret_cast<float*>(to)[j] = scale;
      if (panels.scales == kFloat16) reinterpret_cast<Float16*>(to)[j] = Float16(scale);
      if (panels.scales == kBFloat16) reinterpret_cast<BFloat16*>(to)[j] = BFloat16(scale);
      if (panels.has_zeros)
        reinterpret_cast<float*>(chunks)[j - panel_width_] = Shifted(FloatsIn(zeros_)[own]);
      const int64_t first = PlaceIn(shape_, top, left + j);
      if (BitsOf(header_.format) == 16) {
        const auto* halves = static_cast<const uint16_t*>(values_.data()) + first;
        for (int64_t k = 0; k < rows; ++k)
          reinterpret_cast<uint16_t*>(chunks)[k * panel_width_ + j] = halves[k * step];
      } else if (paired_) {
        for (int64_t chunk = 0; chunk < rows / kChunkRows; ++chunk) {
          reinterpret_cast<uint32_t*>(chunks)[chunk * panel_width_ + j] =
              Interleaved(static_cast<const uint32_t*>(values_.data())[first / kChunkRows + chunk]);
        }
      } else {
        PackColumn(static_cast<const uint8_t*>(values_.data()) + first, step, rows, j, chunks);
      }
    }
  }

  void PackColumn(const uint8_t* bytes, int64_t step, int64_t rows, int64_t column,
                  uint8_t* chunks) const {
    for (int64_t k = 0; k < rows; k += 4) {
      uint32_t quad = 0;
      for (int64_t i = 0; i < std::min<int64_t>(4, rows - k); ++i)
        quad |= static_cast<uint32_t>((bytes[(k + i) * step] ^ sign_) - lowest_) << 8 * i;
      const int64_t bit = BitOf(header_.format, k, column, panel_width_);
      reinterpret_cast<uint32_t*>(chunks)[bit / 32] |= quad << bit % 32;
    }
  }

  const Shape& shape_;
  const Tensor& values_;
  const bool paired_;
  const Tensor& scales_;
  const Tensor& zeros_;
  const int depth_axis_;
  const int64_t panel_width_;
  const int64_t depth_;
  const int sign_;
  int lowest_ = 0;
  Header header_{};
};

Result<std::optional<CompactWeights>> CompactWeights::Pack(const Constant& matrix, int depth_axis,
                                                           ThreadPool& pool) {
  const Encoding& encoding = *matrix.encoding();
  CompactWeights weights;
  weights.panel_width_ = FindTileLoops().panel_width;
  const int64_t blocks = encoding.scales->shape()[depth_axis];
  if (blocks > 1 && matrix.shape()[depth_axis] / blocks % kChunkRows != 0)
    return std::optional<CompactWeights>();

  std::string key =
      absl::StrCat("compact panels ", weights.panel_width_, " ", depth_axis, matrix.shape());
  encoding.scales->AppendIdentity(key);
  encoding.zeros->AppendIdentity(key);
  const bool paired = encoding.nibbles && depth_axis == 1 && matrix.shape()[1] % kChunkRows == 0;
  WEIR_ASSIGN_OR_RETURN(weights.packed_,
                        (paired ? encoding.nibbles : encoding.values)
                            ->Derived(key, [&](const Tensor& values) -> Result<Tensor> {
                              WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> scales,
                                                    encoding.scales->Load());
                              WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> zeros,
                                                    encoding.zeros->Load());
                              return Packer(matrix.shape(), values, *scales, *zeros, depth_axis,
                                            weights.panel_width_)
                                  .Pack(pool);
                            }));
  const auto* data = static_cast<const uint8_t*>(weights.packed_->data());
  Header header{};
  std::memcpy(&header, data + weights.packed_->num_bytes() - sizeof(header), sizeof(header));
  weights.panels_ = header.panels;
  weights.panels_.data = data;
  weights.loops_ = FindCompactLoops(header.format);
  weights.rounds_ = encoding.may_round && weights.loops_.round != nullptr &&
                    header.panels.block_rows % RoundedGroup::kSize == 0;
  return std::optional(std::move(weights));
}

CompactPanels CompactWeights::PanelsOf(Stretch columns) const {
  CompactPanels panels = panels_;
  panels.data += columns.begin / panel_width_ * panels.panel_bytes;
  panels.columns = columns.size();
  return panels;
}

}  // namespace weir::cpu
