#include "weir/formats/onnx/ops/call.h"

#include <algorithm>

#include "weir/formats/onnx/ops/op_table.h"
#include "weir/graph/builder.h"

namespace weir::onnx {

Call::Call(Context& context, const Statement& statement, const Attributes& attributes,
           int64_t opset, std::vector<Output> inputs, Inliner inliner)
    : context_(context),
      statement_(statement),
      attributes_(attributes),
      opset_(opset),
      inputs_(std::move(inputs)),
      inliner_(std::move(inliner)) {
  for (const auto& [name, attribute] : attributes) {
    const Attr* plain = std::get_if<Attr>(&attribute);
    plain_.emplace(name, plain ? *plain : OpaqueAttr{.reason = "it is a graph or a type"});
  }
}

Call Call::With(Context& context, std::vector<Output> inputs) const {
  const auto refuse = [](const Body&, const std::vector<Output>&) -> Lowered {
    return Unimplemented("with a subgraph");
  };
  return {context, statement_, attributes_, opset_, std::move(inputs), refuse};
}

Lowered Call::Delegate(std::string_view op, int64_t opset, std::vector<Output> inputs) {
  const Statement statement = {.op = std::string(op), .outputs = statement_.outputs};
  for (const Output& input : inputs) {
    if (!GraphAccess::IsUnset(input)) WEIR_RETURN_IF_ERROR(input.status());
  }
  Call other(context_, statement, attributes_, opset, std::move(inputs), inliner_);
  other.asked_ = asked_;
  Lowered lowered = FindRow(op)->lower(other);
  asked_ = other.asked_;
  WEIR_RETURN_IF_ERROR(other.Verdict(lowered.status()));
  return lowered;
}

bool Context::HasNibbles(const Output& bytes) const {
  const Value value = GraphAccess::ValueOf(bytes);
  return bytes.ok() &&
         (nibble_values.contains(value) || nibble_constants.contains(value.constant()));
}

Output Call::input(int input) const {
  return has(input) ? inputs_[input] : Output(InvalidArgument("its input ", input, " is missing"));
}

std::vector<Output> Call::inputs(int first) const {
  std::vector<Output> inputs;
  for (int i = first; i < num_inputs(); ++i) inputs.push_back(input(i));
  return inputs;
}

Result<DType> Call::Type(std::string_view name, DType fallback) {
  const int64_t number = Int(name, 0);
  if (number == 0 && fallback != kUnknownDType) return fallback;
  Result<DType> dtype = DTypeNumbered(number);
  if (dtype.status().code() != StatusCode::kUnimplemented) return dtype;
  return Unimplemented("to ", dtype.status().message());
}

Result<Output> Call::TensorIn(std::string_view name) {
  if (const auto found = plain_.find(name); found != plain_.end()) {
    if (const auto* opaque = std::get_if<OpaqueAttr>(&found->second)) {
      return Unimplemented("of ", opaque->reason);
    }
  }
  const auto value = Required<ConstantPtr>(name);
  WEIR_RETURN_IF_ERROR(reader_.status());
  return AddNode(kConstOp, {}, ConstAttrs(value), {.graph = &graph()});
}

template <typename T>
Result<const T*> Call::Special(std::string_view name) {
  Ignore(name);
  const auto found = attributes_.find(name);
  const T* value = found == attributes_.end() ? nullptr : std::get_if<T>(&found->second);
  if (value != nullptr) return value;
  return InvalidArgument("the attribute '", name, "' is missing or of the wrong kind");
}

Result<const Body*> Call::Subgraph(std::string_view name) {
  WEIR_ASSIGN_OR_RETURN(const auto* body, Special<std::shared_ptr<const Body>>(name));
  return body->get();
}

Result<const Declaration*> Call::Declared(std::string_view name) {
  return Special<Declaration>(name);
}

Status Call::Verdict(const Status& lowered) const {
  WEIR_RETURN_IF_ERROR(reader_.status());
  WEIR_RETURN_IF_ERROR(lowered);
  for (const auto& [name, attribute] : attributes_) {
    // Those that start with '_' are notes of some tool.
    if (std::ranges::count(asked_, name) == 0 && !name.starts_with('_')) {
      return Unimplemented("with the attribute '", name, "'");
    }
  }
  return {};
}

Output Call::Fold(const Output& value) const {
  const ConstantPtr known = context_.sizes.Whole(value);
  if (known == nullptr || GraphAccess::ValueOf(value).constant() != nullptr) return value;
  return AddNode(kConstOp, {}, ConstAttrs(known), {.graph = &graph()});
}

std::optional<Ints> Call::Integers(const Output& value) const {
  const ConstantPtr known = context_.sizes.Whole(value);
  if (known == nullptr || !kIndices.contains(known->dtype())) return std::nullopt;
  return ToIntegers(*known->held());
}

std::optional<std::vector<double>> Call::Reals(const Output& value) const {
  const ConstantPtr known = context_.sizes.Whole(value);
  if (known == nullptr) return std::nullopt;
  const auto reals =
      VisitDType<kNumbersAndBool>(known->dtype(), [&]<typename T>(std::type_identity<T>) {
        const auto* first = static_cast<const T*>(known->held()->data());
        return std::vector<double>(first, first + known->held()->num_elements());
      });
  return reals.ok() ? std::optional(*reals) : std::nullopt;
}

std::optional<Output> Call::Setting(std::string_view name, int position, int64_t since) {
  if (opset_ < since) return has(name) ? std::optional(Vector(List(name))) : std::nullopt;
  return has(position) ? std::optional(Fold(input(position))) : std::nullopt;
}

Output Call::Add(std::string_view op, const std::vector<Input>& inputs, Attrs attrs) const {
  return AddNode(*context_.ops.Find(op), inputs, std::move(attrs));
}

Output Call::Scalar(int64_t number) const { return Const(graph(), Tensor::Scalar(number)); }

Output Call::Vector(const Ints& numbers) const {
  return Const(graph(), Tensor::Of(numbers, {std::ssize(numbers)}));
}

}  // namespace weir::onnx
