#include "weir/ops/cpu/gemm/panels.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/tile_loops.h"

namespace weir::cpu {

Result<Tensor> CopyToPanels(const Tensor& b, const ProductGeometry& geometry, int64_t size,
                            ThreadPool& pool) {
  // A band of rows at a time, so that each line of the source is read once.
  constexpr int64_t kBandRows = 64;
  const TileLoops loops = FindTileLoops();
  const int64_t depth = geometry.depth, columns = geometry.columns;
  const int64_t down = geometry.b_strides[0], across = geometry.b_strides[1];
  const int64_t matrices = b.num_elements() / (depth * columns), bands = Ceiling(depth, kBandRows);
  const int64_t matrix_stride = across == 1 && down > columns ? columns : depth * columns;
  WEIR_ASSIGN_OR_RETURN(Tensor packed, Allocate(HostMemory(), kFloat32, {matrices, size}));
  SplitByBytes(pool, matrices * bands, size / bands)
      .Run(pool, [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t matrix = i / bands, first = i % bands * kBandRows;
          const float* from = static_cast<const float*>(b.data()) + matrix * matrix_stride;
          Panels to = loops.PanelsAt(static_cast<float*>(packed.mutable_data()), depth, columns);
          to.data += matrix * size + first * to.row_stride;
          loops.pack({from + first * down, down, across}, std::min(kBandRows, depth - first), to);
        }
      });
  return packed;
}

std::string PanelsKey(const ProductGeometry& geometry) {
  return absl::StrCat("panels ", FindTileLoops().panel_width, " ", geometry.depth, " ",
                      geometry.columns, " ", geometry.b_strides[0], " ", geometry.b_strides[1]);
}

Result<std::shared_ptr<const Tensor>> PackPanels(const Constant& b, const ProductGeometry& geometry,
                                                 ThreadPool& pool) {
  const int64_t size = FindTileLoops().PackedSize(geometry.depth, geometry.columns);
  return b.Derived(PanelsKey(geometry),
                   [&](const Tensor& value) { return CopyToPanels(value, geometry, size, pool); });
}

}  // namespace weir::cpu
