// Of TensorFlow's experimental functions, Weir has those that its bindings link: see
// unimplemented.h.

#ifndef TENSORFLOW_C_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

#endif  // TENSORFLOW_C_C_API_EXPERIMENTAL_H_
