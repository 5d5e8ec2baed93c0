#include "weir/ops/rewrites/quantized/weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

std::vector<int64_t> SizesIn(const Shape& shape) { return {shape.begin(), shape.end()}; }

// `blocks` has an element for each block of a tensor of the shape `from`. This gives its shape when
// that tensor is reshaped, unless the blocks then lie otherwise than side by side along each axis.
std::optional<Shape> Regrouped(const Shape& blocks, const Shape& from, const Shape& to) {
  // The elements in order are nested loops, each of which goes either among blocks or within one.
  struct Nested {
    int64_t count;
    bool among;
  };
  std::vector<Nested> loops;
  for (int axis = 0; axis < from.rank(); ++axis) {
    for (const Nested loop :
         {Nested{blocks[axis], true}, Nested{from[axis] / blocks[axis], false}}) {
      if (loop.count == 1) continue;
      if (loops.empty() || loops.back().among != loop.among) loops.push_back({1, loop.among});
      loops.back().count *= loop.count;
    }
  }
  Shape regrouped;
  auto next = loops.begin();
  for (int64_t size : to) {
    int64_t count = 1;
    for (const bool among : {true, false}) {
      if (size == 1 || next->among != among) continue;
      const int64_t taken = std::min(size, next->count);
      if (std::max(size, next->count) % taken != 0) return std::nullopt;
      size /= taken;
      if (among) count = taken;
      next->count /= taken;
      if (next->count == 1) ++next;
    }
    if (size != 1) return std::nullopt;
    regrouped.push_back(count);
  }
  return regrouped;
}

// `operand` as float32 in the rank of the parts, whose scales and zeros are stretched to meet it.
std::optional<Output> Met(EncodedParts& parts, Value operand) {
  const Shape blocks = parts.scales.shape();
  const Result<Shape> both = Broadcast(blocks, operand.shape());
  if (!both.ok() || both->rank() != blocks.rank()) return std::nullopt;
  if (*both != blocks) {
    parts.scales = BroadcastTo(parts.scales, SizesIn(*both));
    parts.zeros = BroadcastTo(parts.zeros, SizesIn(*both));
  }
  return operand.dtype() == kFloat32 ? operand.output() : Cast(operand.output(), kFloat32);
}

bool AreWholeBytes(const Constant& zeros) {
  const Result<std::shared_ptr<const Tensor>> loaded = zeros.Load();
  if (!loaded.ok()) return false;  // Bind will load it again, and report that.
  const auto all = VisitDType<DTypeSet{kInt32, kFloat32, kFloat64}>(
      zeros.dtype(), [&]<typename T>(std::type_identity<T>) {
        return std::ranges::all_of(
            std::span(static_cast<const T*>((*loaded)->data()), (*loaded)->num_elements()),
            [](double x) { return x == std::floor(x) && -128 <= x && x <= 255; });
      });
  return all.ok() && *all;
}

class Unfolder {
 public:
  explicit Unfolder(const Uses& uses) : uses_(uses) {}

  std::optional<EncodedParts> Of(Value constant) {
    constexpr int kMostSteps = 32;
    if (!constant.constant() || constant.shape().num_elements() == 0 || ++steps_ > kMostSteps)
      return std::nullopt;
    if (const Encoding* encoding = constant.constant()->encoding())
      return Known(*encoding, GraphOf(constant.output()));
    const Node* node = uses_.Unfolded(constant);
    if (node == nullptr || node->outputs.size() != 1) return std::nullopt;
    if (node->Is("Cast")) return Widened(*node);
    if (node->Is("Sub")) return Shifted(*node);
    if (node->Is("Mul")) {
      const std::optional<EncodedParts> parts = Scaled(*node, 0);
      return parts ? parts : Scaled(*node, 1);
    }
    return node->Is("Transpose") || node->op->traits.view ? Moved(*node) : std::nullopt;
  }

