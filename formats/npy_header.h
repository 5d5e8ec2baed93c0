// The start of an .npy file: a magic string, a version, and a Python dictionary.

#ifndef WEIR_FORMATS_NPY_HEADER_H_
#define WEIR_FORMATS_NPY_HEADER_H_

#include <string>

#include "weir/core/shape.h"
#include "weir/formats/npz.h"

namespace weir {

struct NpyHeader {
  std::string descr;  // The element type, such as "<f4".
  bool fortran_order = false;
  Shape shape;

  // It leaves `file` at the array's data.
  static Result<NpyHeader> Read(NpyStream& file);

  // All that comes before the data of an array in C order.
  static std::string Format(std::string_view descr, const Shape& shape);
};

}  // namespace weir

#endif  // WEIR_FORMATS_NPY_HEADER_H_
