#include "weir/ops/cpu/gemm/gemm.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "weir/core/errors.h"
#include "weir/ops/cpu/gemm/panels.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

constexpr int64_t kDeepestBlock = std::ranges::max(kBlockDepths);

// A block of compact weights is widened this far across, so that it stays in L2 beside the rows.
constexpr int64_t kWidenedColumns = 64;

// This many rows are rounded to bytes at a time.
constexpr int64_t kRoundedRows = 66;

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

bool GemmBatch::Suits(const Blocking& blocking) const {
  // The offsets within a block of the first factor have 32 bits.
  const auto fits = [](int64_t stride, int64_t count) {
    return stride <= std::numeric_limits<int32_t>::max() / count;
  };
  return std::min({geometry.rows, geometry.depth, geometry.columns}) > 0 &&
         fits(geometry.a_strides[0], std::min(blocking.rows, geometry.rows)) &&
         fits(geometry.a_strides[1], std::min(blocking.depth, geometry.depth));
}

bool GemmBatch::ShouldPack(const Constant& b) const {
  const int64_t size = geometry.depth * geometry.columns;
  const int64_t packed = FindTileLoops().PackedSize(geometry.depth, geometry.columns);
  const bool wasteful =
      packed > 2 * size && b.shape().num_elements() / size * packed * sizeof(float) > kGrainBytes;
  return !wasteful && !(geometry.columns == 1 && IsThin());
}

bool GemmBatch::CanPair(const Constant* b) const {
  return b != nullptr && b->shape().num_elements() == geometry.depth * geometry.columns &&
         PairedWeights::Suit(*b, geometry.depth, geometry.columns);
}

// One column would fill one lane of a tile, and a few rows do not pay for transposing `b`.
bool GemmBatch::IsThin() const {
  const auto& [rows, depth, columns, a_strides, b_strides] = geometry;
  return !makes_a && depth >= 32 && a_strides[1] == 1 && b_strides[0] == 1 &&
         (columns == 1 || rows <= 3);
}

Grid GemmBatch::Results() const {
  return {{geometry.rows, 1}, {geometry.columns, FindTileLoops().panel_width}};
}

int64_t GemmBatch::Threads(const ThreadPool& pool) const {
  return alone ? 1 : ThreadsFor(Results(), geometry.depth, pool, matrices);
}

int64_t GemmBatch::TasksPerMatrix(const ThreadPool& pool) const {
  const int64_t threads = Threads(pool);
  return matrices < 8 * threads ? threads / std::gcd(matrices, threads) : 1;
}

Gemm::Gemm(const GemmBatch& batch, ThreadPool& pool, const GemmSchedule& schedule)
    : batch_(batch),
      schedule_(schedule),
      pool_(pool),
      grid_(Shared(batch.Results(), batch.TasksPerMatrix(pool), schedule.split)),
      slices_{batch.geometry.depth, 1, schedule.split == Split::kDepth ? batch.Threads(pool) : 1},
      block_depth_(Cut::AtMost(schedule.blocking.depth, slices_.longest(), 1).longest()) {
  Share(grid_);
}

void Gemm::Share(const Grid& grid) {
  grid_ = grid;
  const int64_t tasks = batch_.matrices * grid_.tasks() * slices_.parts;
  parts_ = WorkSplit(pool_, tasks, tasks / batch_.Threads(pool_)).parts();
  pieces_ = PiecedGrid(grid_);
  const auto [down, across] =
      CopiesA() ? std::array<int64_t, 2>{block_depth_, 1} : batch_.geometry.a_strides;
  row_offsets_ = OffsetsOf({{std::min(schedule_.blocking.rows, grid_.rows.longest()), down}});
  if (across != 1) depth_offsets_ = OffsetsOf({{block_depth_, across}});
}

