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

constexpr int64_t kDeepestBlock = Blocking().depth;

// The offsets along a dense row, which most products would otherwise make for themselves.
constexpr auto kInOrder = [] {
  std::array<int32_t, kDeepestBlock> offsets{};
  std::iota(offsets.begin(), offsets.end(), 0);
  return offsets;
}();

}  // namespace

int64_t ThreadsFor(const Grid& grid, int64_t depth, const ThreadPool& pool, int64_t matrices) {
  const double work = static_cast<double>(matrices * grid.TaskCost()) * static_cast<double>(depth);
  return static_cast<int64_t>(std::clamp<double>(work / (4 * kGrainWork), 1, pool.threads()));
}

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
  const std::string key =
      absl::StrCat("panels ", loops.panel_width, " ", depth, " ", down, " ", across);
  const int64_t matrix_stride = across == 1 && down > columns ? columns : depth * columns;
  return b.Derived(key, [&](const Tensor& value) {
    Result<Tensor> packed = Allocate(HostMemory(), kFloat32, {matrices, size});
    if (!packed.ok()) return packed;
    SplitByBytes(pool, matrices * bands, size / bands)
        .Run(pool, [&](int, int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t matrix = i / bands, first = i % bands * kBandRows;
            const float* from = static_cast<const float*>(value.data()) + matrix * matrix_stride;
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
         std::ranges::max(geometry.a_strides) <=
             std::numeric_limits<int32_t>::max() / kDeepestBlock;
}

Gemm::Gemm(const ProductGeometry& geometry, int64_t matrices, ThreadPool& pool, bool makes_a)
    : geometry_(geometry),
      makes_a_(makes_a),
      pool_(pool),
      grid_{{geometry.rows, 1}, {geometry.columns, loops_.panel_width}},
      depth_(Cut::AtMost(blocking_.depth, geometry.depth, 1)) {
  ShareOut(matrices);
  const auto [down, across] =
      CopiesA() ? std::array<int64_t, 2>{depth_.longest(), 1} : geometry.a_strides;
  row_offsets_ = OffsetsOf({{std::min(blocking_.rows, grid_.rows.longest()), down}});
  if (across != 1) depth_offsets_ = OffsetsOf({{depth_.longest(), across}});
}

// Unless there are many matrices, they are cut so that each thread gets as many tasks.
void Gemm::ShareOut(int64_t matrices) {
  const int64_t threads = ThreadsFor(grid_, geometry_.depth, pool_, matrices);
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
  return packed_ == nullptr && !makes_a_ && depth >= 32 && a_strides[1] == 1 && b_strides[0] == 1 &&
         (columns == 1 || rows <= 3);
}

// A tile of a transposed `a` takes a little from each of many lines, which soon leave L1.
bool Gemm::CopiesA() const {
  return makes_a_ ||
         (geometry_.a_strides[1] > 16 && geometry_.depth > 64 && grid_.columns.longest() >= 64);
}

// Packing pays only if several tiles read the result, and not even then if all of `b` stays in L1.
bool Gemm::PacksB() const {
  if (packed_ != nullptr || ByDots()) return false;
  const bool readable = geometry_.b_strides[1] == 1 && geometry_.columns % grid_.columns.unit == 0;
  return !readable || (grid_.rows.longest() > 6 && geometry_.depth * geometry_.columns > 4096);
}

int64_t Gemm::ScratchForB() const {
  const int64_t columns = std::min(blocking_.columns, grid_.columns.longest());
  return PacksB() ? loops_.PackedSize(depth_.longest(), columns) : 0;
}

int64_t Gemm::ScratchFloats() const {
  return ScratchForB() +
         (CopiesA() ? loops_.PackedSize(std::ssize(row_offsets_), depth_.longest()) : 0);
}

Indexed Gemm::BlockOfA(const GemmOperands& operands, Stretch rows, Stretch depth,
                       float* scratch) const {
  const auto [down, across] = geometry_.a_strides;
  const int64_t first = rows.begin * down + depth.begin * across;
  const float* a = scratch + ScratchForB();
  if (operands.make_a) {
    (*operands.make_a)(rows, depth, {scratch + ScratchForB(), depth_.longest()});
  } else if (CopiesA()) {
    const Loop outer{rows.size(), {down, depth_.longest()}}, inner{depth.size(), {across, 1}};
    FindCopyLoop(kFloat32, outer, inner)(operands.a + first, scratch + ScratchForB(), outer, inner);
  } else {
    a = operands.a + first;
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
    Panels panels = loops_.PanelsAt(data + depth.begin * width, geometry_.depth, columns.size());
    if (depth.end < geometry_.depth) panels.next = data + depth.end * width;
    return panels;
  }
  const Strided<const float> b = MatrixOfB(operands).From(depth.begin, columns.begin);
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
  const Sink sink = operands.sink.From(rows.begin, columns.begin);
  loops_.dots(Strided<const float>{operands.a, geometry_.a_strides[0]}.From(rows.begin, 0),
              MatrixOfB(operands).From(0, columns.begin),
              {rows.size(), geometry_.depth, columns.size()}, sink.epilogue, sink.c);
  sink.Activate(rows.size(), columns.size());
}

void Gemm::Multiply(const Indexed& a, const Panels& b, int64_t part, const Sink& sink) const {
  const bool last = part + 1 == depth_.parts;
  loops_.multiply(a, b, sink.EpilogueOfPart(part == 0, last), sink.c);
  if (last) sink.Activate(std::ssize(a.rows), b.columns);
}

// Each block of the second factor is packed once.
void Gemm::RunByColumns(const GemmOperands& operands, Stretch rows, Stretch columns,
                        float* scratch) const {
  const Cut bands = Cut::AtMost(blocking_.rows, rows.size(), kTileRows);
  for (int64_t left = columns.begin; left < columns.end; left += blocking_.columns) {
    const Stretch block{left, std::min(left + blocking_.columns, columns.end)};
    for (int64_t k = 0; k < depth_.parts; ++k) {
      const Panels b = BlockOfB(operands, depth_[k], block, scratch);
      for (int64_t i = 0; i < bands.parts; ++i) {
        const Stretch band = bands[i] + rows.begin;
        Multiply(BlockOfA(operands, band, depth_[k], scratch), b, k,
                 operands.sink.From(band.begin, left));
      }
    }
  }
}

// Each block of the first factor is copied, or made, once.
void Gemm::RunByRows(const GemmOperands& operands, Stretch rows, Stretch columns,
                     float* scratch) const {
  const Cut bands = Cut::AtMost(blocking_.rows, rows.size(), kTileRows);
  for (int64_t i = 0; i < bands.parts; ++i) {
    const Stretch band = bands[i] + rows.begin;
    for (int64_t k = 0; k < depth_.parts; ++k) {
      const Indexed a = BlockOfA(operands, band, depth_[k], scratch);
      for (int64_t left = columns.begin; left < columns.end; left += blocking_.columns) {
        const Stretch block{left, std::min(left + blocking_.columns, columns.end)};
        Multiply(a, BlockOfB(operands, depth_[k], block, scratch), k,
                 operands.sink.From(band.begin, left));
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
      } else if (CopiesA() && !PacksB()) {
        RunByRows(operands(task / per_matrix), rows, columns, own);
      } else {
        RunByColumns(operands(task / per_matrix), rows, columns, own);
      }
    }
  });
}

}  // namespace weir::cpu
