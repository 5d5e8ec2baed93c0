#ifndef WEIR_OPS_INPUTS_H_
#define WEIR_OPS_INPUTS_H_

#include <initializer_list>
#include <source_location>
#include <utility>
#include <vector>

#include "weir/graph/output.h"

namespace [[gnu::visibility("default")]] weir {

// An argument of a builder that takes a list: `{a, b}`, or a vector of Outputs or of Inputs.
class Inputs {
 public:
  Inputs(std::initializer_list<Input> inputs) : items_(inputs) {}
  Inputs(std::vector<Input> inputs) : items_(std::move(inputs)) {}
  Inputs(const std::vector<Output>& outputs,
         std::source_location here = std::source_location::current()) {
    for (const Output& output : outputs) items_.emplace_back(output, here);
  }

  const std::vector<Input>& items() const { return items_; }

 private:
  std::vector<Input> items_;
};

}  // namespace weir

#endif  // WEIR_OPS_INPUTS_H_
