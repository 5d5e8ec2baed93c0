// The JSON at the start of a safetensors file.

#ifndef WEIR_FORMATS_SAFETENSORS_HEADER_H_
#define WEIR_FORMATS_SAFETENSORS_HEADER_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "weir/formats/safetensors.h"

namespace weir {

// "F32", for example. Empty for kString, which the format lacks.
std::string_view SafetensorsName(DType dtype);

struct SafetensorsHeader {
  struct Entry {
    std::string name;
    DType dtype;
    Shape shape;
    size_t begin;  // In the bytes that follow the header.
    size_t end;
  };

  // The entries come out in the order of their bytes, with which their shapes agree.
  static Result<SafetensorsHeader> Parse(std::string_view json);

  Result<std::string> Format() const;

  std::vector<Entry> entries;
  Metadata metadata;
};

}  // namespace weir

#endif  // WEIR_FORMATS_SAFETENSORS_HEADER_H_
