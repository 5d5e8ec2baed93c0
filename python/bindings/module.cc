#include <algorithm>
#include <iostream>

#include "weir/core/os/interrupts.h"
#include "weir/python/bindings/arrays.h"
#include "weir/python/bindings/calls.h"
#include "weir/python/bindings/parts.h"
#include "weir/session/runtime/backend.h"
#include "weir/tools/cli.h"
#include "weir/tools/version.h"

namespace weir::python {
namespace {

int RunProgram(const std::vector<nb::bytes>& arguments) {
  std::vector<std::string_view> words(arguments.size());
  std::ranges::transform(arguments, words.begin(), ViewOf);
  FinishWritesOnInterrupt();
  const int code = cli::Main(words, std::cout, std::cerr);
  std::cout.flush();
  return code;
}

void DefineModule(nb::module_& module) {
  // A daemon thread, or a notebook's history, may hold objects until the very end.
  nb::set_leak_warnings(false);
  ImportNumPy();
  PrepareForInterrupts();
  module.attr("__version__") = kVersion;
  module.def("_run_program", RunProgram);
  module.def("_has_gpu", Slow([]() -> Result<bool> { return OpenCudaPlugin({}).ok(); }));

  DefineGpuArrays(module);
  nb::class_<Output> output(module, "Output",
                            "A tensor that a run can compute. It keeps its graph alive. Operators "
                            "and indexing add nodes as NumPy's would compute, but for == and !=.");
  DefineGraphs(module, output);
  DefineOperators(output);
  DefineBuilders(module);
  DefineOpTable(module);
  DefineSessions(module);
  DefinePlans(module);
  DefineGeneration(module);
  DefineFiles(module);
  DefineOnnxHeaders(module);

  nb::module_ nn = module.def_submodule("nn");
  DefineLayers(nn);
  DefineTraining(nn);
  DefineFineTuning(nn);
}

}  // namespace
}  // namespace weir::python

NB_MODULE(_core, module) { weir::python::DefineModule(module); }  // NOLINT