Result<bool> Gemm::Pack(const Constant& b) {
  if (!batch_.ShouldPack(b)) return false;
  const ProductGeometry& geometry = batch_.geometry;
  if (schedule_.paired) {
    WEIR_ASSIGN_OR_RETURN(paired_, PairedWeights::Pack(b, geometry, pool_));
    packed_ = paired_->panels();
    if (!paired_->pairs()) paired_.reset();
    CutIntoPieces();
    return true;
  }
  if (b.encoding() != nullptr && geometry.a_strides[1] == 1 && slices_.parts == 1) {
    const int depth_axis = b.shape()[0] == geometry.depth && geometry.b_strides[1] == 1 ? 0 : 1;
    WEIR_ASSIGN_OR_RETURN(compact_, CompactWeights::Pack(b, depth_axis, pool_));
    if (!compact_ && geometry.rows > kThinRows) {
      WEIR_ASSIGN_OR_RETURN(compact_, CompactWeights::Pack(b, 1 - depth_axis, pool_));
      across_ = compact_.has_value();
      if (across_) block_depth_ = RoundedUp(block_depth_, loops_.panel_width);
      Share(grid_);
    }
    if (compact_) {
      schedule_.blocking.columns = kWidenedColumns;
      // Threads that divide the rows would each widen every weight.
      const Grid by_columns = Shared(batch_.Results(), grid_.tasks(), Split::kColumns);
      if (!InPlace() && by_columns.tasks() == grid_.tasks() && geometry.rows < geometry.columns)
        Share(by_columns);
      return true;
    }
  }
  WEIR_ASSIGN_OR_RETURN(packed_, PackPanels(b, batch_.geometry, pool_));
  CutIntoPieces();
  return true;
}

// Only with packed weights, as a piece would otherwise pack them again.
void Gemm::CutIntoPieces() {
  if (slices_.parts > 1) return;
  pieces_ = paired_ ? PiecedGrid(grid_, slices_.length, paired_->most_rows(), kPairedTileRows,
                                 /*strips=*/true)
                    : PiecedGrid(grid_, slices_.length, schedule_.blocking.rows, kTileRows,
                                 /*strips=*/!CopiesA());
}

// A tile of a transposed `a` takes a little from each of many lines, which soon leave L1.
bool Gemm::CopiesA() const {
  const ProductGeometry& geometry = batch_.geometry;
  return batch_.makes_a ||
         schedule_.copies_a.value_or(geometry.a_strides[1] > 16 && geometry.depth > 64 &&
                                     grid_.columns.longest() >= 64);
}

// Packing pays only if several tiles read the result, and not even then if all of `b` stays in L1.
bool Gemm::PacksB() const {
  if (packed_ != nullptr || ByDots()) return false;
  if (compact_) return true;
  const ProductGeometry& geometry = batch_.geometry;
  const bool readable = geometry.b_strides[1] == 1 && geometry.columns % grid_.columns.unit == 0;
  return !readable || (grid_.rows.longest() > 6 && geometry.depth * geometry.columns > 4096);
}

int64_t Gemm::ScratchForB() const {
  const int64_t columns = std::min(schedule_.blocking.columns, grid_.columns.longest());
  return (PacksB() ? loops_.PackedSize(block_depth_, columns) : 0) +
         (across_ ? kWidenedColumns * loops_.panel_width : 0);
}

int64_t Gemm::ScratchFloats() const {
  if (paired_) return paired_->ScratchFloats(grid_.rows.longest());
  if (InPlace()) {  // A row in floats, and the rest too or else all of them in bytes.
    const int64_t rows = std::min(kRoundedRows, grid_.rows.longest()),
                  depth = compact_->padded_depth();
    const int64_t groups = rows * depth / RoundedGroup::kSize;
    return RoundedUp(compact_->rounds()
                         ? depth + groups * int64_t{sizeof(RoundedGroup) / sizeof(float)}
                         : rows * depth,
                     kCacheLine);
  }
  return ScratchForB() +
         (CopiesA() ? loops_.PackedSize(std::ssize(row_offsets_), block_depth_) : 0);
}

