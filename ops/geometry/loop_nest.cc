#include "weir/ops/geometry/loop_nest.h"

namespace weir {

std::vector<int64_t> StridesOf(const Shape& shape, int rank) {
  std::vector<int64_t> strides(rank);
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[--rank] = shape[axis] == 1 ? 0 : stride;
    stride *= shape[axis];
  }
  return strides;
}

LoopNest::LoopNest(const Shape& sizes, std::span<const int64_t> strides0,
                   std::span<const int64_t> strides1) {
  for (int axis = 0; axis < sizes.rank(); ++axis) {
    const Loop loop = {sizes[axis], {strides0[axis], strides1[axis]}};
    if (loop.size == 1) continue;
    const Offsets extent = {loop.size * loop.strides[0], loop.size * loop.strides[1]};
    if (!loops_.empty() && inner().strides == extent) {
      loops_.back() = {inner().size * loop.size, loop.strides};
    } else {
      loops_.push_back(loop);
    }
  }
  if (loops_.empty()) loops_.emplace_back();
}

int64_t LoopNest::size() const {
  int64_t size = 1;
  for (const Loop& loop : loops_) size *= loop.size;
  return size;
}

void LoopNest::MoveInnermost(size_t position) {
  std::rotate(loops_.begin() + position, loops_.begin() + position + 1, loops_.end());
}

Loop LoopNest::Remove(size_t position) {
  const Loop loop = loops_[position];
  loops_.erase(loops_.begin() + position);
  if (loops_.empty()) loops_.emplace_back();
  return loop;
}

}  // namespace weir
