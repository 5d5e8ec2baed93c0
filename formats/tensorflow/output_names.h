#ifndef WEIR_FORMATS_TENSORFLOW_OUTPUT_NAMES_H_
#define WEIR_FORMATS_TENSORFLOW_OUTPUT_NAMES_H_

#include <string>
#include <string_view>
#include <vector>

#include "weir/graph/op_def.h"

namespace weir {

// Inside one of TensorFlow's functions an output is "node:name:index". These are an op's names, in
// order. With several, each is one tensor, and a sole name may stand for a list. An op that Weir
// lacks is null, and has the usual name.
std::vector<std::string_view> OutputNames(const OpDef* op);

// How the nodes of a function write output `index` of a node, as in "split:output:1".
std::string NameInFunction(std::string_view node, const OpDef* op, int index);

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_OUTPUT_NAMES_H_
