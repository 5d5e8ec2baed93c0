#include "weir/ops/check.h"

#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/graph/numbers.h"
#include "weir/ops/families.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/op_rows.h"

namespace weir {
namespace {

Status InferAssert(Inference& node) { return CheckOneElement("the condition", node.shape(0)); }

Params ParseMessage(AttrReader& attrs) { return Params::Of(attrs.Get<std::string>("message")); }

std::vector<Output> CheckGradient(const Backward& op) {
  return {CheckNumerics(op.dy(), absl::StrCat("the gradient of ", op.params<std::string>()))};
}

constexpr OpDef kCheckOps[] = {
    {.name = "Assert",
     .schema = "condition: bool, data: T... ->; summarize: int = 3",
     .infer = InferAssert,
     .traits = {.stateful = true},
     .no_gradient = "it has no result"},
    {.name = "CheckNumerics",
     .schema = {"tensor: T -> output: T; message: string", kFloats},
     .parse = ParseMessage,
     .infer = InferLikeInput,
     .gradient = CheckGradient},
};

DType DTypeOf(const Input& input) {
  if (const Output* output = GraphAccess::OutputOf(input)) return output->dtype();
  const Tensor& tensor = GraphAccess::TensorOf(input);
  return GraphAccess::IsNumbers(input) ? ConvertNumbers(tensor, kUnknownDType)->dtype()
                                       : tensor.dtype();
}

}  // namespace

std::span<const OpDef> CheckOps() { return kCheckOps; }

Output Assert(const Input& condition, const Inputs& data) {
  std::vector<Input> inputs = {condition};
  std::vector<DType> dtypes;
  for (const Input& item : data.items()) dtypes.push_back(DTypeOf(inputs.emplace_back(item)));
  return AddNode(OpNamed(kCheckOps, "Assert"), inputs, {{"T", dtypes}});
}

Output CheckNumerics(const Input& x, std::string_view message) {
  return AddNode(OpNamed(kCheckOps, "CheckNumerics"), {x}, {{"message", std::string(message)}});
}

}  // namespace weir
