#include "weir/ops/cpu/gemm.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <utility>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

// A block of the first factor, of up to 256 KiB, stays in L2 while the panels of a block of the
// second pass by it.
constexpr int64_t kBlockDepth = 512;
constexpr int64_t kBlockRows = 132;
constexpr int64_t kBlockColumns = 256;

// The offsets along a dense row, which most products would otherwise make for themselves.
constexpr auto kInOrder = [] {
  std::array<int32_t, kBlockDepth> offsets{};
  std::iota(offsets.begin(), offsets.end(), 0);
  return offsets;
}();

template <typename T>
Strided<T> From(Strided<T> matrix, int64_t row, int64_t column) {
  if (matrix.data != nullptr)
    matrix.data += row * matrix.row_stride + column * matrix.column_stride;
  return matrix;
}

TileEpilogue From(TileEpilogue epilogue, int64_t row, int64_t column) {
  if (epilogue.bias != nullptr) epilogue.bias += column;
  epilogue.term = From(epilogue.term, row, column);
  return epilogue;
}

void Activate(const GemmOperands& operands, Strided<float> c, int64_t rows, int64_t columns) {
  if (operands.activation == nullptr) return;
  if (c.row_stride == columns) columns *= std::exchange(rows, 1);
  for (int64_t i = 0; i < rows; ++i, c.data += c.row_stride) {
    operands.activation(c.data, c.data, columns, operands.alpha);
  }
}

}  // namespace

bool IsPointwise(const WindowGeometry& geometry) {
  const auto plain = [](const Sweep& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.output == axis.input;
  };
  return geometry.groups == 1 && plain(geometry.height) && plain(geometry.width);
}

ProductGeometry PointwiseProduct(const WindowGeometry& geometry) {
  const int64_t depth = geometry.in_channels, columns = geometry.out_channels;
  return {geometry.batch * geometry.out_pixels(), depth, columns, {depth, 1}, {columns, 1}};
}

Result<std::shared_ptr<const Tensor>> PackPanels(const Constant& b, const ProductGeometry& geometry,
                                                 ThreadPool& pool) {
  // A band of rows at a time, so that each line of the source is read once.
  constexpr int64_t kBandRows = 64;
  const TileLoops loops = FindTileLoops();
  const int64_t depth = geometry.depth, columns = geometry.columns;
  const int64_t down = geometry.b_strides[0], across = geometry.b_strides[1];
  const int64_t matrices = b.shape().num_elements() / (depth * columns);
  const int64_t size = loops.PackedSize(depth, columns), bands = Ceiling(depth, kBandRows);
  const std::string key = absl::StrCat("panels ", loops.panel_width, " ", depth, " ", across);
  return b.Derived(key, [&](const Tensor& value) {
    Result<Tensor> packed = Allocate(HostMemory(), kFloat32, {matrices, size});
    if (!packed.ok()) return packed;
    SplitByBytes(pool, matrices * bands, size / bands)
        .Run(pool, [&](int, int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t matrix = i / bands, first = i % bands * kBandRows;
            const float* from = static_cast<const float*>(value.data()) + matrix * depth * columns;
            Panels to = loops.PanelsAt(static_cast<float*>(packed->mutable_data()), depth, columns);
            to.data += matrix * size + first * to.row_stride;
            loops.pack({from + first * down, down, across}, std::min(kBandRows, depth - first), to);
          }
        });
    return packed;
  });
}

bool Gemm::Takes(const ProductGeometry& geometry) {
  return std::min({geometry.rows, geometry.depth, geometry.columns}) > 0 &&
         std::ranges::max(geometry.a_strides) <= std::numeric_limits<int32_t>::max() / kBlockDepth;
}

Gemm::Gemm(const ProductGeometry& geometry, int64_t matrices, ThreadPool& pool)
    : geometry_(geometry),
      pool_(pool),
      grid_{{geometry.rows, 1}, {geometry.columns, loops_.panel_width}},
      depth_(Cut::AtMost(kBlockDepth, geometry.depth, 1)) {
  ShareOut(matrices);
  const auto [down, across] =
      CopiesA() ? std::array<int64_t, 2>{depth_.longest(), 1} : geometry.a_strides;
  row_offsets_ = OffsetsOf({{std::min(kBlockRows, grid_.rows.longest()), down}});
  if (across != 1) depth_offsets_ = OffsetsOf({{depth_.longest(), across}});
}

// Unless there are many matrices, they are cut so that each thread gets as many tasks.
void Gemm::ShareOut(int64_t matrices) {
  const double work = static_cast<double>(matrices * grid_.TaskCost()) * geometry_.depth;
  const auto threads =
      static_cast<int64_t>(std::clamp<double>(work / (4 * kGrainWork), 1, pool_.threads()));
  if (matrices < 8 * threads) grid_ = grid_.SharedAmong(threads / std::gcd(matrices, threads));
  tasks_ = WorkSplit(pool_, matrices * grid_.tasks(), matrices * grid_.tasks() / threads);
}

Result<bool> Gemm::Pack(const Constant& b) {
  const int64_t depth = geometry_.depth, columns = geometry_.columns;
  const int64_t matrices = b.shape().num_elements() / (depth * columns);
  const int64_t size = loops_.PackedSize(depth, columns);
  if (columns == 1 && ByDots()) return false;
  if (size > 2 * depth * columns && matrices * size * sizeof(float) > kGrainBytes) return false;

  WEIR_ASSIGN_OR_RETURN(packed_, PackPanels(b, geometry_, pool_));
  return true;
}

// One column would fill one lane of a tile, and a few rows do not pay for transposing `b`.
bool Gemm::ByDots() const {
  const auto& [rows, depth, columns, a_strides, b_strides] = geometry_;
  return packed_ == nullptr && depth >= 32 && a_strides[1] == 1 && b_strides[0] == 1 &&
         (columns == 1 || rows <= 3);
}