size_t Gemm::scratch_bytes() const {
  const int64_t partial_sums = (slices_.parts - 1) * grid_.rows.length * grid_.columns.length;
  return (parts_ * ScratchFloats() + partial_sums) * sizeof(float);
}

// Those of each slice but the first follow the threads' scratch.
Strided<float> Gemm::PartialSums(void* scratch, int64_t slice) const {
  float* first = static_cast<float*>(scratch) + parts_ * ScratchFloats();
  return Strided<float>{first, grid_.columns.length}.From((slice - 1) * grid_.rows.length, 0);
}

void Gemm::CopyA(const GemmOperands& operands, Stretch rows, Stretch depth,
                 Strided<float> to) const {
  if (operands.make_a) return (*operands.make_a)(rows, depth, to);
  const auto [down, across] = batch_.geometry.a_strides;
  const Loop outer{rows.size(), {down, to.row_stride}}, inner{depth.size(), {across, 1}};
  FindCopyLoop(kFloat32, outer, inner)(operands.a + rows.begin * down + depth.begin * across,
                                       to.data, outer, inner);
}

Indexed Gemm::BlockOfA(const GemmOperands& operands, Stretch rows, Stretch depth,
                       float* scratch) const {
  const auto [down, across] = batch_.geometry.a_strides;
  const float* a = scratch + ScratchForB();
  if (CopiesA()) {
    CopyA(operands, rows, depth, {scratch + ScratchForB(), block_depth_});
  } else {
    a = operands.a + rows.begin * down + depth.begin * across;
  }
  const bool dense = depth_offsets_.empty();
  const int32_t* offsets = dense ? kInOrder.data() : depth_offsets_.data();
  return {a, std::span(row_offsets_).first(rows.size()), {offsets, offsets + depth.size()}, dense};
}

Panels Gemm::BlockOfB(const GemmOperands& operands, Stretch depth, Stretch columns,
                      float* scratch) const {
  const int64_t width = loops_.panel_width, whole_depth = slices_.length;
  if (packed_ != nullptr) {
    auto* data = const_cast<float*>(static_cast<const float*>(packed_->data()));
    data += operands.b_matrix * packed_->shape()[1] + columns.begin * whole_depth;
    Panels panels = loops_.PanelsAt(data + depth.begin * width, whole_depth, columns.size());
    if (depth.end < whole_depth) {
      panels.next = data + depth.end * width;
    } else if (columns.end < grid_.columns.length) {
      panels.next = data + columns.size() * whole_depth;
    }
    return panels;
  }
  if (across_) return WidenAcross(depth, columns, scratch);
  if (compact_) {
    Panels panels = loops_.PanelsAt(scratch, depth.size(), columns.size());
    compact_->loops().widen(compact_->PanelsOf(columns), depth, panels);
    // The tiles fetch as many bytes as these panels have, which cover the next ones in their
    // format.
    if (depth.end == whole_depth && columns.end < grid_.columns.length)
      panels.next =
          reinterpret_cast<const float*>(compact_->PanelsOf({columns.end, columns.end}).data);
    return panels;
  }
  const Strided<const float> b = MatrixOfB(operands).From(depth.begin, columns.begin);
  if (!PacksB()) return {const_cast<float*>(b.data), columns.size(), width, b.row_stride};
  const Panels panels = loops_.PanelsAt(scratch, depth.size(), columns.size());
  loops_.pack(b, depth.size(), panels);
  return panels;
}

// A panel at a time is widened after the block, and transposed into it.
Panels Gemm::WidenAcross(Stretch depth, Stretch columns, float* scratch) const {
  const int64_t width = loops_.panel_width;
  const Panels block = loops_.PanelsAt(scratch, depth.size(), columns.size());
  float* const spare = scratch + loops_.PackedSize(depth.size(), columns.size());
  Panels part = block;
  for (int64_t first = depth.begin; first < depth.end;
       first += width, part.data += width * part.row_stride) {
    const Stretch rows = {first, std::min(first + width, depth.end)};
    compact_->loops().widen(compact_->PanelsOf(rows), columns,
                            loops_.PanelsAt(spare, columns.size(), rows.size()));
    loops_.pack({spare, 1, width}, rows.size(), part);
  }
  return block;
}

