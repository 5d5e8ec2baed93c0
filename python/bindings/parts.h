// The parts of the module, in the order in which they are defined.

#ifndef WEIR_PYTHON_BINDINGS_PARTS_H_
#define WEIR_PYTHON_BINDINGS_PARTS_H_

#include "weir/python/bindings/casters.h"

namespace weir::python {

void DefineGpuArrays(nb::module_& module);
void DefineGraphs(nb::module_& module, nb::class_<Output>& output);
void DefineOperators(nb::class_<Output>& output);
void DefineBuilders(nb::module_& module);
void DefineOpTable(nb::module_& module);
void DefineSessions(nb::module_& module);
void DefinePlans(nb::module_& module);
void DefineGeneration(nb::module_& module);
void DefineFiles(nb::module_& module);
void DefineOnnxHeaders(nb::module_& module);

// These go in weir.nn.
void DefineLayers(nb::module_& module);
void DefineTraining(nb::module_& module);
void DefineFineTuning(nb::module_& module);

}  // namespace weir::python

#endif  // WEIR_PYTHON_BINDINGS_PARTS_H_
