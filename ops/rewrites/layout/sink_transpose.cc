#include <algorithm>

#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/image_format.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/layout/rules.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/slice.h"

namespace weir {
namespace {

// Whether `value`, of three axes, derives from an image that lost an axis of size 1, as the result
// of a convolution along one axis does.
bool IsSignal(Value value) {
  constexpr int kMostSteps = 64;
  for (int i = 0; i < kMostSteps && value.shape().rank() == 3; ++i) {
    const Node& node = *value.node;
    if (node.Is("Squeeze")) return node.inputs[0].shape().rank() == 4;
    const auto next = std::ranges::find(node.inputs, 3, [](const Value& input) {
      return input.constant() ? 0 : input.shape().rank();
    });
    if (next == node.inputs.end() || node.Is("Transpose")) return false;
    value = *next;
  }
  return false;
}

// Whether `value` is ToNchw of an image. Without a rank the transpose must stay, to refuse a wrong
// one. With three axes it is any swap of the last two, so it must be seen to be a signal's.
bool IsFromNhwc(Value value) {
  const std::optional<std::vector<int64_t>> axes = PermutationOf(*value.node);
  if (!axes) return false;
  const Value image = value.node->inputs[0];
  const int rank = image.shape().rank();
  return rank >= 3 && *axes == NhwcToNchw(rank) && (rank > 3 || IsSignal(image));
}

// Whether an NCHW image of this shape has its elements in the same order in NHWC.
bool HasOnePixel(const Shape& shape) {
  return shape.rank() >= 3 && AxesFrom(shape, 2).num_elements() == 1;
}

// Rebuilds one node, which reads an image that is from NHWC, in NHWC.
class Sinker {
 public:
  Sinker(const Node& node, int rank) : node_(node), rank_(rank), inputs_(InputsOf(node)) {}

  Edit Sink() {
    const size_t count = node_.inputs.size();
    if (node_.op->traits.elementwise) return TakeImages(0, count) ? Rebuilt() : Edit();
    if (node_.Is("ConcatV2"))
      return TakeImages(0, count - 1) && TakeAxis(count - 1) ? Rebuilt() : Edit();
    if (node_.Is("Split")) return TakeImages(1, 2) && TakeAxis(0) ? Rebuilt() : Edit();
    if (!IsFromNhwc(node_.inputs[0])) return {};
    const Output image = node_.inputs[0].node->input(0);
    inputs_[0] = image;

    if (node_.Is("SplitV") || (node_.Is("GatherV2") && KeepsAxes()))
      return TakeAxis(2) ? Rebuilt() : Edit();
    if (node_.Is("PadV2") || node_.Is("MirrorPad")) return TakeLists(1, 2) ? Rebuilt() : Edit();
    if (node_.Is("Slice") || (node_.Is("StridedSlice") && HasNoMasks())) {
      return TakeLists(1, count) ? Rebuilt() : Edit();
    }
    if (node_.Is("BiasAdd") && node_.params.as<BiasAddOptions>().format == kNCHW) {
      return {ToNchw(BiasAdd(image, node_.input(1)), rank_)};
    }
    if (node_.Is("EnsureShape"))
      return {ToNchw(EnsureShape(image, InNhwc(node_.outputs[0].shape)), rank_)};
    // These two need no transpose at all.
    if (node_.Is("Shape") && !image.shape().known())
      return {Gather(AddNodeLike(node_, inputs_, node_.attrs), NhwcToNchw(rank_))};
    if (node_.Is("Reshape") && HasOnePixel(node_.inputs[0].shape()))
      return {Reshape(image, node_.input(1))};
    const bool reduces = node_.Is("Mean") || node_.Is("Sum") || node_.Is("Max") || node_.Is("Min");
    return reduces ? Reduced() : Edit();
  }

 private:
  int64_t NhwcAxis(int64_t nchw_axis) const {
    return NhwcToNchw(rank_)[(nchw_axis + rank_) % rank_];
  }

