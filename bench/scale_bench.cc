// How the time and the memory to load, compile and bind grow with a graph. See docs/performance.md.

#include <chrono>
#include <iostream>

#include "absl/strings/str_format.h"
#include "weir/core/errors.h"
#include "weir/tools/memory_use.h"
#include "weir/weir.h"

namespace weir {
namespace {

// Each adds about `nodes` nodes to the graph of `x`. Those that nothing reads are fetched.
struct Form {
  std::string_view name;
  void (*build)(const Graph& graph, const Output& x, int nodes);
};

std::vector<Output> Branches(const Output& x, int nodes) {
  std::vector<Output> branches(nodes / 3);
  for (int i = 0; Output& branch : branches) branch = Tanh(x * (i++ + 2));
  return branches;
}

constexpr Form kForms[] = {
    {"A chain",
     [](const Graph&, const Output& x, int nodes) {
       Output y = x;
       for (int i = 0; i < nodes / 3; ++i) y = Tanh(y + i);
     }},
    {"A chain of layers",
     [](const Graph&, const Output& x, int nodes) {
       const Tensor weights = Tensor::Zeros(kFloat32, {4, 4});
       Output y = x;
       for (int i = 0; i < nodes / 5; ++i) y = Relu(MatMul(y, weights) + i);
     }},
    {"A chain of constants",
     [](const Graph& graph, const Output& x, int nodes) {
       Output y = Const(graph, 1.0F);
       for (int i = 0; i < nodes; ++i) y = Cos(y);
       Add(x, y);
     }},
    {"A chain of updates",
     [](const Graph& graph, const Output& x, int nodes) {
       Output y = Variable(graph, "total", Tensor::Zeros(kFloat32, {1, 4}));
       for (int i = 0; i < nodes; ++i) y = AssignAdd(y, x);
       Neg(y);
     }},
    {"Branches into one sum",
     [](const Graph&, const Output& x, int nodes) { AddN(Branches(x, nodes)); }},
    {"Branches into one concatenation",
     [](const Graph&, const Output& x, int nodes) { Concat(Branches(x, nodes), 1); }},
    {"Branches that are all fetched",
     [](const Graph&, const Output& x, int nodes) { Branches(x, nodes); }},
};

struct Cost {
  double seconds;
  double mebibytes;
};

Result<Cost> Measure(const Form& form, int nodes) {
  Result<std::string> bytes = "";
  {
    const Graph graph;
    form.build(graph, Placeholder(graph, "x", kFloat32, {kAny, 4}), nodes);
    bytes = SaveToBytes(graph);
  }
  WEIR_RETURN_IF_ERROR(bytes.status());
  const double heap = cli::HeapMiB();
  const auto start = std::chrono::steady_clock::now();
  WEIR_ASSIGN_OR_RETURN(const Graph graph, LoadFromBytes(*bytes));
  WEIR_ASSIGN_OR_RETURN(const Plan plan, Session(graph).Compile({{"x"}, graph.outputs()}));
  WEIR_RETURN_IF_ERROR(plan.Run({Tensor::Zeros(kFloat32, {1, 4})}).status());
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return Cost{time.count(), cli::HeapMiB() - heap};
}

Status Report(std::string_view only) {
  std::cout
      << "| Graph | 10,000 nodes, s | 100,000 nodes, s | Growth | 10,000 nodes, MiB | 100,000 "
         "nodes, MiB | Growth |\n|---|---|---|---|---|---|---|\n";
  for (const Form& form : kForms) {
    if (!form.name.ends_with(only)) continue;
    WEIR_ASSIGN_OR_RETURN(const Cost small, Measure(form, 10'000));
    WEIR_ASSIGN_OR_RETURN(const Cost large, Measure(form, 100'000));
    std::cout << absl::StreamFormat("| %s | %.2f | %.2f | %.1fx | %.0f | %.0f | %.1fx |\n",
                                    form.name, small.seconds, large.seconds,
                                    large.seconds / small.seconds, small.mebibytes, large.mebibytes,
                                    large.mebibytes / small.mebibytes)
              << std::flush;
  }
  return {};
}

}  // namespace
}  // namespace weir

// An argument chooses the graphs whose names end with it.
int main(int argc, char** argv) {
  const weir::Status status = weir::Report(argc > 1 ? argv[1] : "");
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
