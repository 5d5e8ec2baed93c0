#include "weir/ops/cpu/gemm/panels.h"

#include <algorithm>
#include <vector>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/tile_loops.h"

namespace weir::cpu {

namespace {

Status CopyBands(const Constant& b, const ProductGeometry& geometry, Tensor& packed,
                 ThreadPool& pool) {
  // A band of rows at a time, so that each line of the source is read once.
  constexpr int64_t kBandRows = 64;
  const TileLoops loops = FindTileLoops();
  const int64_t depth = geometry.depth, columns = geometry.columns;
  const int64_t down = geometry.b_strides[0], across = geometry.b_strides[1];
  const int64_t matrices = packed.shape()[0], size = packed.shape()[1],
                bands = Ceiling(depth, kBandRows);
  const int64_t matrix_stride = across == 1 && down > columns ? columns : depth * columns;
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> value, b.Load());
  SplitByBytes(pool, matrices * bands, size / bands)
      .Run(pool, [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t matrix = i / bands, first = i % bands * kBandRows;
          const float* from = static_cast<const float*>(value->data()) + matrix * matrix_stride;
          Panels to = loops.PanelsAt(static_cast<float*>(packed.mutable_data()), depth, columns);
          to.data += matrix * size + first * to.row_stride;
          loops.pack({from + first * down, down, across}, std::min(kBandRows, depth - first), to);
        }
      });
  return {};
}

// So that a large matrix is never in memory twice.
constexpr int64_t kReadFloats = 128 << 10;

// For one matrix. A line of its file is one of its rows, or if it is transposed one of its columns.
Status ReadInParts(const Constant& b, const ProductGeometry& geometry, float* packed,
                   ThreadPool& pool) {
  const TileLoops loops = FindTileLoops();
  const int64_t depth = geometry.depth, columns = geometry.columns;
  const int64_t down = geometry.b_strides[0], across = geometry.b_strides[1];
  const bool by_rows = across == 1;
  const int64_t length = by_rows ? columns : depth, unit = by_rows ? 1 : loops.panel_width;
  const Cut lines =
      Cut::AtMost(std::max(kReadFloats / length, unit), by_rows ? depth : columns, unit);
  const WorkSplit split(pool, lines.parts, 4);
  WEIR_ASSIGN_OR_RETURN(
      Tensor buffers, Allocate(HostMemory(), kFloat32, {split.parts(), lines.longest() * length}));
  std::vector<Status> outcomes(split.parts());
  split.Run(pool, [&](int part, int64_t begin, int64_t end) {
    float* buffer = static_cast<float*>(buffers.mutable_data()) + part * buffers.shape()[1];
    for (int64_t i = begin; i < end; ++i) {
      const Stretch some = lines[i];
      outcomes[part] = b.part_reader()(some.begin * length * sizeof(float),
                                       some.size() * length * sizeof(float), buffer);
      if (!outcomes[part].ok()) return;
      float* const first = packed + some.begin * (by_rows ? loops.panel_width : depth);
      loops.pack({buffer, down, across}, by_rows ? some.size() : depth,
                 loops.PanelsAt(first, depth, by_rows ? columns : some.size()));
    }
  });
  for (const Status& outcome : outcomes) WEIR_RETURN_IF_ERROR(outcome);
  return {};
}

}  // namespace

Result<Tensor> CopyToPanels(const Constant& b, const ProductGeometry& geometry, int64_t size,
                            ThreadPool& pool) {
  const int64_t count = b.shape().num_elements(),
                matrices = count / (geometry.depth * geometry.columns);
  WEIR_ASSIGN_OR_RETURN(Tensor packed, Allocate(HostMemory(), kFloat32, {matrices, size}));
  const bool in_parts = b.part_reader() && matrices == 1 && count > 2 * kReadFloats;
  WEIR_RETURN_IF_ERROR(
      in_parts ? ReadInParts(b, geometry, static_cast<float*>(packed.mutable_data()), pool)
               : CopyBands(b, geometry, packed, pool));
  return packed;
}

std::string PanelsKey(const ProductGeometry& geometry) {
  return absl::StrCat("panels ", FindTileLoops().panel_width, " ", geometry.depth, " ",
                      geometry.columns, " ", geometry.b_strides[0], " ", geometry.b_strides[1]);
}

Result<std::shared_ptr<const Tensor>> PackPanels(const Constant& b, const ProductGeometry& geometry,
                                                 ThreadPool& pool) {
  const int64_t size = FindTileLoops().PackedSize(geometry.depth, geometry.columns);
  return b.Derived(PanelsKey(geometry), [&] { return CopyToPanels(b, geometry, size, pool); });
}

}  // namespace weir::cpu
