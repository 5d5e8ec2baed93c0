// Turns nodes into ONNX's, each by the row of its op. One with no row is lowered or decomposed.
//
// ONNX has only NCHW images. So a value may be held with its axes in another order, and is
// transposed only for a reader that needs that. A whole network of NHWC layers then has one
// Transpose.

#ifndef WEIR_FORMATS_ONNX_WRITE_WRITER_H_
#define WEIR_FORMATS_ONNX_WRITE_WRITER_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/formats/onnx/write/steps.h"
#include "weir/graph/function.h"
#include "weir/graph/node.h"
#include "weir/session/runtime/constant_folding.h"

namespace weir::onnx::write {

// Axis i of the ONNX value is axis order[i] of Weir's. Empty is the same order.
using Order = Ints;

struct Placed {
  Placed(std::string onnx_name, Order axes = {})
      : name(std::move(onnx_name)), order(std::move(axes)) {}  // NOLINT(*-explicit-*)

  std::string name;
  Order order;
};

// One for each output, or none if the node cannot be written in this form.
using Written = std::vector<Placed>;

class Writer;

// An op has either function or both. The first that gives anything is used.
struct WriteRow {
  std::string_view op;
  Written (*write)(Writer& writer, const Node& node) = nullptr;
  std::vector<Output> (*compose)(const Node& node) = nullptr;  // From other ops of Weir's.
};

std::span<const WriteRow> ControlRows();
std::span<const WriteRow> ElementwiseRows();
std::span<const WriteRow> IndexingRows();
std::span<const WriteRow> LayerRows();
std::span<const WriteRow> MovementRows();
std::span<const WriteRow> ReductionRows();

// What the writers of a graph and of its subgraphs share.
struct Shared {
  explicit Shared(const std::shared_ptr<Device>& device) : cpu(device), folder(device) {}

  std::string FreshName(std::string_view base);

  std::shared_ptr<Device> cpu;
  ConstantFolder folder;
  absl::flat_hash_map<std::string, int> taken;
  absl::flat_hash_map<std::string, std::string> constants;  // Their names, by their identities.
  std::vector<std::pair<std::string, ConstantPtr>> initializers;
  Status status;
};

// It changes the nodes, which must be a working graph's.
class Writer {
 public:
  explicit Writer(Shared& shared) : shared_(shared) {}

  Shared& shared() const { return shared_; }
  Steps& steps() { return steps_; }

  void Bind(Value value, std::string name) { placed_.insert_or_assign(value, std::move(name)); }

  // The name of a value with its axes in that order. It may be of nodes that a row has just added.
  std::string Of(const Output& value, const Order& order = {});

  // For a list of axes or sizes.
  std::string Int64s(const Output& list);
  std::string Int64s(const Ints& list);

  // The order in which a value that has been written is at hand.
  Order OrderOf(Value value) const;

  // What is known of such a value by now.
  const Operand& OperandOf(Value value) const { return Current(value).operand(); }

  std::string Add(std::string_view op, Names inputs, Attributes attributes = {}) {
    return AddMany(op, std::move(inputs), std::move(attributes), 1)[0];
  }
  Names AddMany(std::string_view op, Names inputs, Attributes attributes, size_t outputs);

  // The results of a function of these ONNX values, as steps of this graph.
  std::vector<Port> Inline(const Function& function, std::span<const Port> arguments);

 private:
  Value Current(Value value) const;
  void WriteAll(Value value);
  Status Write(Node& node);
  std::vector<Output> Folded(const Node& node);

  Shared& shared_;
  Steps steps_;
  const Node* writing_ = nullptr;
  absl::flat_hash_set<const Node*> done_;
  absl::flat_hash_map<Value, Value> forwards_;
  absl::flat_hash_map<Value, Placed> placed_;
  absl::flat_hash_map<std::pair<Value, Order>, std::string> transposed_;
};

// An attribute, or its default.
template <typename T>
T AttrOf(const Node& node, std::string_view name) {
  return AttrReader(node.attrs, node.op).Get<T>(name);
}

// The elements of a small constant of indices.
std::optional<Ints> KnownInts(Value value);

// Where `axis`, which may count from the end, lies in that order.
int64_t AxisIn(const Order& order, int64_t axis);

// A value of that rank or less, which broadcasts, with its axes in that order.
std::string Aligned(Writer& writer, const Output& value, const Order& order);

// For the positions and the sizes that ONNX gives in int64.
std::string AsIndices(Writer& writer, const std::string& int64s, DType dtype);

int64_t OnnxType(DType dtype);

}  // namespace weir::onnx::write

#endif  // WEIR_FORMATS_ONNX_WRITE_WRITER_H_