Cut Gemm::PartsOf(Stretch depth) const {
  return Cut::AtMost(block_depth_, depth.size(), across_ ? loops_.panel_width : 1);
}

Strided<const float> Gemm::MatrixOfB(const GemmOperands& operands) const {
  const ProductGeometry& geometry = batch_.geometry;
  return {operands.b + operands.b_matrix * geometry.depth * geometry.columns, geometry.b_strides[0],
          geometry.b_strides[1]};
}

void Gemm::Multiply(const Indexed& a, const Panels& b, Stretch depth, const Task& task,
                    const Sink& sink) const {
  const bool last = depth.end == task.depth.end;
  loops_.multiply(a, b, sink.EpilogueOfPart(depth.begin == task.depth.begin, last), sink.c);
  if (last) sink.Activate(std::ssize(a.rows), b.columns);
}

void Gemm::RunDots(const GemmOperands& operands, const Task& task) const {
  const auto& [rows, depth, columns] = task;
  const Sink sink = operands.sink.From(rows.begin, columns.begin);
  loops_.dots(Strided<const float>{operands.a, batch_.geometry.a_strides[0]}.From(rows.begin, 0),
              MatrixOfB(operands).From(0, columns.begin),
              {rows.size(), depth.size(), columns.size()}, sink.epilogue, sink.c);
  sink.Activate(rows.size(), columns.size());
}

void Gemm::RunInPlace(const GemmOperands& operands, const Task& task, float* scratch) const {
  const CompactLoops& loops = compact_->loops();
  const CompactPanels b = compact_->PanelsOf(task.columns);
  const int64_t depth = task.depth.size(), padded = compact_->padded_depth();
  const auto pad = [&](const float* row, float* to) {
    std::fill(std::copy_n(row, depth, to), to + padded, 0.0F);
    return to;
  };
  auto* groups = reinterpret_cast<RoundedGroup*>(scratch + padded);
  const Cut bands = Cut::AtMost(kRoundedRows, task.rows.size(), kTileRows);
  for (int64_t part = 0; part < bands.parts; ++part) {
    const Stretch band = bands[part] + task.rows.begin;
    for (int64_t i = 0; i < band.size(); ++i) {
      const float* row = operands.a + (band.begin + i) * batch_.geometry.a_strides[0];
      if (compact_->rounds()) {
        loops.round(depth == padded ? row : pad(row, scratch), padded,
                    groups + i * padded / RoundedGroup::kSize);
      } else {
        pad(row, scratch + i * padded);
      }
    }
    const Sink sink = operands.sink.From(band.begin, task.columns.begin);
    if (compact_->rounds()) {
      loops.multiply_rounded(groups, band.size(), b, sink.epilogue, sink.c);
    } else {
      loops.multiply_thin(scratch, band.size(), b, sink.epilogue, sink.c);
    }
    sink.Activate(band.size(), b.columns);
  }
}

void Gemm::RunPaired(const GemmOperands& operands, const Task& task, Scratch& scratch) const {
  const auto [down, across] = batch_.geometry.a_strides;
  const auto read = [&](Stretch rows, Stretch depth, Strided<float> room) -> Strided<const float> {
    if (!operands.make_a && across == 1)
      return {operands.a + rows.begin * down + depth.begin, down};
    CopyA(operands, rows, depth, room);
    return {room.data, room.row_stride};
  };
  paired_->Multiply(read, task.rows, task.columns,
                    operands.sink.From(task.rows.begin, task.columns.begin), scratch);
}

