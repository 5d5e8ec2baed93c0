#include "weir/formats/tensorflow/output_names.h"

#include <vector>

#include "absl/strings/str_cat.h"

namespace weir {
namespace {

std::vector<ArgumentSchema> DeclaredOutputs(const OpDef* op) {
  return op != nullptr ? op->schema.Outputs() : std::vector<ArgumentSchema>();
}

}  // namespace

int64_t FirstOutputNamed(std::string_view name, const OpDef* op, const Attrs& attrs) {
  int64_t position = 0;
  for (const ArgumentSchema& output : DeclaredOutputs(op)) {
    if (output.name == name) return position;
    position += output.LengthIn(attrs).value_or(0);
  }
  return 0;
}

std::string NameInFunction(std::string_view node, const OpDef* op, int index, const Attrs& attrs) {
  std::string_view name = "output";
  int64_t passed = 0;
  for (const ArgumentSchema& output : DeclaredOutputs(op)) {
    if (index < passed) break;
    index -= static_cast<int>(passed);
    name = output.name;
    passed = output.LengthIn(attrs).value_or(0);
  }
  return absl::StrCat(node, ":", name, ":", index);
}

}  // namespace weir
