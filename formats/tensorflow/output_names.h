// Inside one of TensorFlow's functions an output is "node:name:index", where a name may stand for a
// list. An op that Weir lacks is null, and has one list with the usual name.

#ifndef WEIR_FORMATS_TENSORFLOW_OUTPUT_NAMES_H_
#define WEIR_FORMATS_TENSORFLOW_OUTPUT_NAMES_H_

#include <string>
#include <string_view>

#include "weir/graph/op_def.h"

namespace weir {

// The position among a node's outputs of the first that has this name.
int64_t FirstOutputNamed(std::string_view name, const OpDef* op, const Attrs& attrs);

// How the nodes of a function write output `index` of a node, as in "split:output:1". Only an op
// with a list before its last output needs the attributes.
std::string NameInFunction(std::string_view node, const OpDef* op, int index,
                           const Attrs& attrs = {});

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_OUTPUT_NAMES_H_