// Each block of the second factor is packed once.
void Gemm::RunByColumns(const GemmOperands& operands, const Task& task, float* scratch) const {
  const Blocking& blocking = schedule_.blocking;
  const Cut bands = Cut::AtMost(blocking.rows, task.rows.size(), kTileRows);
  const Cut parts = PartsOf(task.depth);
  for (int64_t left = task.columns.begin; left < task.columns.end; left += blocking.columns) {
    const Stretch block{left, std::min(left + blocking.columns, task.columns.end)};
    for (int64_t k = 0; k < parts.parts; ++k) {
      const Stretch depth = parts[k] + task.depth.begin;
      const Panels b = BlockOfB(operands, depth, block, scratch);
      for (int64_t i = 0; i < bands.parts; ++i) {
        const Stretch band = bands[i] + task.rows.begin;
        Multiply(BlockOfA(operands, band, depth, scratch), b, depth, task,
                 operands.sink.From(band.begin, left));
      }
    }
  }
}

// Each block of the first factor is copied, or made, once.
void Gemm::RunByRows(const GemmOperands& operands, const Task& task, float* scratch) const {
  const Blocking& blocking = schedule_.blocking;
  const Cut bands = Cut::AtMost(blocking.rows, task.rows.size(), kTileRows);
  const Cut parts = PartsOf(task.depth);
  for (int64_t i = 0; i < bands.parts; ++i) {
    const Stretch band = bands[i] + task.rows.begin;
    for (int64_t k = 0; k < parts.parts; ++k) {
      const Stretch depth = parts[k] + task.depth.begin;
      const Indexed a = BlockOfA(operands, band, depth, scratch);
      for (int64_t left = task.columns.begin; left < task.columns.end; left += blocking.columns) {
        const Stretch block{left, std::min(left + blocking.columns, task.columns.end)};
        Multiply(a, BlockOfB(operands, depth, block, scratch), depth, task,
                 operands.sink.From(band.begin, left));
      }
    }
  }
}

// The first slice has left its sums in the result, with the bias and the residual.
void Gemm::AddSlices(const Sink& sink, void* scratch) const {
  const int64_t rows = grid_.rows.length, columns = grid_.columns.length;
  for (int64_t slice = 1; slice < slices_.parts; ++slice) {
    loops_.add({PartialSums(scratch, slice).data, columns}, rows, columns, sink.c);
  }
  loops_.scale({sink.c.data, sink.c.row_stride}, rows, columns, nullptr,
               {.low = sink.epilogue.low, .high = sink.epilogue.high}, sink.c);
  sink.Activate(rows, columns);
}

void Gemm::RunTask(const GemmOperands& operands, const Task& task, Scratch& scratch) const {
  if (ByDots()) {
    RunDots(operands, task);
  } else if (paired_) {
    RunPaired(operands, task, scratch);
  } else if (InPlace()) {
    RunInPlace(operands, task, scratch.floats);
  } else if (schedule_.by_rows.value_or(CopiesA() && !PacksB())) {
    RunByRows(operands, task, scratch.floats);
  } else {
    RunByColumns(operands, task, scratch.floats);
  }
}

void Gemm::Run(absl::FunctionRef<GemmOperands(int64_t)> operands, void* scratch) const {
  const bool sliced = slices_.parts > 1;
  const int64_t per_matrix = pieces_.count() * slices_.parts;
  Pieces::Share(pool_, parts_, batch_.matrices * per_matrix, [&](int part, Pieces& pieces) {
    Scratch own = {static_cast<float*>(scratch) + (part == 0 ? 0 : part * ScratchFloats())};
    while (const std::optional<int64_t> number = pieces.Next()) {
      const int64_t slice = sliced ? *number : 0;
      const PiecedGrid::Piece piece = pieces_[sliced ? 0 : *number % per_matrix];
      if (piece.empty()) continue;
      GemmOperands given = operands(*number / per_matrix);
      if (sliced) {
        given.sink = slice == 0 ? Sink{given.sink.c, given.sink.EpilogueOfPart(true, false)}
                                : Sink{PartialSums(scratch, slice)};
      }
      if (batch_.matrices > 1) own.balanced = {};
      RunTask(given, {piece.rows, slices_[slice], piece.columns}, own);
    }
  });
  if (sliced) AddSlices(operands(0).sink, scratch);
}

}  // namespace weir::cpu
