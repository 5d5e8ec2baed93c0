#include "weir/ops/rewrites/quantized/bytes.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "weir/graph/builder.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/reshape.h"
#include "weir/ops/rewrites/match.h"

namespace weir {
namespace {

constexpr std::string_view kMovers[] = {"DepthToSpace",
                                        "GatherV2",
                                        "MaxPool",
                                        "MirrorPad",
                                        "ReverseV2",
                                        "Slice",
                                        "SpaceToDepth",
                                        "StridedSlice",
                                        "Tile",
                                        "Transpose",
                                        "ResizeNearestNeighbor"};

bool PadsWithZeros(const Node& node) {
  return node.Is("PadV2") && RealsOf(node.inputs[2]) == std::vector{0.0};
}

// The ops between a value and where its elements come from.
class Moves {
 public:
  explicit Moves(Value value) : source_(value) {
    constexpr size_t kMost = 8;
    for (const Node* node = source_.node; nodes_.size() < kMost; node = source_.node) {
      const bool moves = node->op->traits.view || std::ranges::count(kMovers, node->op_name) != 0 ||
                         PadsWithZeros(*node);
      if (!moves || node->outputs.size() != 1) break;
      nodes_.push_back(node);
      source_ = node->inputs[0];
    }
  }

  const Node& source() const { return *source_.node; }

  // It carries an error if one of the ops takes no bytes.
  Output Applied(Output bytes, const Output& zero) const {
    for (const Node* node : std::views::reverse(nodes_)) {
      std::vector<Input> inputs = InputsOf(*node);
      inputs[0] = bytes;
      if (node->Is("PadV2")) inputs[2] = zero;
      bytes = AddNodeLike(*node, inputs, node->attrs);
    }
    return bytes;
  }

 private:
  Value source_;
  std::vector<const Node*> nodes_;
};

Output ZeroByte(const Output& beside, int zero) {
  return Const(GraphOf(beside), Tensor::Scalar(static_cast<uint8_t>(zero)));
}

Output Unsigned(const Output& bytes) { return bytes.dtype() == kInt8 ? FlipSign(bytes) : bytes; }

bool WidensBytes(const Node& node) {
  return node.Is("Cast") && kByteIntegers.contains(node.inputs[0].dtype());
}

// As uint8, the zero that is taken from `bytes`.
std::optional<Output> ZeroOf(const Node& sub, const Output& bytes) {
  const Value zero = sub.inputs[1];
  if (zero.shape().num_elements() != 1 || sub.outputs[0].shape.rank() != bytes.shape().rank())
    return std::nullopt;
  if (!zero.constant()) {
    const Moves moves(zero);
    if (!WidensBytes(moves.source()) || moves.source().inputs[0].dtype() != bytes.dtype() ||
        moves.source().outputs[0].shape.num_elements() != 1) {
      return std::nullopt;
    }
    const Output byte = Unsigned(moves.source().input(0));
    return byte.shape().rank() == 0 ? byte : Reshape(byte, std::vector<int64_t>());
  }
  const std::optional<std::vector<double>> real = RealsOf(zero);
  const double given = real ? real->front() : static_cast<double>(IntegersOf(zero)->front());
  const double shifted = given + (bytes.dtype() == kInt8 ? 128 : 0);
  if (shifted != std::clamp(std::floor(shifted), 0.0, 255.0)) return std::nullopt;
  return ZeroByte(bytes, static_cast<int>(shifted));
}

}  // namespace

std::optional<Bytes> BytesBehind(Value value) {
  if (value.dtype() != kFloat32) return std::nullopt;
  const Moves moves(value);
  if (!moves.source().Is("_Dequantize")) return std::nullopt;
  const auto& how = moves.source().params.as<Quantization>();
  const Output given = moves.source().input(0),
               values = moves.Applied(given, ZeroByte(given, how.zero));
  return values.ok() ? std::optional(Bytes{values, how}) : std::nullopt;
}

std::optional<Centred> CentredBehind(Value value) {
  const Moves moves(value);
  const Node& source = moves.source();
  const Node& cast = source.Is("Sub") ? *source.inputs[0].node : source;
  if (!WidensBytes(cast)) return std::nullopt;
  const Output bytes = cast.input(0);
  const std::optional<Output> zero =
      source.Is("Sub") ? ZeroOf(source, bytes) : ZeroByte(bytes, bytes.dtype() == kInt8 ? 128 : 0);
  const Output values = zero ? moves.Applied(Unsigned(bytes), *zero) : Output();
  return values.ok() ? std::optional(Centred{values, *zero}) : std::nullopt;
}

}  // namespace weir
