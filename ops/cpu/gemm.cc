#include "weir/ops/cpu/gemm.h"

#include <algorithm>
#include <limits>
#include <numeric>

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

// Bringing an element of a factor into a core's cache costs about this many multiply-adds.
constexpr int64_t kCostOfLoad = 16;

int64_t Ceiling(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

Gemm::Cut Gemm::Cut::AtMost(int64_t most, int64_t length, int64_t unit) {
  return {length, unit, Ceiling(Ceiling(length, unit), most / unit)};
}

Gemm::Range Gemm::Cut::operator[](int64_t part) const {
  if (parts == 1) return {0, length};
  const int64_t units = Ceiling(length, unit);
  return {units * part / parts * unit, std::min(length, units * (part + 1) / parts * unit)};
}

int64_t Gemm::Cut::longest() const {
  return std::min(length, Ceiling(Ceiling(length, unit), parts) * unit);
}

bool Gemm::Takes(const ProductGeometry& geometry) {
  return std::min({geometry.rows, geometry.depth, geometry.columns}) > 0 &&
         std::ranges::max(geometry.a_strides) <= std::numeric_limits<int32_t>::max() / kBlockDepth;
}

Gemm::Gemm(const ProductGeometry& geometry, int64_t matrices, ThreadPool& pool)
    : geometry_(geometry),
      pool_(pool),
      rows_{geometry.rows, 1},
      columns_{geometry.columns, loops_.panel_width},
      depth_(Cut::AtMost(kBlockDepth, geometry.depth, 1)),
      row_offsets_(OffsetsOf({{std::min(kBlockRows, geometry.rows), geometry.a_strides[0]}})),
      depth_offsets_(OffsetsOf({{depth_.longest(), geometry.a_strides[1]}})) {
  ShareOut(matrices);
}

// Of the grids that give each thread as many tasks, it takes the one whose tasks cost least.
void Gemm::ShareOut(int64_t matrices) {
  const auto cost = [](const Cut& rows, const Cut& columns) {
    return (rows.longest() + kCostOfLoad) *
           (std::max(columns.longest(), columns.unit) + kCostOfLoad);
  };
  const double work = static_cast<double>(matrices * cost(rows_, columns_)) * geometry_.depth;
  const auto threads =
      static_cast<int64_t>(std::clamp<double>(work / (4 * kGrainWork), 1, pool_.threads()));
  const int64_t wanted = matrices >= 8 * threads ? 1 : threads / std::gcd(matrices, threads);
  const int64_t panels = Ceiling(geometry_.columns, columns_.unit);
  for (int64_t parts = 1; parts <= std::min(wanted, geometry_.rows); ++parts) {
    const Cut rows{rows_.length, rows_.unit, parts};
    const Cut columns{columns_.length, columns_.unit, std::min(wanted / parts, panels)};
    if (cost(rows, columns) < cost(rows_, columns_)) {
      rows_ = rows;
      columns_ = columns;
    }
  }
  const int64_t tasks = matrices * rows_.parts * columns_.parts;
  tasks_ = WorkSplit(pool_, tasks, tasks / threads);
}

Result<bool> Gemm::Pack(const Constant& b) {
  const int64_t depth = geometry_.depth, columns = geometry_.columns;
  const int64_t matrices = b.shape().num_elements() / (depth * columns);
  const int64_t size = loops_.PackedSize(depth, columns);
  if (size > 2 * depth * columns && matrices * size * sizeof(float) > kGrainBytes) return false;

  const auto [row_stride, column_stride] = geometry_.b_strides;
  const std::string key =
      absl::StrCat("panels ", loops_.panel_width, " ", depth, " ", column_stride);
  const auto pack = [&, down = row_stride, across = column_stride](const Tensor& value) {
    Result<Tensor> packed = Allocate(HostMemory(), kFloat32, {matrices, size});
    if (!packed.ok()) return packed;
    // A band of rows at a time, so that each line of the source is read once.
    const Cut bands = Cut::AtMost(64, depth, 1);
    const WorkSplit split = SplitByBytes(pool_, matrices * bands.parts, size / bands.parts);
    split.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t matrix = i / bands.parts;
        const Range band = bands[i % bands.parts];
        const float* from = static_cast<const float*>(value.data()) + matrix * depth * columns;
        Panels to = loops_.PanelsAt(static_cast<float*>(packed->mutable_data()), depth, columns);
        to.data += matrix * size + band.begin * to.row_stride;
        loops_.pack({from + band.begin * down, down, across}, band.size(), to);
      }
    });
    return packed;
  };
  WEIR_ASSIGN_OR_RETURN(packed_, b.Derived(key, pack));
  return true;
}