  Shape InNhwc(const Shape& nchw) const {
    Shape shape;
    for (const int64_t axis : NchwToNhwc(rank_)) shape.push_back(nchw[axis]);
    return shape;
  }

  // A value that broadcasts as an NCHW image, in NHWC, if it can be had with no transpose more.
  std::optional<Output> AtHand(Value value) const {
    const Shape& shape = value.shape();
    if (shape.rank() == rank_ && IsFromNhwc(value)) return value.node->input(0);
    if (shape.rank() == 0) return value.output();
    if (shape.rank() == rank_ && HasOnePixel(shape) && shape[1] > 0) {
      std::vector<int64_t> sizes(rank_, 1);
      sizes.front() = -1;
      sizes.back() = shape[1];
      return Reshape(value.output(), sizes);
    }
    if (!value.constant() || shape.rank() > rank_) return std::nullopt;
    std::vector<int64_t> sizes(rank_ - shape.rank(), 1);
    sizes.insert(sizes.end(), shape.begin(), shape.end());
    return ToNhwc(Reshape(value.output(), sizes), rank_);
  }

  // These change some of `inputs_`, and say whether they could.
  bool TakeImages(size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) {
      const std::optional<Output> image = AtHand(node_.inputs[i]);
      if (!image) return false;
      inputs_[i] = *image;
    }
    return true;
  }

  bool TakeAxis(size_t position) {
    const std::optional<std::vector<int64_t>> axis = IntegersOf(node_.inputs[position]);
    if (axis) inputs_[position] = NhwcAxis(axis->front());
    return axis.has_value();
  }

  // For inputs with an entry for each axis.
  bool TakeLists(size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) {
      const Shape& shape = node_.inputs[i].shape();
      if (shape.rank() < 1 || shape[0] != rank_) return false;
      inputs_[i] = Gather(node_.input(i), NchwToNhwc(rank_));
    }
    return true;
  }

  bool KeepsAxes() const {
    return node_.inputs[1].shape().rank() == 1 && node_.params.as<GatherOptions>().batch_axes == 0;
  }

  bool HasNoMasks() const {
    const auto& [begin, end, ellipsis, new_axis, shrink] = node_.params.as<StridedSliceOptions>();
    return (begin | end | ellipsis | new_axis | shrink) == 0;
  }

  Edit Rebuilt() const {
    Edit outputs = AllOutputs(AddNodeLike(node_, inputs_, node_.attrs),
                              static_cast<int>(node_.outputs.size()));
    for (Output& output : outputs) output = ToNchw(output, rank_);
    return outputs;
  }

  // Over the channels, or over all the pixels. What is left is in the same order in both layouts.
  Edit Reduced() {
    std::optional<std::vector<int64_t>> axes = IntegersOf(node_.inputs[1]);
    if (!axes) return {};
    for (int64_t& axis : *axes) axis = NhwcAxis(axis);
    std::ranges::sort(*axes);
    const bool pixels =
        std::ssize(*axes) == rank_ - 2 && axes->front() == 1 && axes->back() == rank_ - 2;
    if (!pixels && *axes != std::vector<int64_t>{rank_ - 1}) return {};
    inputs_[1] = *axes;
    if (node_.params.as<ReduceOptions>().keep_dims) return Rebuilt();
    return {AddNodeLike(node_, inputs_, node_.attrs)};
  }

  const Node& node_;
  const int rank_;
  std::vector<Input> inputs_;
};

}  // namespace

Edit SinkTranspose(const Node& node, const Uses& /*uses*/) {
  const auto image = std::ranges::find_if(node.inputs, IsFromNhwc);
  if (image == node.inputs.end()) return {};
  // The compiler moves a needless rounding the other way, until it meets a widening and is dropped.
  const bool narrows =
      node.Is("Cast") && image->dtype() == kFloat32 && kHalves.contains(node.outputs[0].dtype);
  if (narrows && !node.attrs.contains(kKeepsTiesHint)) return {};
  return Sinker(node, image->shape().rank()).Sink();
}

}  // namespace weir
