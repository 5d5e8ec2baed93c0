// Weir's headers for TensorFlow's C API. They keep its include guards, which some wrappers test.

#ifndef TENSORFLOW_C_C_API_MACROS_H_
#define TENSORFLOW_C_C_API_MACROS_H_

#include <stddef.h>

#define TF_CAPI_EXPORT __attribute__((visibility("default")))

#ifndef TF_Bool
#define TF_Bool unsigned char
#endif

#ifndef TF_OFFSET_OF_END
#define TF_OFFSET_OF_END(type, field) (offsetof(type, field) + sizeof(((type*)0)->field))
#endif

#endif  // TENSORFLOW_C_C_API_MACROS_H_
