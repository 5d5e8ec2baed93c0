// Prints docs/ops.md from the library's table of ops.

#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "weir/built_in.h"
#include "weir/ops/gradient_rules.h"

namespace weir {
namespace {

constexpr std::string_view kPreface = R"(# Ops

These are the ops that a graph may hold, and that `AddOp` and the C API take by name.
[api.md](api.md) lists their builders. An op has TensorFlow's name, attributes and meaning, unless
its name starts with `Weir`. Those are Weir's own, and TensorFlow cannot run them. The ones marked
"decomposes" are written as plainer ops when a graph is saved, or when a device has no kernel for them.

An input or an output is `name: type`. A type such as `T` is an attribute, which holds one dtype for
all that name it. `T*N` is a list of `N`, `T...` is a list of any dtypes, and `&` and `resource`
mean a variable or another handle. "Floats" are float16, bfloat16, float32 and float64, and "numbers"
are those and all the integers. The gradient is blank where an op takes no floats.

This page is generated: `./bazelw run //tools:list_ops > docs/ops.md`.

| Op | Inputs | Outputs | Attributes | Gradient | Notes |
|---|---|---|---|---|---|
)";

std::string Describe(const std::vector<ArgumentSchema>& arguments) {
  return absl::StrJoin(arguments, ", ", [](std::string* text, const ArgumentSchema& argument) {
    absl::StrAppend(text, "`", argument.name, ": ", argument.handle ? "resource" : argument.type,
                    argument.reference ? "&" : "", argument.length.empty() ? "" : "*",
                    argument.length, argument.count == ArgumentSchema::Count::kByTypes ? "..." : "",
                    "`");
  });
}

std::string Describe(DTypeSet dtypes) {
  constexpr std::pair<DTypeSet, std::string_view> kNamed[] = {
      {kAllValues, "any, or a list"},
      {kAllDTypes, "any"},
      {kAllDTypes - DTypeSet{kBool}, "any but bool"},
      {kOrdered, "any but complex64"},
      {kNumbersAndBool | kComplex, "numbers, bool or complex64"},
      {kNumbers | kComplex, "numbers or complex64"},
      {kFloats | kComplex, "floats or complex64"},
      {kNumbersAndBool, "numbers or bool"},
      {kNumbers, "numbers"},
      {kSignedNumbers, "signed numbers"},
      {kFloats | kIndices, "floats, int32 or int64"},
      {kFloats, "floats"},
      {kIntegers, "integers"}};
  for (const auto& [set, name] : kNamed) {
    if (set.bits == dtypes.bits) return std::string(name);
  }
  return dtypes.ToString();
}

std::string DescribeGradient(const OpDef& op) {
  if (op.gradient == ZeroGradient) return "zero";
  if (op.gradient != nullptr) return "yes";
  return op.no_gradient.empty() ? "" : absl::StrCat("no: ", op.no_gradient);
}

std::string DescribeAttributes(const Schema& schema) {
  return absl::StrJoin(schema.Attributes(), "; ", [&](std::string* text, const AttrSchema& attr) {
    const auto types = std::ranges::find(schema.types(), attr.name, &InputTypes::attr);
    if (types != schema.types().end())
      return absl::StrAppend(text, "`", attr.name, "`: ", Describe(types->allowed));
    absl::StrAppend(text, "`", attr.name, ": ", attr.kind, attr.default_text.empty() ? "" : " = ",
                    absl::StrReplaceAll(attr.default_text, {{"\t", "\\t"}, {"\n", "\\n"}}), "`");
  });
}

std::string Row(const OpDef& op) {
  std::vector<std::string_view> notes;
  if (op.traits.view) notes.emplace_back("moves no bytes");
  if (op.traits.shape_only) notes.emplace_back("reads only shapes");
  if (op.traits.elementwise) notes.emplace_back("elementwise");
  if (op.traits.dynamic) notes.emplace_back("its shape depends on values");
  if (op.traits.stateful) notes.emplace_back("stateful");
  if (op.decompose != nullptr) notes.emplace_back("decomposes");
  return absl::StrCat("| `", op.name, "` | ", Describe(op.schema.Inputs()), " | ",
                      Describe(op.schema.Outputs()), " | ", DescribeAttributes(op.schema), " | ",
                      DescribeGradient(op), " | ", absl::StrJoin(notes, ", "), " |\n");
}

}  // namespace
}  // namespace weir

int main() {
  std::cout << weir::kPreface;
  for (const weir::OpDef* op : weir::BuiltInOps().All()) {
    if (!op->name.starts_with('_')) std::cout << weir::Row(*op);
  }
}
