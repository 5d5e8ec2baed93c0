// The part of weir.nn that makes a loaded model trainable.

#include "weir/core/errors.h"
#include "weir/python/bindings/parts.h"
#include "weir/python/bindings/sessions.h"

namespace weir::python {
namespace {

using Patterns = OneOrMore<std::string>;

nn::Selection SelectionOf(const Patterns& patterns, const Patterns& exclude) {
  return {Listed(patterns), Listed(exclude)};
}

template <Result<Graph> (*kChange)(const Graph&, const nn::Selection&)>
void DefineChange(nb::module_& module, const char* name, const char* doc) {
  module.def(name, Slow([](const Graph& graph, const Patterns& patterns, const Patterns& exclude) {
               return kChange(graph, SelectionOf(patterns, exclude));
             }),
             "graph"_a, "patterns"_a = "*", nb::kw_only(), "exclude"_a = nb::tuple(), doc);
}

}  // namespace

void DefineFineTuning(nb::module_& module) {
  using nn::WeightInfo;
  nb::class_<WeightInfo>(module, "Weight", "A layer's kernel, bias, scale or table.")
      .def_ro("name", &WeightInfo::name)
      .def_ro("value", &WeightInfo::value)
      .def_ro("layers", &WeightInfo::layers, "Those that read it.")
      .def_ro("quantized", &WeightInfo::quantized)
      .def_ro("trainable", &WeightInfo::trainable)
      .def("__repr__", [](const WeightInfo& weight) {
        return Legible(
            absl::StrCat("<weir.nn.Weight '", weight.name, "' ", weight.value.shape(), ">"));
      });
  module.def("weights", nn::Weights, "graph"_a, "In the order of their first use.");
  DefineChange<nn::MakeTrainable>(
      module, "make_trainable",
      "A new graph in which some weights are trainable variables. A pattern is as in "
      "the shell, and matches the name of a weight, a layer or a scope.");
  DefineChange<nn::MakeFrozen>(module, "make_frozen",
                               "A new graph in which no optimiser takes those weights by default.");

  const nn::LoraOptions usual;
  module.def("add_lora",
             Slow([](const Graph& graph, const Patterns& patterns, const Patterns& exclude,
                     int64_t rank, double alpha, double dropout) {
               return nn::AddLora(graph, SelectionOf(patterns, exclude), {rank, alpha, dropout});
             }),
             "graph"_a, "patterns"_a = "*", nb::kw_only(), "exclude"_a = nb::tuple(),
             "rank"_a = usual.rank, "alpha"_a = usual.alpha, "dropout"_a = usual.dropout,
             "A new graph with two thin trainable matrices beside the weights of each layer that a "
             "pattern "
             "matches. `freeze` merges them into those.");
  module.def(
      "save_adapters",
      Slow([](const GraphSession& session, const std::filesystem::path& path,
              const Metadata& metadata) { return nn::SaveAdapters(session, path, metadata); }),
      "session"_a, "path"_a, "metadata"_a = nb::dict(), "Saves just the trainable variables.");
  module.def("restore_adapters",
             Slow([](const GraphSession& session, const std::filesystem::path& path) {
               return nn::RestoreAdapters(session, path);
             }),
             "session"_a, "path"_a, "Returns the metadata. A file from another model is an error.");
}

}  // namespace weir::python