// A tile of a transposed `a` takes a little from each of many lines, which soon leave L1.
bool Gemm::CopiesA() const {
  return geometry_.a_strides[1] > 16 && geometry_.depth > 64 && grid_.columns.longest() >= 64;
}

// Packing pays only if several tiles read the result, and not even then if all of `b` stays in L1.
bool Gemm::PacksB() const {
  if (packed_ != nullptr || ByDots()) return false;
  const bool readable = geometry_.b_strides[1] == 1 && geometry_.columns % grid_.columns.unit == 0;
  return !readable || (grid_.rows.longest() > 6 && geometry_.depth * geometry_.columns > 4096);
}

int64_t Gemm::ScratchForB() const {
  const int64_t columns = std::min(kBlockColumns, grid_.columns.longest());
  return PacksB() ? loops_.PackedSize(depth_.longest(), columns) : 0;
}

int64_t Gemm::ScratchFloats() const {
  return ScratchForB() +
         (CopiesA() ? loops_.PackedSize(std::ssize(row_offsets_), depth_.longest()) : 0);
}

Indexed Gemm::BlockOfA(const float* a, Stretch rows, Stretch depth, float* scratch) const {
  const auto [down, across] = geometry_.a_strides;
  a += rows.begin * down + depth.begin * across;
  if (CopiesA()) {
    const Loop outer{rows.size(), {down, depth_.longest()}}, inner{depth.size(), {across, 1}};
    float* copy = scratch + ScratchForB();
    FindCopyLoop(kFloat32, outer, inner)(a, copy, outer, inner);
    a = copy;
  }
  const bool dense = depth_offsets_.empty();
  const int32_t* offsets = dense ? kInOrder.data() : depth_offsets_.data();
  return {a, std::span(row_offsets_).first(rows.size()), {offsets, offsets + depth.size()}, dense};
}

Panels Gemm::BlockOfB(const GemmOperands& operands, Stretch depth, Stretch columns,
                      float* scratch) const {
  const int64_t width = loops_.panel_width;
  if (packed_ != nullptr) {
    auto* data = const_cast<float*>(static_cast<const float*>(packed_->data()));
    data += operands.b_matrix * packed_->shape()[1] + columns.begin * geometry_.depth;
    return loops_.PanelsAt(data + depth.begin * width, geometry_.depth, columns.size());
  }
  const Strided<const float> b = From(MatrixOfB(operands), depth.begin, columns.begin);
  if (!PacksB()) return {const_cast<float*>(b.data), columns.size(), width, b.row_stride};
  const Panels panels = loops_.PanelsAt(scratch, depth.size(), columns.size());
  loops_.pack(b, depth.size(), panels);
  return panels;
}

Strided<const float> Gemm::MatrixOfB(const GemmOperands& operands) const {
  return {operands.b + operands.b_matrix * geometry_.depth * geometry_.columns,
          geometry_.b_strides[0], geometry_.b_strides[1]};
}

void Gemm::RunDots(const GemmOperands& operands, Stretch rows, Stretch columns) const {
  const Strided<float> c = From(operands.c, rows.begin, columns.begin);
  loops_.dots(From<const float>({operands.a, geometry_.a_strides[0]}, rows.begin, 0),
              From(MatrixOfB(operands), 0, columns.begin),
              {rows.size(), geometry_.depth, columns.size()},
              From(operands.epilogue, rows.begin, columns.begin), c);
  Activate(operands, c, rows.size(), columns.size());
}

void Gemm::RunTiles(const GemmOperands& operands, Stretch rows, Stretch columns,
                    float* scratch) const {
  const Cut bands = Cut::AtMost(kBlockRows, rows.size(), 6);
  for (int64_t left = columns.begin; left < columns.end; left += kBlockColumns) {
    const Stretch block{left, std::min(left + kBlockColumns, columns.end)};
    for (int64_t k = 0; k < depth_.parts; ++k) {
      const Panels b = BlockOfB(operands, depth_[k], block, scratch);
      for (int64_t i = 0; i < bands.parts; ++i) {
        const Stretch band{rows.begin + bands[i].begin, rows.begin + bands[i].end};
        const Strided<float> c = From(operands.c, band.begin, left);

        // The first block of the sum adds the terms, which may be in `c`, and the last one clamps.
        const bool last = k + 1 == depth_.parts;
        const auto [bias, term, low, high] = From(operands.epilogue, band.begin, left);
        TileEpilogue epilogue =
            k == 0 ? TileEpilogue{bias, term} : TileEpilogue{.term = {c.data, c.row_stride}};
        if (last) std::tie(epilogue.low, epilogue.high) = std::pair(low, high);
        loops_.multiply(BlockOfA(operands.a, band, depth_[k], scratch), b, epilogue, c);
        if (last) Activate(operands, c, band.size(), block.size());
      }
    }
  }
}

void Gemm::Run(absl::FunctionRef<GemmOperands(int64_t)> operands, void* scratch) const {
  const int64_t per_matrix = grid_.tasks();
  tasks_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
    float* own = static_cast<float*>(scratch) + (part == 0 ? 0 : part * ScratchFloats());
    for (int64_t task = begin; task < end; ++task) {
      const int64_t cell = task % per_matrix;
      const Stretch rows = grid_.RowsOf(cell), columns = grid_.ColumnsOf(cell);
      if (ByDots()) {
        RunDots(operands(task / per_matrix), rows, columns);
      } else {
        RunTiles(operands(task / per_matrix), rows, columns, own);
      }
    }
  });
}

}  // namespace weir::cpu
