// What the lowering of an op sees of one ONNX node.

#ifndef WEIR_FORMATS_ONNX_OPS_CALL_H_
#define WEIR_FORMATS_ONNX_OPS_CALL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weir/core/errors.h"
#include "weir/formats/onnx/parse/syntax.h"
#include "weir/graph/graph.h"
#include "weir/graph/sizes.h"

namespace weir::onnx {

using Ints = std::vector<int64_t>;

// A node's results, in order. Those at the end that the node does not name may be left out.
struct Outputs : std::vector<Output> {
  using std::vector<Output>::vector;
  Outputs(Output only) : std::vector<Output>{std::move(only)} {}
  Outputs(std::vector<Output> all) : std::vector<Output>(std::move(all)) {}
};

// What a lowering returns. For a valid node that Weir cannot run, the error is Unimplemented and
// its message goes on from the op's name: "with antialias", or "of strings".
using Lowered = Result<Outputs>;

// What is known of a list, which stands for a sequence, or for an optional of at most one item.
struct Sequence {
  DType dtype = kUnknownDType;
  std::optional<Shape> shape;  // Common to the items. There is none if no item can be there.
  std::optional<std::vector<Output>> items;
  bool optional = false;
};

// What the nodes of one model share.
struct Context {
  Graph graph;
  const OpTable& ops;
  Sizes sizes;
  absl::flat_hash_map<Value, Sequence> sequences;
  absl::flat_hash_set<Value> pooled_positions;  // The second outputs of MaxPool nodes.

  // The bytes that stand for 4-bit integers.
  bool HasNibbles(const Output& bytes) const;
  absl::flat_hash_set<ConstantPtr> nibble_constants;
  absl::flat_hash_set<Value> nibble_values;
};

// Adds the nodes of a subgraph, given its inputs, and returns its outputs.
using Inliner = std::function<Lowered(const Body& body, const std::vector<Output>& arguments)>;

class Call {
 public:
  // `inputs` has Output() for one that is left out. `attributes` has no Reference.
  Call(Context& context, const Statement& statement, const Attributes& attributes, int64_t opset,
       std::vector<Output> inputs, Inliner inliner);

  // The same node with other inputs. Its subgraphs cannot be inlined.
  Call With(Context& context, std::vector<Output> inputs) const;

  // What the standard `op` of that opset gives for other inputs, with this node's attributes. It
  // fails for one that neither that op nor this node's own lowering has asked for by then.
  Lowered Delegate(std::string_view op, int64_t opset, std::vector<Output> inputs);

  std::string_view op() const { return statement_.op; }
  int64_t opset() const { return opset_; }
  Context& context() const { return context_; }
  const Graph& graph() const { return context_.graph; }

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  bool has(int input) const { return input < num_inputs() && inputs_[input].ok(); }
  // One that is not there carries an error.
  Output input(int input) const;
  std::vector<Output> inputs(int first = 0) const;

  int num_outputs() const { return static_cast<int>(statement_.outputs.size()); }
  bool wants(int output) const {
    return output < num_outputs() && !statement_.outputs[output].empty();
  }

  // Attributes. One that is missing or of the wrong kind fails the node, whatever the lowering goes
  // on to return. One that is never asked for makes the node unsupported.
  bool has(std::string_view name) const { return attributes_.contains(name); }
  const Attrs& PlainAttributes() const { return plain_; }
  void Ignore(std::string_view name) { asked_.emplace_back(name); }
  template <typename T>
  T Required(std::string_view name) {
    Ignore(name);
    return reader_.Get<T>(name);
  }
  template <typename T>
  T Optional(std::string_view name, T fallback) {
    Ignore(name);
    return reader_.Optional(name, std::move(fallback));
  }
  int64_t Int(std::string_view name, int64_t fallback) { return Optional(name, fallback); }
  bool Flag(std::string_view name, bool fallback = false) { return Int(name, fallback) != 0; }
  float Float(std::string_view name, float fallback) { return Optional(name, fallback); }
  std::string String(std::string_view name, std::string_view fallback) {
    return Optional(name, std::string(fallback));
  }
  Ints List(std::string_view name, Ints fallback = {}) {
    return Optional(name, std::move(fallback));
  }
  Result<DType> Type(std::string_view name, DType fallback);
  Result<Output> TensorIn(std::string_view name);
  Result<const Body*> Subgraph(std::string_view name);
  Result<const Declaration*> Declared(std::string_view name);

  // The first fault among the attributes, if the lowering has returned `lowered`.
  Status Verdict(const Status& lowered) const;

  Lowered Inline(const Body& body, const std::vector<Output>& arguments) const {
    return inliner_(body, arguments);
  }

  // A constant in the place of `value` if it is known, so that a shape rule can read it.
  Output Fold(const Output& value) const;

  // The elements of a small tensor, if they are all known.
  std::optional<Ints> Integers(const Output& value) const;
  std::optional<std::vector<double>> Reals(const Output& value) const;

  // A list of int64 that is the attribute `name` before opset `since`, and then the input at
  // `position`. It is folded.
  std::optional<Output> Setting(std::string_view name, int position, int64_t since);

  // A node of one of the engine's ops that has no builder.
  Output Add(std::string_view op, const std::vector<Input>& inputs, Attrs attrs = {}) const;

  // Constants of int64.
  Output Scalar(int64_t number) const;
  Output Vector(const Ints& numbers) const;

 private:
  template <typename T>
  Result<const T*> Special(std::string_view name);

  Context& context_;
  const Statement& statement_;
  const Attributes& attributes_;
  const int64_t opset_;
  const std::vector<Output> inputs_;
  const Inliner inliner_;
  Attrs plain_;
  AttrReader reader_{plain_};
  std::vector<std::string> asked_;
};

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_OPS_CALL_H_
