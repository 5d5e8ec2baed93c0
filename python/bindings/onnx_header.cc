// What an ONNX file says of itself and of its inputs and outputs, for weir.onnxruntime.

#include <algorithm>
#include <ranges>

#include "weir/core/errors.h"
#include "weir/formats/io/load_budget.h"
#include "weir/formats/onnx/parse/syntax.h"
#include "weir/python/bindings/calls.h"
#include "weir/python/bindings/parts.h"

namespace weir::python {
namespace {

// The weights stay in the file.
Result<onnx::Model> ReadLightly(const std::filesystem::path& path) {
  WEIR_ASSIGN_OR_RETURN(const auto file, InputFile::Open(path));
  WeightReader weights(/*lazily=*/true);
  return onnx::ReadModel(file, weights);
}

// Those of the columns of a value that the model means as a map for each row, or else None.
nb::object LabelsOf(const onnx::Body& graph, std::string_view name) {
  const onnx::Statement* maker = nullptr;
  for (const onnx::Statement& statement : graph.statements | std::views::reverse) {
    if (statement.inputs.size() != 1 || statement.outputs.size() != 1 ||
        statement.outputs[0] != name)
      continue;
    if (statement.op == "Identity") name = statement.inputs[0];
    if (statement.op == "ai.onnx.ml.ZipMap") maker = &statement;
  }
  if (maker == nullptr) return nb::none();
  for (const auto& [key, attribute] : maker->attributes) {
    const Attr* labels = std::get_if<Attr>(&attribute);
    if (const auto* numbers = std::get_if<std::vector<int64_t>>(labels)) return nb::cast(*numbers);
    if (const auto* words = std::get_if<std::vector<std::string>>(labels)) return nb::cast(*words);
  }
  return nb::none();
}

nb::list DescribeValues(const onnx::Body& graph, const std::vector<onnx::Declaration>& values) {
  nb::list described;
  for (const onnx::Declaration& value : values) {
    nb::list sizes;
    for (size_t axis = 0; const int64_t size : value.shape) {
      const std::string_view name =
          axis < value.size_names.size() ? value.size_names[axis] : std::string_view();
      sizes.append(size != kAny ? nb::cast(size) : name.empty() ? nb::none() : Legible(name));
      ++axis;
    }
    nb::dict fields;
    fields["name"] = value.name;
    fields["dtype"] = value.dtype.ok() ? NameOf(*value.dtype) : value.dtype.status().message();
    fields["shape"] = sizes;
    fields["is_sequence"] = value.sequence;
    fields["has_default"] =
        std::ranges::count(graph.initializers, value.name, &onnx::Initializer::name) != 0;
    fields["labels"] = LabelsOf(graph, value.name);
    described.append(fields);
  }
  return described;
}

Anything DescribeOnnx(const std::variant<nb::bytes, std::filesystem::path>& source) {
  const auto* bytes = std::get_if<nb::bytes>(&source);
  const std::string_view data = bytes ? ViewOf(*bytes) : "";
  const onnx::Model model = Released([&] {
    return LoadWithin(
        {}, [&] { return bytes ? onnx::ReadModel(data) : ReadLightly(std::get<1>(source)); });
  });
  const onnx::Header& header = model.header;
  nb::dict entries, metadata;
  for (const auto& [key, value] : header.entries) entries[Legible(key)] = Legible(value);
  metadata["producer_name"] = Legible(header.producer);
  metadata["graph_name"] = Legible(header.graph_name);
  metadata["domain"] = Legible(header.domain);
  metadata["description"] = Legible(header.description);
  metadata["graph_description"] = Legible(header.graph_description);
  metadata["version"] = header.version;
  metadata["custom_metadata_map"] = entries;
  return nb::borrow<Anything>(nb::make_tuple(metadata,
                                             DescribeValues(model.graph, model.graph.inputs),
                                             DescribeValues(model.graph, model.graph.outputs)));
}

}  // namespace

void DefineOnnxHeaders(nb::module_& module) { module.def("_describe_onnx", DescribeOnnx); }

}  // namespace weir::python
