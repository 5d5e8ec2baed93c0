// An ONNX graph as plain data.

#ifndef WEIR_FORMATS_ONNX_WRITE_STEPS_H_
#define WEIR_FORMATS_ONNX_WRITE_STEPS_H_

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "weir/core/constant.h"
#include "weir/core/problem.h"

namespace weir::onnx::write {

inline constexpr int64_t kOpset = 18;

using Ints = std::vector<int64_t>;
using Names = std::vector<std::string>;

struct Steps;
using Attribute = std::variant<int64_t, float, std::string, Ints, std::vector<float>, Names,
                               std::shared_ptr<Steps>>;
using Attributes = std::map<std::string, Attribute>;

struct Step {
  std::string op;
  std::string name;
  Names inputs;
  Names outputs;
  Attributes attributes;
  bool missing = false;  // Whether `op` is one of Weir's that cannot be written.
};

struct Port {
  std::string name;
  Operand type;
  Names size_names;
};

struct Steps {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Step> steps;
};

struct Model {
  Steps graph;
  std::vector<std::pair<std::string, ConstantPtr>> initializers;  // Those of its subgraphs too.
};

}  // namespace weir::onnx::write

#endif  // WEIR_FORMATS_ONNX_WRITE_STEPS_H_
