#ifndef WEIR_C_EAGER_OP_H_
#define WEIR_C_EAGER_OP_H_

#include <deque>

#include "weir/c/description.h"
#include "weir/c/eager.h"

struct TFE_Op {
  TFE_Context* context;
  const weir::proto::OpDef* signature;
  TF_OperationDescription description;
  std::deque<TFE_TensorHandle> inputs;  // The caller may hold their addresses.
};

#endif  // WEIR_C_EAGER_OP_H_