 private:
  static EncodedParts Known(const Encoding& encoding, const Graph& graph) {
    const auto node = [&](const ConstantPtr& part) {
      return AddNode(kConstOp, {}, ConstAttrs(part), {.graph = &graph});
    };
    return {node(encoding.values), node(encoding.scales),
            node(encoding.zeros),
            /*whole_zeros=*/false, /*scaled=*/true,
            encoding.may_round,    encoding.nibbles ? node(encoding.nibbles) : Output()};
  }

  // What `constant` is a view of.
  Value Unviewed(Value constant) const {
    const Node* node = uses_.Unfolded(constant);
    return node != nullptr && node->op->traits.view ? Unviewed(node->inputs[0]) : constant;
  }

  Output NibblesBehind(Value bytes) const {
    const Node* node = uses_.Unfolded(Unviewed(bytes));
    return node != nullptr && node->Is("_UnpackBits") && node->params.as<int>() == 4
               ? Unviewed(node->inputs[0]).output()
               : Output();
  }

  std::optional<EncodedParts> Widened(const Node& cast) const {
    const DType from = cast.inputs[0].dtype(), to = cast.outputs[0].dtype;
    const bool exact = kByteIntegers.contains(from)
                           ? DTypeSet{kInt32, kFloat32, kFloat64}.contains(to)
                           : kHalves.contains(from) && to == kFloat32;
    if (!exact) return std::nullopt;
    const Graph graph = GraphOf(cast.input(0));
    const Shape one_block(std::vector<int64_t>(cast.outputs[0].shape.rank(), 1));
    return EncodedParts{.values = cast.input(0),
                        .scales = Const(graph, Tensor::Of<float>({1}, one_block)),
                        .zeros = Const(graph, Tensor::Of<float>({0}, one_block)),
                        .nibbles = NibblesBehind(cast.inputs[0])};
  }

  std::optional<EncodedParts> Before(const Node& node, int side) {
    return node.inputs[side].shape() == node.outputs[0].shape ? Of(node.inputs[side])
                                                              : std::nullopt;
  }

  std::optional<EncodedParts> Shifted(const Node& sub) {
    std::optional<EncodedParts> parts = Before(sub, 0);
    // Only the first shift, as that alone is sure to be exact.
    const Node* before = uses_.Unfolded(sub.inputs[0]);
    if (!parts || !kByteIntegers.contains(parts->values.dtype()) || before == nullptr ||
        !before->Is("Cast"))
      return std::nullopt;
    const std::optional<Output> zeros = Met(*parts, sub.inputs[1]);
    if (!zeros) return std::nullopt;
    parts->zeros = parts->zeros + *zeros;
    parts->whole_zeros = AreWholeBytes(*sub.inputs[1].constant());
    return parts;
  }

  std::optional<EncodedParts> Scaled(const Node& mul, int side) {
    std::optional<EncodedParts> parts = Before(mul, side);
    const std::optional<Output> factors = parts ? Met(*parts, mul.inputs[1 - side]) : std::nullopt;
    if (!factors) return std::nullopt;
    parts->scales = parts->scales * *factors;
    parts->scaled = true;
    return parts;
  }

  std::optional<EncodedParts> Moved(const Node& node) {
    std::optional<EncodedParts> parts = Of(node.inputs[0]);
    if (!parts) return std::nullopt;
    const std::array all = {&parts->scales, &parts->zeros, &parts->values};
    if (node.Is("Transpose")) {
      for (Output* part : all) *part = Transpose(*part, node.input(1));
      parts->nibbles = {};
      return parts;
    }
    const Shape& shape = node.outputs[0].shape;
    const std::optional<Shape> blocks =
        Regrouped(parts->scales.shape(), node.inputs[0].shape(), shape);
    if (!blocks) return std::nullopt;
    for (Output* part : all) *part = Reshape(*part, SizesIn(part == all.back() ? shape : *blocks));
    return parts;
  }

  const Uses& uses_;
  int steps_ = 0;
};

}  // namespace

std::optional<EncodedParts> PartsOf(Value constant, const Uses& uses) {
  return Unfolder(uses).Of(constant);
}

}  // namespace weir
