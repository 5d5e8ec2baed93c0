// Nodes whose ops come from RegisterOp.

#include "weir/formats/onnx/ops/op_table.h"
#include "weir/graph/builder.h"
#include "weir/ops/user_op_table.h"

namespace weir::onnx {
namespace {

// A name with no domain may be that of an unrelated op, so it stands in only for one that Weir
// lacks.
const OpDef* RegisteredFor(std::string_view op, bool built_in) {
  const OpDef* qualified = FindUserOp(absl::StrCat("ai.onnx.", op));
  return qualified != nullptr || built_in ? qualified : FindUserOp(op);
}

Lowered LowerRegistered(Call& call) {
  const OpDef& op = *RegisteredFor(call.op(), false);
  std::vector<Output> inputs = call.inputs();
  while (!inputs.empty() && !call.has(static_cast<int>(inputs.size()) - 1)) inputs.pop_back();
  if (!std::ranges::all_of(inputs, &Output::ok))
    return Unimplemented("that leaves out an input before its last");
  // One that is not asked for makes the node unsupported, as a tensor or a subgraph must.
  Attrs attrs = call.PlainAttributes();
  std::erase_if(attrs, [](const auto& attr) {
    return std::holds_alternative<ConstantPtr>(attr.second) ||
           std::holds_alternative<OpaqueAttr>(attr.second);
  });
  for (const auto& [name, value] : attrs) call.Ignore(name);
  const Output first =
      AddNode(op, {inputs.begin(), inputs.end()}, std::move(attrs), {.graph = &call.graph()});
  WEIR_RETURN_IF_ERROR(first.status());
  return AllOutputs(first, static_cast<int>(GraphAccess::ValueOf(first).node->outputs.size()));
}

constexpr OpRow kRow = {"", {1, kMany}, LowerRegistered};

}  // namespace

const OpRow* RegisteredRow(std::string_view op, bool built_in) {
  return RegisteredFor(op, built_in) ? &kRow : nullptr;
}

}  // namespace weir::onnx
