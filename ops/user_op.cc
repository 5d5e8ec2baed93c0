#include "weir/ops/user_op.h"

#include <mutex>

#include "weir/core/os/fork_safety.h"
#include "weir/graph/builder.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/user_op_table.h"

namespace weir {
namespace {

struct Registered {
  UserOp op;
  OpDef definition;
};

struct Table {
  Mutex mutex;
  std::map<std::string, Registered, std::less<>>
      ops;  // None is ever removed, so pointers stay good.
};

Table& TheTable() {
  static auto* const table = new Table;
  return *table;
}

const Registered* Find(std::string_view name) {
  Table& table = TheTable();
  const std::scoped_lock lock(table.mutex);
  const auto found = table.ops.find(name);
  return found == table.ops.end() ? nullptr : &found->second;
}

template <typename T, typename... Alternatives>
constexpr bool IsOneOf(const std::variant<Alternatives...>* /*variant*/) {
  return (std::same_as<T, Alternatives> || ...);
}

Params ParseUserCall(AttrReader& attrs) {
  UserCall call{&Find(attrs.op())->op};
  for (const auto& [name, attr] : attrs.all()) {
    const auto take = [&]<typename T>(const T& value) {
      if constexpr (IsOneOf<T>(static_cast<UserAttr*>(nullptr))) call.attrs.emplace(name, value);
    };
    if (!name.starts_with('_')) std::visit(take, attr);
  }
  return Params::Of(std::move(call));
}

Status InferUserCall(Inference& node) {
  const auto& call = node.params<UserCall>();
  std::vector<TensorType> inputs(node.num_inputs());
  for (int i = 0; i < node.num_inputs(); ++i) inputs[i] = {node.dtype(i), node.shape(i)};
  WEIR_ASSIGN_OR_RETURN(const std::vector<TensorType> outputs,
                        WithoutThrowing([&] { return call.op->shape_rule(inputs, call.attrs); }));
  if (std::ssize(outputs) != call.op->num_outputs) {
    return InvalidArgument("its shape rule gave ", Counted(outputs.size(), "output"), ", not ",
                           call.op->num_outputs);
  }
  for (const auto& [dtype, shape] : outputs) {
    if (!kAllDTypes.contains(dtype) ||
        std::ranges::any_of(shape, [](int64_t size) { return size < kAny; })) {
      return InvalidArgument("its shape rule gave ", dtype, shape);
    }
    node.AddOutput(dtype, shape);
  }
  return {};
}

Status RunUserCall(const Problem& problem, std::span<const Tensor> inputs,
                   std::span<Tensor> outputs) {
  const auto& call = problem.params<UserCall>();
  return WithoutThrowing([&] { return call.op->kernel(inputs, outputs, call.attrs); });
}

std::vector<Output> UserCallGradient(const Backward& op) {
  const auto& call = op.params<UserCall>();
  return CallUserGradient(op, 0, op.num_outputs(), [&](const GradientArgs& args) {
    return call.op->gradient(args, call.attrs);
  });
}

}  // namespace

Status AddUserOp(UserOp op, const OpTable& taken) {
  if (op.name.empty() || !op.shape_rule || !op.kernel || op.num_outputs < 1) {
    return InvalidArgument("the op '", op.name,
                           "' needs a name, a shape rule, a kernel and an output");
  }
  Status duplicate = InvalidArgument("there is already an op named '", op.name, "'");
  if (taken.Find(op.name) != nullptr) return duplicate;
  Table& table = TheTable();
  const std::scoped_lock lock(table.mutex);
  const auto [entry, added] = table.ops.try_emplace(op.name);
  if (!added) return duplicate;
  const GradientRule gradient = op.gradient ? UserCallGradient : nullptr;
  entry->second = {std::move(op),
                   {.name = entry->first,
                    .schema = Schema::Unchecked("first: T, others: Tothers... -> output: Tout..."),
                    .parse = ParseUserCall,
                    .infer = InferUserCall,
                    .gradient = gradient,
                    .no_gradient = "it was registered without one",
                    .compute = RunUserCall}};
  return {};
}

const OpDef* FindUserOp(std::string_view name) {
  const Registered* registered = Find(name);
  return registered ? &registered->definition : nullptr;
}

std::vector<Output> ApplyOp(std::string_view name, const Inputs& inputs, const UserAttrs& attrs) {
  const Registered* registered = Find(name);
  if (registered == nullptr)
    return {Output(NotFound("no op named '", name, "' has been registered"))};
  Attrs node_attrs;
  for (const auto& [key, attr] : attrs) {
    std::visit([&](const auto& value) { node_attrs.emplace(key, value); }, attr);
  }
  return AllOutputs(AddNode(registered->definition, inputs.items(), std::move(node_attrs)),
                    registered->op.num_outputs);
}

}  // namespace weir
