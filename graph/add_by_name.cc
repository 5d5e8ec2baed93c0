#include "weir/graph/add_by_name.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/graph/node.h"

namespace weir {
namespace {

Result<Attr> ToAttr(const AttrValue& given) {
  return std::visit(
      []<typename T>(const T& value) -> Result<Attr> {
        if constexpr (std::same_as<T, Tensor>) {
          WEIR_ASSIGN_OR_RETURN(const Attrs constant, ConstAttrs(value));
          return constant.at("value");
        } else {
          return Attr(value);
        }
      },
      given);
}

DType DTypeOf(const Input& input) {
  if (const Output* output = GraphAccess::OutputOf(input)) return output->dtype();
  const Result<Attrs> constant = ConstAttrs(input);
  return constant.ok() ? std::get<DType>(constant->at("dtype")) : kUnknownDType;
}

// Checks the names, and adds what a file must say of the inputs that AddNode does not know to.
Status Complete(const Schema& schema, std::span<const Input> inputs, Attrs& attrs) {
  const std::vector<AttrSchema> declared = schema.Attributes();
  for (const auto& [name, value] : attrs) {
    if (std::ranges::count(declared, name, &AttrSchema::name) != 0) continue;
    const auto format = [](std::string* text, const AttrSchema& attr) { text->append(attr.name); };
    return InvalidArgument("it has no attribute '", name,
                           "', only: ", absl::StrJoin(declared, ", ", format));
  }
  const int count = static_cast<int>(inputs.size());
  if (count < schema.arity().least || count > schema.arity().most)
    return {};  // AddNode reports that.
  // The lists whose lengths the attributes do not give share the other inputs evenly.
  const std::vector<ArgumentSchema> arguments = schema.Inputs();
  int64_t spare = count, open = 0;
  for (const ArgumentSchema& argument : arguments) {
    spare -= argument.LengthIn(attrs).value_or(0);
    open += !argument.LengthIn(attrs);
  }
  if (spare < 0 || (open == 0 ? spare : spare % open) != 0)
    return InvalidArgument("its attributes must say how its ", Counted(count, "input"),
                           " make up its lists");
  for (const Attrs given = attrs; const ArgumentSchema& argument : arguments) {
    const int64_t length = argument.LengthIn(given).value_or(spare / std::max<int64_t>(open, 1));
    std::vector<DType> dtypes(length);
    std::ranges::transform(inputs.first(length), dtypes.begin(), DTypeOf);
    inputs = inputs.subspan(length);
    if (argument.count == ArgumentSchema::Count::kByTypes) {
      attrs[std::string(argument.type)] = dtypes;
    } else if (argument.dtype == kUnknownDType && schema.types().empty() && length != 0) {
      attrs[std::string(argument.type)] = dtypes[0];
    }
    if (!argument.length.empty()) attrs[std::string(argument.length)] = length;
  }
  return {};
}

// A node after a loaded one that is unsupported has no outputs yet, so its schema must tell.
int CountOutputs(const Node& node) {
  if (node.inferred) return static_cast<int>(node.outputs.size());
  int64_t count = 0;
  for (const ArgumentSchema& output : node.op->schema.Outputs())
    count += output.LengthIn(node.attrs).value_or(0);
  return static_cast<int>(count);
}

}  // namespace

std::vector<Output> AddDescribed(const OpDef& op, bool has_schema, const std::vector<Input>& inputs,
                                 const AttrValues& attrs, const NodeOptions& options) {
  Attrs all;
  const Status status = [&]() -> Status {
    for (const auto& [name, value] : attrs) {
      WEIR_ASSIGN_OR_RETURN(all[name], ToAttr(value));
    }
    return has_schema ? Complete(op.schema, inputs, all) : Status();
  }();
  const Output first =
      status.ok() ? AddNode(op, inputs, std::move(all), options) : FailNode(op, status, options);
  return AllOutputs(first,
                    first.ok() ? std::max(CountOutputs(*GraphAccess::ValueOf(first).node), 1) : 1);
}

}  // namespace weir
