#ifndef WEIR_EXAMPLES_TRAINING_IDX_H_
#define WEIR_EXAMPLES_TRAINING_IDX_H_

#include <filesystem>
#include <string>

#include "weir/weir.h"

namespace examples {

// Reads the IDX file of bytes that is `name` or `name`.gz in the folder, whether gzipped or not.
weir::Result<weir::Tensor> ReadIdx(const std::filesystem::path& folder, const std::string& name);

}  // namespace examples

#endif  // WEIR_EXAMPLES_TRAINING_IDX_H_
