// Models, checkpoints and event files, and the graphs that are made to be saved.

#include "weir/core/errors.h"
#include "weir/python/bindings/arrays.h"
#include "weir/python/bindings/parts.h"
#include "weir/python/bindings/sessions.h"

namespace weir::python {
namespace {

using std::filesystem::path;

void DefineModels(nb::module_& module) {
  module.def("load",
             Slow([](const path& file, const std::string& signature,
                     const std::optional<Limits>& limits, bool lazy_weights) {
               return Load(file, {signature, limits.value_or(Limits()), lazy_weights});
             }),
             "path"_a, nb::kw_only(), "signature"_a = "", "limits"_a = nb::none(),
             "lazy_weights"_a = false,
             "Reads an ONNX model, a GraphDef, or the folder of a SavedModel. With `lazy_weights`, "
             "large weights stay in the files until a run needs them.");
  module.def(
      "loads",
      [](const nb::bytes& data, GraphFormat format, const std::optional<Limits>& limits) {
        const std::string_view bytes = ViewOf(data);
        return Released([&] { return LoadFromBytes(bytes, format, limits.value_or(Limits())); });
      },
      "data"_a, "format"_a, nb::kw_only(), "limits"_a = nb::none(), "Reads a model from memory.");
  module.def("save", Slow(Save), "graph"_a, "path"_a,
             "Writes ONNX or a GraphDef, as the path ends in .onnx, .pb or .pbtxt.");
  module.def(
      "dumps",
      [](const Graph& graph, GraphFormat format) {
        return BytesOf(Released([&] { return SaveToBytes(graph, format); }));
      },
      "graph"_a, "format"_a, "The bytes that `save` would write.");
}

// A mapping gives each tensor a new name, and in a sequence each keeps its own.
WEIR_ANY_OBJECT(Named,
                "collections.abc.Mapping[str, str | weir._core.Output] | "
                "collections.abc.Sequence[str | weir._core.Output]");

std::vector<NamedTensor> NamedTensors(const GraphSession& session,
                                      const std::optional<Named>& given,
                                      std::vector<Output> usual) {
  std::vector<NamedTensor> named;
  if (std::vector<Ref> refs; given && nb::try_cast(*given, refs)) {
    usual = session.Find(refs);
  } else if (given) {
    for (const auto& [name, value] : DictOf(nb::borrow<Mapping>(*given))) {
      Ref ref;
      if (!nb::try_cast(value, ref))
        throw nb::type_error("a tensor is given by its name or as an Output");
      named.push_back({TextOf(name), RefOf(ref)});
    }
    return named;
  }
  named.reserve(usual.size());
  for (const Output& output : usual) named.push_back({output.name(), output});
  return named;
}

FreezeSpec SpecOf(const GraphSession& session, const std::optional<Named>& inputs,
                  const std::optional<Named>& outputs) {
  return {NamedTensors(session, inputs, session.graph.inputs()),
          NamedTensors(session, outputs, session.graph.outputs())};
}

Quantized QuantizeSession(const GraphSession& session, const std::optional<Named>& inputs,
                          const std::optional<Named>& outputs, WeightType weights,
                          bool round_inputs, bool calibrate, const std::vector<Mapping>& samples,
                          const std::vector<std::string>& keep_float) {
  const FreezeSpec spec = SpecOf(session, inputs, outputs);
  QuantizeOptions options = {weights, round_inputs, calibrate, {}, keep_float};
  Loans loans;
  for (const Mapping& sample : samples) {
    const nb::dict values = DictOf(sample);
    std::vector<Tensor>& tensors = options.samples.emplace_back();
    for (const auto& [name, ref] : spec.inputs) {
      if (!values.contains(name)) Raise(InvalidArgument("a sample has no value for '", name, "'"));
      tensors.push_back(loans.Add(values[nb::cast(name)], [&] { return ref.In(session.graph); }));
    }
  }
  return Released([&] { return Quantize(session, spec, options); });
}

void DefineExports(nb::module_& module) {
  module.def(
      "freeze",
      [](const GraphSession& session, const std::optional<Named>& inputs,
         const std::optional<Named>& outputs) {
        const FreezeSpec spec = SpecOf(session, inputs, outputs);
        return Released([&] { return Freeze(session, spec); });
      },
      "session"_a, "inputs"_a = nb::none(), "outputs"_a = nb::none(),
      "A new graph for inference, with the variables' present values as constants. The inputs "
      "and the outputs are lists of tensors, or map new names to them. By default they are the "
      "graph's own.");
  nb::class_<Quantized>(module, "Quantized", "What `quantize` gives.")
      .def_ro("graph", &Quantized::graph)
      .def_prop_ro(
          "errors",
          [](const Quantized& quantized) {
            nb::typed<nb::dict, std::string, double> errors;
            for (const auto& [name, error] : quantized.layers) errors[Legible(name)] = error;
            return errors;
          },
          "What each layer's result loses on the first sample, as a share, from the greatest "
          "down.");
  module.def("quantize", QuantizeSession, "session"_a, "inputs"_a = nb::none(),
             "outputs"_a = nb::none(), nb::kw_only(), "weights"_a = kInt8Weights,
             "round_inputs"_a = false, "calibrate"_a = false, "samples"_a = nb::tuple(),
             "keep_float"_a = nb::tuple(),
             "As `freeze`, but the weights become integers. Each sample maps the inputs' names to "
             "typical values. With `calibrate`, the layers' inputs become bytes too, in the "
             "samples' ranges.");
}

void DefineCheckpoints(nb::module_& module) {
  module.def(
      "save_checkpoint",
      Slow([](const GraphSession& session, const path& file, const Metadata& metadata) {
        return SaveCheckpoint(session, file, metadata);
      }),
      "session"_a, "path"_a, "metadata"_a = nb::dict(),
      "Saves all that training needs to go on, and your own `metadata`, in a safetensors file.");
  module.def("restore_checkpoint",
             Slow([](const GraphSession& session, const path& file,
                     const std::optional<std::vector<Ref>>& only) {
               return RestoreCheckpoint(session, file,
                                        {only ? std::optional(RefsOf(*only)) : std::nullopt});
             }),
             "session"_a, "path"_a, nb::kw_only(), "only"_a = nb::none(),
             "Restores all the variables, or `only` some, and returns the metadata. After an "
             "error, none has changed.");
  nb::class_<EventWriter>(module, "EventWriter", "Writes a file that TensorBoard shows.")
      .def(
          "__init__",
          [](EventWriter* self, const path& folder) {
            std::construct_at(self, Released([&] { return EventWriter::Create(folder); }));
          },
          "folder"_a)
      .def_prop_ro("path", &EventWriter::path)
      .def("scalar",
           Slow([](const EventWriter& writer, std::string_view tag, int64_t step, double value) {
             return writer.Scalar(tag, step, value);
           }),
           "tag"_a, "step"_a, "value"_a)
      .def(
          "histogram",
          [](const EventWriter& writer, std::string_view tag, int64_t step,
             const ArrayLike& values) {
            const Loan loan = Borrow(values);
            Released([&] { return writer.Histogram(tag, step, loan.tensor); });
          },
          "tag"_a, "step"_a, "values"_a);
}

}  // namespace

void DefineFiles(nb::module_& module) {
  DefineModels(module);
  DefineExports(module);
  DefineCheckpoints(module);
}

}  // namespace weir::python
