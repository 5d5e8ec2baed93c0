// TensorFlow's optionals, in which its If hands values to its gradient.

#include "weir/ops/list_rows.h"
#include "weir/ops/lists/list_items.h"

namespace weir {
namespace {

using Tensors = std::span<Tensor>;

Params ParseParts(AttrReader& attrs) {
  const auto dtypes = attrs.Get<std::vector<DType>>("output_types");
  const auto shapes = attrs.Get<std::vector<Shape>>("output_shapes");
  std::vector<Operand> parts;
  for (size_t i = 0; i < std::min(dtypes.size(), shapes.size()); ++i) {
    if (std::ranges::any_of(shapes[i], [](int64_t size) { return size < kAny; })) break;
    parts.push_back({dtypes[i], dtypes[i] == kVariant ? Shape() : shapes[i]});
  }
  if (parts.size() != std::max(dtypes.size(), shapes.size())) {
    attrs.Fail("output_shapes", "must have a valid shape for each dtype");
  }
  return Params::Of(std::move(parts));
}

Status InferParts(Inference& node) {
  for (const Operand& part : node.params<std::vector<Operand>>())
    node.AddOutput(part.dtype, part.shape);
  return {};
}

Status FromValue(const Params& /*params*/, Tensors in, Tensors out) {
  auto optional = std::make_shared<TensorList>();
  optional->items.resize(in.size());
  for (int i = 0; i < std::ssize(in); ++i)
    WEIR_RETURN_IF_ERROR(SetItem(*optional, i, std::move(in[i])));
  out[0] = Box(std::move(optional));
  return {};
}

Status HasValue(const Params& /*params*/, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(const TensorList* optional, Unbox<TensorList>(in[0]));
  out[0] = Tensor::Scalar(!optional->items.empty());
  return {};
}

Status GetValue(const Params& params, Tensors in, Tensors out) {
  WEIR_ASSIGN_OR_RETURN(const TensorList* optional, Unbox<TensorList>(in[0]));
  if (optional->items.empty()) return InvalidArgument("the optional has no value");
  for (int i = 0; const Operand& part : params.as<std::vector<Operand>>()) {
    WEIR_ASSIGN_OR_RETURN(out[i], GetItem(*optional, i, part.dtype, part.shape));
    ++i;
  }
  return {};
}

constexpr OpDef kOptionalOps[] = {
    {.name = "OptionalFromValue",
     .schema = "components: Toutput_types... -> optional: variant",
     .infer = InferScalars<kVariant>,
     .traits = {.dynamic = true},
     .no_gradient = "Weir has no rule for it",
     .apply = FromValue},
    {.name = "OptionalNone",
     .schema = "-> optional: variant",
     .infer = InferScalars<kVariant>,
     .traits = {.dynamic = true},
     .apply = FromValue},
    {.name = "OptionalHasValue",
     .schema = "optional: variant -> has_value: bool",
     .infer = InferScalars<kBool>,
     .traits = {.dynamic = true},
     .apply = HasValue},
    {.name = "OptionalGetValue",
     .schema = "optional: variant -> components: output_types...; output_shapes: [shape]",
     .parse = ParseParts,
     .infer = InferParts,
     .traits = {.dynamic = true},
     .apply = GetValue},
};

}  // namespace

std::span<const OpDef> OptionalOps() { return kOptionalOps; }

}  // namespace weir
