#ifndef WEIR_PYTHON_BINDINGS_SESSIONS_H_
#define WEIR_PYTHON_BINDINGS_SESSIONS_H_

#include <memory>
#include <optional>
#include <vector>

#include "weir/python/bindings/calls.h"

namespace weir::python {

// A session with what it was made from, which tells the dtype for a list that is fed.
struct GraphSession : Session {
  GraphSession(const Graph& graph, const SessionOptions& options)
      : Session(graph, options), graph(graph), threads(options.threads) {}

  std::vector<Output> Find(const std::vector<Ref>& refs) const {
    std::vector<Output> found;
    found.reserve(refs.size());
    for (const Ref& ref : refs) found.push_back(Checked(RefOf(ref).In(graph)));
    return found;
  }

  Graph graph;
  int threads;
};

struct GraphPlan : Plan {
  std::vector<Output> feeds;
  std::vector<Output> fetches;
  int threads;
};

// Gives a class the constructor make(own..., options), with a keyword for each of a session's
// options. `extras` names the others, and ends with nb::kw_only or after it.
template <typename... Own, typename T, typename Make, typename... Extras>
void DefineWithSessionOptions(nb::class_<T>& type, Make make, const Extras&... extras) {
  type.def(
      "__init__",
      [make](T* self, Own... own, int threads, DeviceChoice device, std::optional<int> gpu,
             Precision precision, Tuning tuning, bool strict_placement, bool flush_denormals,
             bool direct_convolution, const std::optional<VariableStore>& store,
             const std::optional<Limits>& limits) {
        const SessionOptions options = {.threads = threads,
                                        .device = device == DeviceChoice::kOnEither ? kAutoDevice
                                                  : device == DeviceChoice::kOnGpu  ? kGpu
                                                                                    : kCpu,
                                        .strict_placement = strict_placement,
                                        .flush_denormals = flush_denormals,
                                        .precision = precision,
                                        .store = store,
                                        .direct_convolution = direct_convolution,
                                        .tuning = tuning,
                                        .limits = limits.value_or(Limits()),
                                        .gpu = gpu};
        std::construct_at(self, make(own..., options));
      },
      extras..., "threads"_a = 0, "device"_a = DeviceChoice::kOnCpu, "gpu"_a = nb::none(),
      "precision"_a = Precision::kFull, "tuning"_a = Tuning::kPredict, "strict_placement"_a = false,
      "flush_denormals"_a = false, "direct_convolution"_a = false, "store"_a = nb::none(),
      "limits"_a = nb::none());
}

}  // namespace weir::python

#endif  // WEIR_PYTHON_BINDINGS_SESSIONS_H_
