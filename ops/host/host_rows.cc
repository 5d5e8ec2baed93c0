#include "weir/ops/host/host_rows.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_join.h"
#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/axes.h"

namespace weir::host {

Status CheckAndCall(ShapeRule rule, Body body, const Params& params, std::span<Tensor> inputs,
                    std::span<Tensor> outputs) {
  absl::InlinedVector<Operand, 8> operands;
  for (Tensor& input : inputs) {
    if (input.device() != kCpu) input = input.CopyToHost();
    if (!input.ok()) return input.status();
    operands.emplace_back(input.dtype(), input.shape());
  }
  Inference node(operands, params);
  WEIR_RETURN_IF_ERROR(rule(node));
  const std::vector<Operand> declared = node.TakeOutputs();
  const HostCall call(params, inputs, outputs, declared);
  for (int i = 0; i < std::ssize(declared); ++i) {
    if (declared[i].shape.known() && declared[i].dtype != kVariant)
      WEIR_RETURN_IF_ERROR(call.Make(i, declared[i].shape));
  }
  return body(call);
}

std::vector<Output> CastFirstToFloat32(const Node& node) {
  const DType dtype = node.inputs[0].dtype();
  if (dtype == kFloat32) return {};
  const int count = static_cast<int>(node.inputs.size());
  std::vector<Input> inputs;
  inputs.reserve(count);
  for (int i = 0; i < count; ++i) {
    const bool shares_type = node.op->schema.TypesOf(i, count) == node.op->schema.TypesOf(0, count);
    inputs.emplace_back(shares_type ? Cast(node.input(i), kFloat32) : node.input(i));
  }
  std::vector<Output> outputs =
      AllOutputs(AddNodeLike(node, inputs, node.attrs), static_cast<int>(node.outputs.size()));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].dtype() != node.outputs[i].dtype)
      outputs[i] = Cast(outputs[i], node.outputs[i].dtype);
  }
  return outputs;
}

Result<Shape> Expect(const Inference& node, int input, std::string_view name, const Shape& wanted) {
  if (node.shape(input).CompatibleWith(wanted)) return Merge(node.shape(input), wanted);
  return InvalidArgument(name, " must have the shape ", wanted, ", not ", node.shape(input));
}

Status ExpectScalars(const Inference& node, std::initializer_list<int> inputs) {
  for (const int i : inputs) {
    const Shape& shape = node.shape(i);
    if (shape.rank() > 0 && shape != Shape{1} && shape != Shape{kAny})
      return InvalidArgument("input ", i, " must be a scalar, not ", shape);
  }
  return {};
}

Status ExpectDType(const Inference& node, int input, DTypeSet allowed) {
  if (allowed.contains(node.dtype(input))) return {};
  return InvalidArgument("input ", input, " is ", node.dtype(input), " but must be ",
                         allowed.ToString());
}

Status InferResampled(Inference& node, int size, DType dtype) {
  WEIR_ASSIGN_OR_RETURN(const Shape images, Expect(node, 0, "the images", Shape::UnknownSizes(4)));
  WEIR_ASSIGN_OR_RETURN(const Shape given, ShapeFrom(node, size));
  if (!given.CompatibleWith({kAny, kAny}))
    return InvalidArgument("the size must be a height and a width");
  if (given[0] == 0 || given[1] == 0 || images[1] == 0 || images[2] == 0)
    return InvalidArgument("no image may be empty, and the size is ", given);
  node.AddOutput(dtype, {images[0], given[0], given[1], images[3]});
  return {};
}

int ParseChoice(AttrReader& attrs, std::string_view name,
                std::initializer_list<std::string_view> choices) {
  const auto given = attrs.Get<std::string>(name);
  const auto* found = std::ranges::find(choices, given);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  attrs.Fail(name, absl::StrCat("is ", Quoted(given), " but must be one of '",
                                absl::StrJoin(choices, "', '"), "'"));
  return 0;
}

int64_t ParseAtLeast(AttrReader& attrs, std::string_view name, int64_t least) {
  const auto given = attrs.Get<int64_t>(name);
  if (given >= least && std::in_range<int32_t>(given)) return given;
  attrs.Fail(name, absl::StrCat("is ", given, ", not in [", least, ", 2^31)"));
  return least;
}

}  // namespace weir::host
