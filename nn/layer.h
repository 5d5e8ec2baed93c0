#ifndef WEIR_NN_LAYER_H_
#define WEIR_NN_LAYER_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "weir/graph/variable.h"
#include "weir/nn/initializers.h"

namespace weir {
namespace [[gnu::visibility("default")]] nn {

// What the layers share. A layer makes its variables, "name/kernel" and so on, when it is first
// applied, and takes their sizes and dtype from its input. Applying it again shares them. In
// another graph it makes variables of the same names, which sessions with one store share.
//
// Derive from it for a layer of your own.
class Layer {
 public:
  const std::string& name() const { return name_; }

 protected:
  explicit Layer(std::string_view name) : name_(name) {}

  // Returns build(), with the layer's name as a scope, or the error of `x`.
  Output Scoped(const Output& x, const std::function<Output()>& build);

  // The rest are for `build` to call.

  const Graph& graph() const { return graph_; }

  // An Output that carries this error, with the layer's name before it.
  Output Fail(std::string_view problem) const;

  Output Weight(std::string_view name, DType dtype, const Shape& shape,
                const Initializer& initializer, const VariableOptions& options = {});

  // `name` in the present scope.
  std::string FullName(std::string_view name) const;

 private:
  std::string name_;
  Graph graph_;
  std::map<std::string, Output, std::less<>> weights_;  // In that graph.
};

}  // namespace nn
}  // namespace weir

#endif  // WEIR_NN_LAYER_H_
