#ifndef WEIR_FORMATS_TENSORFLOW_SAVED_GRADIENTS_H_
#define WEIR_FORMATS_TENSORFLOW_SAVED_GRADIENTS_H_

#include <map>
#include <string>

#include "weir/graph/op_def.h"
#include "weir/proto/saved_model.pb.h"

namespace weir {

// TensorFlow keeps the function of each tf.custom_gradient beside the graph, with a list of the
// tensors and the variables that it captures. This gives the function to its IdentityN node in the
// form of graph/hints.h, and the captures as further inputs. One that cannot be given stays
// missing.
//
// It returns, by their positions in the object graph, the names that it has used for variables. No
// node has those names, so the caller must put the variables in their place.
std::map<int, std::string> AttachCustomGradients(proto::MetaGraph& meta, const OpTable& ops);

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_SAVED_GRADIENTS_H_
