// A float16 or bfloat16 weight is too coarse for the small updates of training. So an optimiser
// updates a float32 copy, its master, and rounds that to give the weight.

#ifndef WEIR_NN_MASTER_WEIGHTS_H_
#define WEIR_NN_MASTER_WEIGHTS_H_

#include "weir/graph/output.h"

namespace weir::nn {

// The variable that an optimiser should update: the weight itself, or else its master, once that
// has taken in whatever else has changed the weight. All the optimisers of a graph share a master.
Output MasterOf(const Output& weight);

}  // namespace weir::nn

#endif  // WEIR_NN_MASTER_WEIGHTS_H_
