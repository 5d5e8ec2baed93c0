#include "weir/python/bindings/sessions.h"

#include "weir/python/bindings/arrays.h"
#include "weir/python/bindings/parts.h"

namespace weir::python {
namespace {

std::vector<Array> RunSession(const GraphSession& session, const std::optional<Mapping>& values,
                              const std::optional<std::vector<Ref>>& fetches,
                              const std::vector<Ref>& targets, std::optional<double> timeout) {
  Loans loans;
  std::vector<Feed> feeds;
  if (values) {
    for (const auto& [key, value] : DictOf(*values)) {
      Ref ref;
      if (!nb::try_cast(key, ref)) throw nb::type_error("a feed's key is a name or an Output");
      TensorRef tensor = RefOf(ref);
      const Tensor& lent = loans.Add(value, [&] { return tensor.In(session.graph); });
      feeds.push_back({std::move(tensor), lent});
    }
  }
  const TensorRefs wanted = fetches           ? RefsOf(*fetches)
                            : targets.empty() ? TensorRefs(session.graph.outputs())
                                              : TensorRefs();
  return loans.ArraysOf(
      Released([&] { return session.Run(feeds, wanted, RefsOf(targets)); }, timeout));
}

GraphPlan CompilePlan(const GraphSession& session, const std::vector<Ref>& feeds,
                      const std::vector<Ref>& fetches, const std::vector<Ref>& targets) {
  const PlanSpec spec = {RefsOf(feeds), RefsOf(fetches), RefsOf(targets)};
  return {Released([&] { return session.Compile(spec); }), session.Find(feeds),
          session.Find(fetches), session.threads};
}

void DefineLimits(nb::module_& module) {
  const Limits usual;
  nb::class_<Limits>(module, "Limits",
                     "The most that a model may ask for. Lower them for one that you do not trust.")
      .def(
          "__init__",
          [](Limits* self, int64_t file_bytes, int64_t nodes, int nesting, int rank,
             int64_t tensor_bytes, int64_t memory_bytes, int64_t folding_bytes) {
            *self = {file_bytes, nodes, nesting, rank, tensor_bytes, memory_bytes, folding_bytes};
          },
          nb::kw_only(), "file_bytes"_a = usual.file_bytes, "nodes"_a = usual.nodes,
          "nesting"_a = usual.nesting, "rank"_a = usual.rank, "tensor_bytes"_a = usual.tensor_bytes,
          "memory_bytes"_a = usual.memory_bytes, "folding_bytes"_a = usual.folding_bytes);
}

void DefineStore(nb::module_& module) {
  nb::class_<VariableStore>(
      module, "VariableStore",
      "The values of variables, by name. Sessions that are given one share it.")
      .def(nb::init<>())
      .def("names", Slow([](const VariableStore& store) -> Result<std::vector<std::string>> {
             return store.names();
           }),
           "Those that have a value, sorted.")
      .def(
          "__getitem__",
          [](const VariableStore& store, std::string_view name) {
            return ArrayOf(Released([&] { return store.Get(name); }));
          },
          "name"_a, "A read-only snapshot, which later updates leave alone.")
      .def(
          "__setitem__",
          [](const VariableStore& store, std::string_view name, const ArrayLike& value) {
            const Loan loan = Borrow(value);
            Released([&] { return store.Set(name, loan.tensor); });
          },
          "name"_a, "value"_a);
}

}  // namespace

void DefineSessions(nb::module_& module) {
  DefineLimits(module);
  DefineStore(module);
  nb::class_<GraphSession> type(
      module, "Session",
      "Runs a graph. Any number of threads may use it at once, and an error "
      "leaves it usable.");
  DefineWithSessionOptions<const Graph&>(
      type,
      [](const Graph& graph, const SessionOptions& options) {
        return GraphSession(graph, options);
      },
      "graph"_a, nb::kw_only(),
      "`threads` counts the caller, and 0 means one for each physical core of a NUMA node.");
  type.def_ro("graph", &GraphSession::graph)
      .def_prop_ro("store", [](const GraphSession& session) { return session.store(); })
      .def(
          "run", RunSession, "feeds"_a = nb::none(), "fetches"_a = nb::none(),
          "targets"_a = nb::tuple(), nb::kw_only(), "timeout"_a = nb::none(),
          "Gives an array for each fetch, and runs the targets for their effects. With neither, it "
          "fetches the graph's outputs. `feeds` maps names or Outputs to arrays, which are read "
          "where they lie. `timeout` is in seconds.")
      .def("compile", CompilePlan, "feeds"_a, "fetches"_a, "targets"_a = nb::tuple(),
           "A plan for these feeds and fetches, which spares each run looking them up.")
      .def(
          "pinned",
          [](const GraphSession& session, DType dtype, const Shape& shape) {
            return ArrayOf(Released([&] { return session.Pinned(dtype, shape); }));
          },
          "dtype"_a, "shape"_a,
          "An uninitialised array that the session's GPU reads and writes directly.")
      .def(
          "set_variable",
          [](const GraphSession& session, const Ref& variable, const ArrayLike& value) {
            Loans loans;
            const TensorRef ref = RefOf(variable);
            const Tensor& lent = loans.Add(value, [&] { return ref.In(session.graph); });
            Released([&] { return session.SetVariable(ref, lent); });
          },
          "variable"_a, "value"_a, "Gives a variable a copy of `value`.");
}

}  // namespace weir::python
