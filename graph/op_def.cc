#include "weir/graph/op_def.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_join.h"
#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/dataflow_ops.h"
#include "weir/graph/variable_ops.h"

namespace weir {
namespace {

Status CheckArity(Arity arity, int count) {
  if (arity.least <= count && count <= arity.most) return {};
  const bool few = count < arity.least;
  const char* bound = arity.least == arity.most ? "" : few ? "at least " : "at most ";
  return InvalidArgument("it takes ", bound, Counted(few ? arity.least : arity.most, "input"),
                         " but has ", count);
}

Status CheckTypes(const Schema& schema, std::span<const Operand> inputs) {
  const int count = static_cast<int>(inputs.size());
  absl::InlinedVector<int, 4> firsts(schema.types().size(), -1);
  for (int i = 0; i < count; ++i) {
    const InputTypes* types = schema.TypesOf(i, count);
    if (types == nullptr) continue;
    int& first = firsts[types - schema.types().data()];
    if (first < 0) first = i;
    const DType dtype = inputs[i].dtype;
    if (dtype != inputs[first].dtype) {
      return InvalidArgument("input ", i, " is ", dtype, " but input ", first, " is ",
                             inputs[first].dtype);
    }
    if (!types->allowed.contains(dtype)) {
      return InvalidArgument("input ", i, " is ", dtype, " but must be ",
                             types->allowed.ToString());
    }
  }
  return {};
}

Status WithInputs(const Status& error, std::span<const Operand> inputs) {
  constexpr size_t kMostShown = 8;
  if (inputs.empty()) return error;
  const auto format = [](std::string* out, const Operand& input) {
    absl::StrAppend(out, input.shape);
  };
  return Error(error.code(), error.message(), inputs.size() == 1 ? " (input " : " (inputs ",
               absl::StrJoin(inputs.first(std::min(inputs.size(), kMostShown)), ", ", format),
               inputs.size() > kMostShown ? ", ...)" : ")");
}

}  // namespace

Result<std::vector<Operand>> Infer(const OpDef& op, const Params& params,
                                   std::span<const Operand> inputs) {
  WEIR_RETURN_IF_ERROR(CheckArity(op.schema.arity(), static_cast<int>(inputs.size())));
  WEIR_RETURN_IF_ERROR(CheckTypes(op.schema, inputs));
  Inference inference(inputs, params);
  if (const Status status = op.infer(inference); !status.ok()) return WithInputs(status, inputs);
  std::vector<Operand> outputs = inference.TakeOutputs();
  for (const Operand& output : outputs)
    WEIR_RETURN_IF_ERROR(CheckTensor(output.dtype, output.shape));
  return outputs;
}

Status InferLikeInput(Inference& node) {
  node.AddOutput(node.dtype(0), node.shape(0));
  return {};
}

OpTable::OpTable(std::initializer_list<std::span<const OpDef>> families, Lookup others)
    : others_(others) {
  for (const OpDef* op : {&kConstOp, &kPlaceholderOp, &kPlaceholderWithDefaultOp, &kIdentityOp,
                          &kIdentityNOp, &kNoOp, &kIfTrainingOp}) {
    ops_.emplace(op->name, op);
  }
  for (const std::span<const OpDef> family : {VariableOps(), CallOps(), DataflowOps()}) {
    for (const OpDef& op : family) ops_.emplace(op.name, &op);
  }
  for (const std::span<const OpDef> family : families) {
    for (const OpDef& op : family) ops_.emplace(op.name, &op);
  }
}

const OpDef* OpTable::Find(std::string_view name) const {
  const auto found = ops_.find(name);
  return found != ops_.end() ? found->second : others_ ? others_(name) : nullptr;
}

std::vector<const OpDef*> OpTable::All() const {
  std::vector<const OpDef*> ops;
  ops.reserve(ops_.size());
  for (const auto& [name, op] : ops_) ops.push_back(op);
  std::ranges::sort(ops, {}, &OpDef::name);
  return ops;
}

}  // namespace weir