// Packing pays only if several tiles read the result, and not even then if the rows are so close
// that a panel stays in L1 as it is.
bool Gemm::ReadsInPlace() const {
  const bool readable = geometry_.b_strides[1] == 1 && geometry_.columns % columns_.unit == 0;
  return readable && (rows_.longest() <= 6 || geometry_.depth * geometry_.columns <= 4096);
}

int64_t Gemm::ScratchFloats() const {
  if (packed_ != nullptr || ReadsInPlace()) return 0;
  return loops_.PackedSize(depth_.longest(), std::min(kBlockColumns, columns_.longest()));
}

Panels Gemm::Block(const GemmOperands& operands, Range depth, Range columns, float* scratch) const {
  const int64_t width = loops_.panel_width;
  if (packed_ != nullptr) {
    auto* data = const_cast<float*>(static_cast<const float*>(packed_->data()));
    data += operands.b_matrix * packed_->shape()[1] + columns.begin * geometry_.depth;
    return loops_.PanelsAt(data + depth.begin * width, geometry_.depth, columns.size());
  }
  const auto [down, across] = geometry_.b_strides;
  const float* from = operands.b + operands.b_matrix * geometry_.depth * geometry_.columns +
                      depth.begin * down + columns.begin * across;
  if (ReadsInPlace()) return {const_cast<float*>(from), columns.size(), width, down};
  const Panels panels = loops_.PanelsAt(scratch, depth.size(), columns.size());
  loops_.pack({from, down, across}, depth.size(), panels);
  return panels;
}

void Gemm::RunTask(const GemmOperands& operands, Range rows, Range columns, float* scratch) const {
  const auto [down, across] = geometry_.a_strides;
  const Cut bands = Cut::AtMost(kBlockRows, rows.size(), 6);
  for (int64_t left = columns.begin; left < columns.end; left += kBlockColumns) {
    const Range block{left, std::min(left + kBlockColumns, columns.end)};
    for (int64_t k = 0; k < depth_.parts; ++k) {
      const Range depth = depth_[k];
      const bool last = k + 1 == depth_.parts;
      const Panels b = Block(operands, depth, block, scratch);
      for (int64_t i = 0; i < bands.parts; ++i) {
        const int64_t top = rows.begin + bands[i].begin, height = bands[i].size();
        const Strided<float> c{operands.c.data + top * operands.c.row_stride + left,
                               operands.c.row_stride};

        // The first block of the sum adds the terms, which may be in `c`, and the last one clamps.
        TileEpilogue epilogue = last ? operands.epilogue : TileEpilogue();
        const auto& [bias, term, low, high] = operands.epilogue;
        epilogue.bias = k == 0 && bias != nullptr ? bias + left : nullptr;
        if (k > 0) {
          epilogue.term = {c.data, c.row_stride};
        } else if (term.data != nullptr) {
          epilogue.term = {term.data + top * term.row_stride + left, term.row_stride};
        }
        loops_.multiply(
            {operands.a + top * down + depth.begin * across, std::span(row_offsets_).first(height),
             std::span(depth_offsets_).first(depth.size())},
            b, epilogue, c);

        if (!last || operands.activation == nullptr) continue;
        const int64_t runs = c.row_stride == block.size() ? 1 : height;
        for (float* y = c.data; y < c.data + runs * c.row_stride; y += c.row_stride) {
          operands.activation(y, y, height / runs * block.size(), operands.alpha);
        }
      }
    }
  }
}

void Gemm::Run(absl::FunctionRef<GemmOperands(int64_t)> operands, void* scratch) const {
  const int64_t per_matrix = rows_.parts * columns_.parts;
  tasks_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
    float* own = static_cast<float*>(scratch) + (part == 0 ? 0 : part * ScratchFloats());
    for (int64_t task = begin; task < end; ++task) {
      const int64_t cell = task % per_matrix;
      RunTask(operands(task / per_matrix), rows_[cell / columns_.parts],
              columns_[cell % columns_.parts], own);
    }
  });
}

}  // namespace weir::cpu
