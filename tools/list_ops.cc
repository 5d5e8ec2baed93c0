// Prints docs/ops.md from the library's table of ops.

#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "weir/built_in.h"
#include "weir/ops/gradient_rules.h"

namespace weir {
namespace {

constexpr std::string_view kPreface = R"(# Ops

These are the ops that a graph may hold. Those that start with `Weir` are the image primitives. The
others have TensorFlow's names, attributes and meanings. [api.md](api.md) lists their builders.

"Floats" are float16, bfloat16, float32 and float64, and "numbers" are those and all the integers. The
dtypes are given for each group of inputs that must share one. The gradient is blank where an op
takes no floats.

This page is generated: `./bazelw run //tools:list_ops > docs/ops.md`.

| Op | Inputs | Dtypes | Gradient | Notes |
|---|---|---|---|---|
)";

std::string Describe(Arity arity) {
  if (arity.least == arity.most) return absl::StrCat(arity.least);
  return arity.most == Arity::kUnlimited ? absl::StrCat(arity.least, " or more")
                                         : absl::StrCat(arity.least, " to ", arity.most);
}

std::string Describe(DTypeSet dtypes) {
  constexpr std::pair<DTypeSet, std::string_view> kNamed[] = {
      {kAllDTypes, "any"},
      {kNumbers | DTypeSet{kBool}, "numbers or bool"},
      {kNumbers, "numbers"},
      {kSignedNumbers, "signed numbers"},
      {kFloats | kIndices, "floats, int32 or int64"},
      {kFloats, "floats"},
      {kIntegers, "integers"}};
  std::string text = dtypes.ToString();
  for (const auto& [set, name] : kNamed) {
    if (set.ToString() == text) return std::string(name);
  }
  return text;
}

std::string DescribeGradient(const OpDef& op) {
  if (op.gradient == ZeroGradient) return "zero";
  if (op.gradient != nullptr) return "yes";
  return op.no_gradient.empty() ? "" : absl::StrCat("no: ", op.no_gradient);
}

std::string Row(const OpDef& op) {
  std::vector<std::string> dtypes;
  for (const InputTypes& types : op.types) {
    const bool applies =
        types.inputs.first < op.arity.most || types.inputs.first == InputRange::kMiddle;
    if (applies && !types.allowed.ToString().empty()) dtypes.push_back(Describe(types.allowed));
  }
  std::vector<std::string_view> notes;
  if (op.traits.view) notes.emplace_back("moves no bytes");
  if (op.traits.shape_only) notes.emplace_back("reads only shapes");
  if (op.traits.elementwise) notes.emplace_back("elementwise");
  if (op.traits.dynamic) notes.emplace_back("its shape depends on values");
  if (op.traits.stateful) notes.emplace_back("stateful");
  return absl::StrCat("| `", op.name, "` | ", Describe(op.arity), " | ",
                      absl::StrJoin(dtypes, "; "), " | ", DescribeGradient(op), " | ",
                      absl::StrJoin(notes, ", "), " |\n");
}

}  // namespace
}  // namespace weir

int main() {
  std::cout << weir::kPreface;
  for (const weir::OpDef* op : weir::BuiltInOps().All()) {
    if (!op->name.starts_with('_')) std::cout << weir::Row(*op);
  }
}
