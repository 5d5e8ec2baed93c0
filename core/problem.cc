#include "weir/core/problem.h"

#include <cstdio>
#include <cstdlib>
#include <numeric>

namespace weir {

void Params::Mismatch(const std::type_info& wanted) const {
  std::fprintf(stderr, "weir: params of type %s were read as %s\n", type_->name(), wanted.name());
  std::abort();
}

Problem Problem::Of(std::string_view op, Params params, std::vector<Operand> inputs,
                    const std::vector<Operand>& outputs) {
  Problem problem;
  problem.num_inputs = static_cast<int>(inputs.size());
  Operation operation{op, std::move(params), std::vector<int>(inputs.size()),
                      std::vector<int>(outputs.size())};
  std::iota(operation.inputs.begin(), operation.inputs.end(), 0);
  std::iota(operation.outputs.begin(), operation.outputs.end(), problem.num_inputs);
  problem.operations.push_back(std::move(operation));
  problem.operands = std::move(inputs);
  problem.operands.insert(problem.operands.end(), outputs.begin(), outputs.end());
  return problem;
}

std::vector<int64_t> ToIntegers(const Tensor& tensor) {
  const auto widen = [&](const auto* first) {
    return std::vector<int64_t>(first, first + tensor.num_elements());
  };
  return tensor.dtype() == kInt32 ? widen(static_cast<const int32_t*>(tensor.data()))
                                  : widen(static_cast<const int64_t*>(tensor.data()));
}

}  // namespace weir
