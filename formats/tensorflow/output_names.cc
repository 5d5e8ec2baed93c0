#include "weir/formats/tensorflow/output_names.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace weir {

std::vector<std::string_view> OutputNames(const OpDef* op) {
  std::vector<std::string_view> names;
  if (op != nullptr) {
    for (const ArgumentSchema& output : op->schema.Outputs()) names.push_back(output.name);
  }
  if (names.empty()) names.emplace_back("output");
  return names;
}

std::string NameInFunction(std::string_view node, const OpDef* op, int index) {
  const std::vector<std::string_view> outputs = OutputNames(op);
  const int named = std::min(index, static_cast<int>(outputs.size()) - 1);
  return absl::StrCat(node, ":", outputs[named], ":", index - named);
}

}  // namespace weir
