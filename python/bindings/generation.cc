// Carried state, and the generator.

#include <exception>

#include "weir/python/bindings/arrays.h"
#include "weir/python/bindings/parts.h"
#include "weir/python/bindings/sessions.h"

namespace weir::python {
namespace {

struct Carrier {
  Graph graph;
  std::vector<Output> feeds;
  Unshared<StatefulRunner> runner;
};

void MakeCarrier(Carrier* self, const GraphSession& session, const std::vector<Ref>& feeds,
                 const std::vector<Ref>& fetches,
                 const std::optional<std::vector<std::pair<Ref, Ref>>>& carried,
                 const std::optional<std::vector<Ref>>& accumulated, int64_t capacity,
                 int64_t batch, bool float16_cache) {
  StateOptions options = {.capacity = capacity, .batch = batch, .float16_cache = float16_cache};
  if (carried) {
    options.carried.emplace();
    for (const auto& [fetch, feed] : *carried)
      options.carried->push_back({RefOf(fetch), RefOf(feed)});
  }
  if (accumulated) {
    const TensorRefs refs = RefsOf(*accumulated);
    options.accumulated.emplace(refs.begin(), refs.end());
  }
  const PlanSpec spec = {RefsOf(feeds), RefsOf(fetches)};
  new (self)
      Carrier{session.graph, session.Find(feeds),
              Unshared(Released([&] { return StatefulRunner::Create(session, spec, options); }))};
}

std::map<std::string, Array> GetCarried(Carrier& self) {
  std::vector<Tensor> values =
      self.runner.Use([](StatefulRunner& runner) { return runner.GetState(); });
  std::map<std::string, Array> state;
  for (size_t i = 0; const std::string& name : self.runner.idle().state_names())
    state.emplace(name, ArrayOf(std::move(values[i++])));
  return state;
}

void SetCarried(Carrier& self, const Mapping& state) {
  Loans loans;
  for (const std::string& name : self.runner.idle().state_names())
    loans.Add(state[nb::cast(name)], [&] { return self.graph.Find(name); });
  self.runner.Use([&](StatefulRunner& runner) { return runner.SetState(loans.tensors()); });
}

void DefineStatefulRunner(nb::module_& module) {
  const StateOptions usual;
  nb::class_<Carrier>(
      module, "StatefulRunner",
      "A plan that keeps some of its values from run to run, for one thread at a time. "
      "A call that fails leaves them as they were.")
      .def("__init__", MakeCarrier, "session"_a, "feeds"_a, "fetches"_a, nb::kw_only(),
           "carried"_a = nb::none(), "accumulated"_a = nb::none(), "capacity"_a = usual.capacity,
           "batch"_a = usual.batch, "float16_cache"_a = usual.float16_cache,
           "`carried` has pairs of a fetch and the feed that it becomes, and by default follows "
           "from "
           "their names. Of an `accumulated` feed, such as 'attention_mask', a run is given only "
           "the new positions.")
      .def(
          "run",
          [](Carrier& self, const nb::args& inputs, std::optional<double> timeout) {
            Loans fed;
            fed.AddEach(inputs, self.feeds);
            return fed.ArraysOf(self.runner.Use(
                [&](StatefulRunner& runner) { return runner.Run(fed.tensors()); }, timeout));
          },
          "inputs"_a, "timeout"_a = nb::none(),
          "Takes the feeds that are not carried, and gives the fetches.")
      .def_prop_ro(
          "length", [](const Carrier& self) { return self.runner.idle().length(); },
          "The positions that the caches have.")
      .def(
          "reset",
          [](Carrier& self) {
            self.runner.Use([](StatefulRunner& runner) { return runner.Reset(); });
          },
          "Goes back to the start.")
      .def(
          "truncate",
          [](Carrier& self, int64_t length) {
            self.runner.Use([&](StatefulRunner& runner) { return runner.Truncate(length); });
          },
          "length"_a, "Goes back to an earlier length.")
      .def(
          "fork",
          [](Carrier& self) {
            return Carrier{
                self.graph, self.feeds,
                Unshared(self.runner.Use([](StatefulRunner& runner) { return runner.Fork(); }))};
          },
          "A runner with a copy of the state, and the same weights.")
      .def("get_state", GetCarried, "Copies of the carried values, by the names of their feeds.")
      .def("set_state", SetCarried, "state"_a, "Takes what get_state gave.");
}

struct TextGenerator {
  Graph first;  // The encoder, or else the model.
  Unshared<Generator> generator;
};

void SetGeneratorContext(TextGenerator& self, const Mapping& values) {
  Loans loans;
  std::map<std::string, Tensor> inputs;
  for (const auto& [key, value] : DictOf(values)) {
    const std::string name = TextOf(key);
    inputs.emplace(name, loans.Add(value, [&] { return self.first.Find(name); }));
  }
  self.generator.Use([&](Generator& generator) { return generator.SetContext(inputs); });
}

WEIR_ANY_OBJECT(OnToken, "collections.abc.Callable[[int], object]");

std::vector<int64_t> GenerateTokens(TextGenerator& self, const std::vector<int64_t>& prompt,
                                    int64_t max_tokens, float temperature, int top_k, float top_p,
                                    float repetition_penalty, uint64_t seed,
                                    const std::vector<int64_t>& stop_tokens,
                                    const std::optional<OnToken>& on_token,
                                    std::optional<double> timeout) {
  GenerateOptions options = {max_tokens,         temperature, top_k,      top_p,
                             repetition_penalty, seed,        stop_tokens};
  std::exception_ptr raised;  // It must not pass through the engine.
  if (on_token) {
    options.on_token = [&](int64_t token) {
      const nb::gil_scoped_acquire acquired;
      try {
        return !(*on_token)(token).is(Py_False);
      } catch (const nb::python_error&) {
        raised = std::current_exception();
        return false;
      }
    };
  }
  std::vector<int64_t> tokens = self.generator.Use(
      [&](Generator& generator) { return generator.Generate(prompt, options); }, timeout);
  if (raised) std::rethrow_exception(raised);
  return tokens;
}

void DefineGenerator(nb::module_& module) {
  nb::class_<TextGenerator> type(
      module, "Generator",
      "Continues a sequence of token ids with a language model, for one thread at a time.");
  DefineWithSessionOptions<const Graph&, const std::optional<Graph>&, int64_t, bool>(
      type,
      [](const Graph& model, const std::optional<Graph>& encoder, int64_t capacity,
         bool float16_cache, const SessionOptions& session) {
        const GeneratorOptions options = {session, capacity, float16_cache, encoder};
        return TextGenerator{encoder.value_or(model),
                             Unshared(Released([&] { return Generator::Create(model, options); }))};
      },
      "model"_a, nb::kw_only(), "encoder"_a = nb::none(),
      "capacity"_a = GeneratorOptions().capacity, "float16_cache"_a = false,
      "`capacity` is the most tokens of a prompt and its continuation. The later options are a "
      "session's.");
  const GenerateOptions usual;
  type.def("generate", GenerateTokens, "prompt"_a, "max_tokens"_a = usual.max_tokens, nb::kw_only(),
           "temperature"_a = usual.temperature, "top_k"_a = usual.top_k, "top_p"_a = usual.top_p,
           "repetition_penalty"_a = usual.repetition_penalty, "seed"_a = usual.seed,
           "stop_tokens"_a = nb::tuple(), "on_token"_a = nb::none(), "timeout"_a = nb::none(),
           "Returns the new tokens. At a temperature of 0 each is the likeliest. `on_token` is "
           "given "
           "each at once, and may return False to stop. As far as the prompt begins like the last "
           "one "
           "and its continuation, it is not computed again.")
      .def("set_context", SetGeneratorContext, "inputs"_a,
           "Gives the model's other inputs their values, and runs the encoder if there is one.")
      .def(
          "describe",
          [](TextGenerator& self) {
            return self.generator.Use([](Generator& generator) { return generator.Describe(); });
          },
          "The steps that one token takes.");
}

}  // namespace

void DefineGeneration(nb::module_& module) {
  DefineStatefulRunner(module);
  DefineGenerator(module);
}

}  // namespace weir::python
