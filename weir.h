// Weir's whole API. The headers that this one reaches are public, and no others are.

#ifndef WEIR_WEIR_H_
#define WEIR_WEIR_H_

// IWYU pragma: begin_exports
#include "weir/core/counters.h"
#include "weir/core/status.h"
#include "weir/core/tensor.h"
#include "weir/formats/model.h"
#include "weir/formats/npy.h"
#include "weir/graph/graph.h"
#include "weir/graph/phase.h"
#include "weir/graph/variable.h"
#include "weir/ops/batch_norm.h"
#include "weir/ops/blocks.h"
#include "weir/ops/check.h"
#include "weir/ops/conv.h"
#include "weir/ops/einsum.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradients.h"
#include "weir/ops/image.h"
#include "weir/ops/logic.h"
#include "weir/ops/loss.h"
#include "weir/ops/math.h"
#include "weir/ops/matmul.h"
#include "weir/ops/partition.h"
#include "weir/ops/planes.h"
#include "weir/ops/pool.h"
#include "weir/ops/positional.h"
#include "weir/ops/random.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/scan.h"
#include "weir/ops/scatter.h"
#include "weir/ops/search.h"
#include "weir/ops/slice.h"
#include "weir/ops/split.h"
#include "weir/ops/update.h"
#include "weir/ops/user_op.h"
#include "weir/session/freeze.h"
#include "weir/session/session.h"
// IWYU pragma: end_exports

#endif  // WEIR_WEIR_H_
