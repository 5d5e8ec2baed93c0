#include "weir/ops/cpu/gemm/compact_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/gemm/packed_memory.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/cast_loops.h"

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

// The floats in 16 bits if that changes none, or else as they are.
Result<Tensor> Narrowest(const Tensor& floats) {
  const int64_t count = floats.num_elements();
  for (const DType dtype : {kBFloat16, kFloat16}) {
    WEIR_ASSIGN_OR_RETURN(Tensor narrow, Allocate(HostMemory(), dtype, floats.shape()));
    const UnaryLoop there = FindCastLoop(kFloat32, dtype), back = FindCastLoop(dtype, kFloat32);
    std::array<float, 1024> again;
    bool same = true;
    for (int64_t first = 0; same && first < count; first += std::ssize(again)) {
      const int64_t size = std::min(std::ssize(again), count - first);
      const float* part = FloatsIn(floats).data() + first;
      there(part, At(narrow.mutable_data(), first, 2), size, 0);
      back(At(narrow.data(), first, 2), again.data(), size, 0);
      same = std::memcmp(part, again.data(), size * sizeof(float)) == 0;
    }
    if (same) return narrow;
  }
  return floats;
}

}  // namespace

class CompactWeights::Packer {
 public:
  // It takes either the values or the Encoding's nibbles, which it reads from their file as it
  // goes.
  Packer(const Shape& shape, const Tensor& values, const Constant* nibbles, const Tensor& scales,
         const Tensor& zeros, int depth_axis, int64_t panel_width)
      : shape_(shape),
        values_(values),
        nibbles_(nibbles),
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
    panels.scales = scales.dtype();
    panels.head_bytes =
        panel_width * (static_cast<int64_t>(SizeOf(panels.scales)) + (panels.has_zeros ? 4 : 0));
    panels.block_bytes =
        panels.head_bytes + panel_width * panels.block_rows * BitsOf(header_.format) / 8;
    panels.panel_bytes = panels.blocks * panels.block_bytes;
  }

  Result<Tensor> Pack(ThreadPool& pool) const {
    const CompactPanels& panels = header_.panels;
    const int64_t count = Ceiling(panels.columns, panel_width_), size = count * panels.panel_bytes;
    WEIR_ASSIGN_OR_RETURN(Tensor packed, AllocatePacked(size + int64_t{sizeof(Header)}, pool));
    auto* to = static_cast<uint8_t*>(packed.mutable_data());
    const WorkSplit split = SplitByBytes(pool, count, 16 * panels.panel_bytes);
    std::vector<Status> outcomes(split.parts());
    split.Run(pool, [&](int part, int64_t begin, int64_t end) {
      outcomes[part] = PackPanels({begin, end}, to);
    });
    for (const Status& outcome : outcomes) WEIR_RETURN_IF_ERROR(outcome);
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
    const int64_t count = nibbles_ != nullptr ? 0 : values_.num_elements();
    const auto sign = static_cast<uint8_t>(sign_);
    uint8_t lowest = nibbles_ != nullptr ? 0 : 255, highest = 0;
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

  Status PackPanels(Stretch wanted, uint8_t* to) const {
    const CompactPanels& panels = header_.panels;
    const int64_t column_bytes = depth_ / 2,
                  together = std::max<int64_t>(kGrainBytes / panels.panel_bytes, 1);
    std::vector<uint32_t> words(nibbles_ != nullptr ? together * panel_width_ * depth_ / kChunkRows
                                                    : 0);
    for (int64_t panel = wanted.begin; panel < wanted.end; ++panel) {
      const int64_t left = panel * panel_width_,
                    read = (panel - wanted.begin) % together * panel_width_;
      if (nibbles_ != nullptr && read == 0) {
        const int64_t columns = std::min(together * panel_width_, panels.columns - left);
        WEIR_RETURN_IF_ERROR(
            nibbles_->part_reader()(left * column_bytes, columns * column_bytes, words.data()));
      }
      const void* values = nibbles_ != nullptr ? At(words.data(), read, column_bytes)
                                               : At(values_.data(), PlaceIn(shape_, 0, left),
                                                    SizeOf(values_.dtype()));
      for (int64_t block = 0; block < panels.blocks; ++block)
        PackBlock(values, left, block,
                  to + panel * panels.panel_bytes + block * panels.block_bytes);
    }
    return {};
  }

  // `values` begins with column `left`.
  void PackBlock(const void* values, int64_t left, int64_t block, uint8_t* to) const {
    const CompactPanels& panels = header_.panels;
    std::memset(to, 0, panels.block_bytes);
    const int64_t width = panel_width_, columns = std::min(width, panels.columns - left);
    uint8_t* chunks = to + panels.head_bytes;
    if (panels.scales == kFloat32) {
      PackHead<float>(scales_, left, block, to);
    } else {
      PackHead<uint16_t>(scales_, left, block, to);
    }
    if (panels.has_zeros) {
      float* zeros = reinterpret_cast<float*>(chunks) - width;
      PackHead<float>(zeros_, left, block, zeros);
      for (float& zero : std::span(zeros, columns)) zero = Shifted(zero);
    }
    const int64_t top = block * panels.block_rows, rows = std::min(panels.block_rows, depth_ - top);
    const int64_t first = PlaceIn(shape_, top, 0), down = PlaceIn(shape_, 1, 0),
                  across = PlaceIn(shape_, 0, 1);
    if (BitsOf(header_.format) == 16) {
      const Loop outer{rows, {down, width}}, inner{columns, {across, 1}};
      FindCopyLoop(kFloat16, outer, inner)(At(values, first, 2), chunks, outer, inner);
    } else if (nibbles_ != nullptr) {
      auto* words = reinterpret_cast<uint32_t*>(chunks);
      const auto* from = static_cast<const uint32_t*>(values) + first / kChunkRows;
      for (int64_t chunk = 0; chunk < rows / kChunkRows; ++chunk) {
        for (int64_t j = 0; j < columns; ++j)
          words[chunk * width + j] = from[j * (across / kChunkRows) + chunk];
      }
#pragma omp simd
      for (int64_t i = 0; i < rows / kChunkRows * width; ++i) words[i] = Interleaved(words[i]);
    } else {
      for (int64_t j = 0; j < columns; ++j)
        PackColumn(static_cast<const uint8_t*>(values) + first + j * across, down, rows, j, chunks);
    }
  }

  // The scales or the zeros of one block.
  template <typename T>
  void PackHead(const Tensor& all, int64_t left, int64_t block, void* to) const {
    const Shape& shape = all.shape();
    const int64_t columns = header_.panels.columns, sharing = columns / shape[1 - depth_axis_],
                  across = PlaceIn(shape, 0, 1);
    const T* row = static_cast<const T*>(all.data()) + PlaceIn(shape, block, 0);
    for (int64_t j = left; j < std::min(left + panel_width_, columns); ++j)
      static_cast<T*>(to)[j - left] = row[(sharing == 1 ? j : j / sharing) * across];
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
  const Constant* const nibbles_;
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
  const bool streams = encoding.nibbles && encoding.nibbles->part_reader() && depth_axis == 1 &&
                       matrix.shape()[1] % kChunkRows == 0;
  // The form belongs to a constant that has to be loaded anyway.
  const ConstantPtr& owner = streams ? encoding.scales : encoding.values;
  (streams ? encoding.nibbles : encoding.scales)->AppendIdentity(key);
  encoding.zeros->AppendIdentity(key);
  const auto pack = [&](const Tensor& loaded) -> Result<Tensor> {
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> wide, encoding.scales->Load());
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> zeros, encoding.zeros->Load());
    WEIR_ASSIGN_OR_RETURN(const Tensor scales, Narrowest(*wide));
    const Tensor values = streams ? Tensor() : loaded;
    return Packer(matrix.shape(), values, streams ? encoding.nibbles.get() : nullptr, scales,
                  *zeros, depth_axis, weights.panel_width_)
        .Pack(pool);
  };
  WEIR_ASSIGN_OR_RETURN(weights.packed_, owner->Derived(key, pack));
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
