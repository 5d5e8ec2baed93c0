// The rows of ops whose work is too irregular to gain from a kernel: text, records, sparse tensors
// and the like. Each is a shape rule and a plain function that runs on the host.

#ifndef WEIR_OPS_HOST_HOST_ROWS_H_
#define WEIR_OPS_HOST_HOST_ROWS_H_

#include <initializer_list>
#include <span>
#include <string_view>

#include "weir/graph/op_def.h"
#include "weir/ops/host/host_call.h"
#include "weir/ops/op_rows.h"

namespace weir::host {

using ShapeRule = Status (*)(Inference& node);
using Body = Status (*)(const HostCall& call);
using Parser = Params (*)(AttrReader& attrs);

inline constexpr std::string_view kNoRule = "Weir has no rule for it";

// For an op whose shape rule gives whole shapes. It is bound like any other, and may be folded.
template <ShapeRule kRule, Body kBody>
constexpr OpDef Computed(std::string_view name, const Schema& schema, Parser parse = nullptr,
                         InputRange shape_inputs = {}) {
  const HostFunction compute = [](const Problem& problem, std::span<const Tensor> inputs,
                                  std::span<Tensor> outputs) {
    return kBody({problem.operations[0].params, inputs, outputs,
                  std::span(problem.operands).subspan(problem.num_inputs)});
  };
  return {.name = name,
          .schema = schema,
          .parse = parse,
          .infer = kRule,
          .shape_inputs = shape_inputs,
          .no_gradient = kNoRule,
          .compute = compute};
}

// Shows the rule the inputs' shapes, though not their values, and then calls the body.
Status CheckAndCall(ShapeRule rule, Body body, const Params& params, std::span<Tensor> inputs,
                    std::span<Tensor> outputs);

// For an op whose shapes depend on values, and so would seldom repeat. It is a host step.
template <ShapeRule kRule, Body kBody>
constexpr OpDef Measured(std::string_view name, const Schema& schema, Parser parse = nullptr,
                         InputRange shape_inputs = {}) {
  const auto apply = [](const Params& params, std::span<Tensor> inputs, std::span<Tensor> outputs) {
    return CheckAndCall(kRule, kBody, params, inputs, outputs);
  };
  return {.name = name,
          .schema = schema,
          .parse = parse,
          .infer = kRule,
          .shape_inputs = shape_inputs,
          .traits = {.dynamic = true},
          .no_gradient = kNoRule,
          .apply = apply};
}

// For an op that is always composed of others.
constexpr OpDef Lowered(std::string_view name, const Schema& schema, ShapeRule rule, Lowering lower,
                        Parser parse = nullptr, GradientRule gradient = nullptr) {
  return {.name = name,
          .schema = schema,
          .parse = parse,
          .infer = rule,
          .lower = lower,
          .gradient = gradient,
          .no_gradient = gradient == nullptr ? kNoRule : ""};
}

// For an op whose function knows only float32 as the dtype of input 0, and of all that share it.
std::vector<Output> CastFirstToFloat32(const Node& node);

constexpr OpDef InFloat32(OpDef op) {
  op.lower = CastFirstToFloat32;
  return op;
}

constexpr OpDef Stateful(OpDef op, ResourceId resource = {}) {
  op.traits.stateful = true;
  op.resource = resource;
  return op;
}

// Pieces of shape rules and parsers.

// All that is known of an input that must have the shape `wanted`.
Result<Shape> Expect(const Inference& node, int input, std::string_view name, const Shape& wanted);
Status ExpectScalars(const Inference& node, std::initializer_list<int> inputs);
Status ExpectDType(const Inference& node, int input, DTypeSet allowed);

template <DType kDType>
Status InferEach(Inference& node) {
  node.AddOutput(kDType, node.shape(0));
  return {};
}

// A batch of images like input 0, with the height and the width in input `size`.
Status InferResampled(Inference& node, int size, DType dtype = kFloat32);

// The position among `choices` of an attribute's text.
int ParseChoice(AttrReader& attrs, std::string_view name,
                std::initializer_list<std::string_view> choices);

// An attribute in [least, 2^31).
int64_t ParseAtLeast(AttrReader& attrs, std::string_view name, int64_t least);

}  // namespace weir::host

#endif  // WEIR_OPS_HOST_HOST_ROWS_H_
