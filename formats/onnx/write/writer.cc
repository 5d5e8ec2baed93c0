#include "weir/formats/onnx/write/writer.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/order.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reshape.h"

namespace weir::onnx::write {
namespace {

const WriteRow* FindWriteRow(std::string_view op) {
  for (const std::span<const WriteRow> rows : {ControlRows(), ElementwiseRows(), IndexingRows(),
                                               LayerRows(), MovementRows(), ReductionRows()}) {
    if (const auto row = std::ranges::find(rows, op, &WriteRow::op); row != rows.end())
      return &*row;
  }
  return nullptr;
}

Order InFull(Order order, size_t rank) {
  if (!order.empty()) return order;
  order.resize(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

double BytesIn(const Operand& operand) {
  return static_cast<double>(operand.shape.num_elements()) *
         static_cast<double>(SizeOf(operand.dtype));
}

}  // namespace

std::string Shared::FreshName(std::string_view base) {
  std::string name(base);
  for (int count = taken[name]++; count > 0; count = taken[name]++)
    absl::StrAppend(&name, "_", count);
  return name;
}

Value Writer::Current(Value value) const {
  while (forwards_.contains(value)) value = forwards_.at(value);
  return value;
}

std::string Writer::Of(const Output& value, const Order& order) {
  if (!value.ok() && shared_.status.ok()) shared_.status = value.status();
  if (value.ok()) WriteAll(GraphAccess::ValueOf(value));
  if (!shared_.status.ok()) return "";
  const Value own = Current(GraphAccess::ValueOf(value));
  const bool is_plain = std::ranges::is_sorted(order);
  if (const ConstantPtr& constant = own.constant(); constant != nullptr && !placed_.contains(own)) {
    const Output moved = is_plain ? Output() : Transpose(own.output(), order);
    if (!is_plain) WriteAll(GraphAccess::ValueOf(moved));
    const ConstantPtr& wanted =
        is_plain ? constant : Current(GraphAccess::ValueOf(moved)).constant();
    if (wanted == nullptr) return Add("Transpose", {Of(value)}, {{"perm", order}});
    std::string identity;
    wanted->AppendIdentity(identity);
    const auto [entry, added] = shared_.constants.try_emplace(std::move(identity));
    if (added)
      shared_.initializers.emplace_back(entry->second = shared_.FreshName(own.node->name), wanted);
    return entry->second;
  }
  const Placed placed = placed_.at(own);
  const size_t rank = std::max(order.size(), placed.order.size());
  Order axes = InFull(order, rank);
  for (int64_t& axis : axes) axis = AxisIn(placed.order, axis);
  if (std::ranges::is_sorted(axes)) return placed.name;
  const auto [entry, added] = transposed_.try_emplace({own, axes});
  if (added) entry->second = Add("Transpose", {placed.name}, {{"perm", axes}});
  return entry->second;
}

std::string Writer::Int64s(const Output& list) {
  const Output wide = list.dtype() == kInt64 ? list : Cast(list, kInt64);
  return Of(wide.shape().rank() == 1 ? wide : Reshape(wide, {-1}));
}

std::string Writer::Int64s(const Ints& list) {
  return Of(Const(GraphAccess::GraphOf(*writing_), Tensor::Of(list, {std::ssize(list)})));
}

Order Writer::OrderOf(Value value) const {
  const auto found = placed_.find(Current(value));
  return found == placed_.end() || std::ranges::is_sorted(found->second.order)
             ? Order()
             : found->second.order;
}

Names Writer::AddMany(std::string_view op, Names inputs, Attributes attributes, size_t outputs) {
  const std::string name =
      shared_.FreshName(writing_ != nullptr ? absl::StrCat(writing_->name, "/", op) : op);
  Names results(outputs);
  for (size_t i = 0; i < outputs; ++i)
    results[i] = shared_.FreshName(absl::StrCat(name, "_output_", i));
  return steps_.steps
      .emplace_back(std::string(op), name, std::move(inputs), std::move(results),
                    std::move(attributes))
      .outputs;
}

std::vector<Port> Writer::Inline(const Function& function, std::span<const Port> arguments) {
  Writer inner(shared_);
  inner.writing_ = writing_;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Node& parameter = *function.parameters[i].node;
    parameter.graph->node(parameter.id).outputs = {arguments[i].type};
    if (arguments[i].type.constant == nullptr) inner.Bind({&parameter}, arguments[i].name);
  }
  if (shared_.status.ok()) shared_.status = function.fault;
  std::vector<Port> results;
  results.reserve(function.results.size());
  for (const Value& result : function.results) {
    // A subgraph's output must be one of its own values.
    std::string name = inner.Add("Identity", {inner.Of(result.output())});
    results.push_back({std::move(name), inner.OperandOf(result)});
  }
  std::ranges::move(inner.steps_.steps, std::back_inserter(steps_.steps));
  return results;
}

void Writer::WriteAll(Value value) {
  const auto unwritten = [&](const Node& node, std::vector<const Node*>& needed) {
    for (const Value& input : done_.contains(&node) ? std::span<const Value>() : node.inputs)
      needed.push_back(input.node);
  };
  for (const Node* node : PostOrder({&value.node, 1}, unwritten).nodes) {
    if (!shared_.status.ok() || !done_.insert(node).second || node->op == &kConstOp ||
        node->op == &kPlaceholderOp)
      continue;
    const Node* const outer = std::exchange(writing_, node);
    const Node* const replaced = std::exchange(node->graph->scopes.back().replacing, node);
    const Status status = Write(node->graph->node(node->id));
    if (shared_.status.ok()) shared_.status = node->Blame(status);
    node->graph->scopes.back().replacing = replaced;
    writing_ = outer;
  }
}

Status Writer::Write(Node& node) {
  for (Value& input : node.inputs) input = Current(input);
  WEIR_RETURN_IF_ERROR(InferOutputs(node));
  const WriteRow* row = FindWriteRow(node.op_name);
  std::vector<Output> others = Folded(node);
  if (others.empty() && row != nullptr && row->write != nullptr) {
    Written written = row->write(*this, node);
    for (int i = 0; i < std::ssize(written); ++i)
      placed_.insert_or_assign({&node, i}, std::move(written[i]));
    if (!written.empty()) return {};
  }
  for (const auto compose :
       {row != nullptr ? row->compose : nullptr, node.op->lower, node.op->decompose}) {
    if (others.empty() && compose != nullptr) others = compose(node);
  }
  for (int i = 0; i < std::ssize(others); ++i) {
    WEIR_RETURN_IF_ERROR(others[i].status());
    WriteAll(GraphAccess::ValueOf(others[i]));
    forwards_[{&node, i}] = GraphAccess::ValueOf(others[i]);
  }
  if (!others.empty()) return {};
  // That is an error only if an output turns out to need it.
  Names inputs;
  for (const Value& input : node.inputs) inputs.push_back(Of(input.output()));
  for (int i = 0;
       std::string& name : AddMany(node.op_name, std::move(inputs), {}, node.outputs.size()))
    Bind({&node, i++}, std::move(name));
  steps_.steps.back().missing = true;
  steps_.steps.back().name = node.name;
  return {};
}

// Not if that would make the file larger, as it would for quantised weights.
std::vector<Output> Writer::Folded(const Node& node) {
  if (!ConstantFolder::CanFold(node) ||
      (node.op->lower != nullptr && !node.op->lower(node).empty()))
    return {};
  std::vector<Operand> inputs(node.inputs.size());
  std::ranges::transform(node.inputs, inputs.begin(), &Value::operand);
  double growth = 0;
  for (const Operand& output : node.outputs) growth += BytesIn(output);
  for (const Operand& input : inputs) growth -= node.op->traits.shape_only ? 0 : BytesIn(input);
  const bool runs =
      node.op->traits.view || shared_.cpu->Supports(Problem::Of(node.op->name, node.params,
                                                                std::move(inputs), node.outputs));
  const bool widens_weights = node.Is("Cast") && kByteIntegers.contains(node.inputs[0].dtype()) &&
                              node.inputs[0].shape().rank() >= 2;
  if (!runs || widens_weights || growth > Constant::kSmallBytes) return {};
  const Graph graph = GraphAccess::GraphOf(node);
  std::vector<Output> constants;
  // A node that fails is written as it is, as it may be in a branch that is never taken.
  if (const auto values = shared_.folder.Fold(node); values.ok()) {
    for (const ConstantPtr& value : *values)
      constants.push_back(AddNode(kConstOp, {}, ConstAttrs(value), {.graph = &graph}));
  }
  return constants;
}

std::optional<Ints> KnownInts(Value value) {
  const ConstantPtr& constant = value.constant();
  if (constant == nullptr || constant->held() == nullptr || !kIndices.contains(value.dtype()))
    return std::nullopt;
  return ToIntegers(*constant->held());
}

int64_t AxisIn(const Order& order, int64_t axis) {
  return order.empty()
             ? axis
             : std::ranges::find(order, axis < 0 ? axis + std::ssize(order) : axis) - order.begin();
}

std::string Aligned(Writer& writer, const Output& value, const Order& order) {
  if (order.empty() || value.shape().num_elements() == 1) return writer.Of(value);
  Output full = value;
  while (full.ok() && full.shape().rank() < std::ssize(order)) full = ExpandDims(full, 0);
  return writer.Of(full, order);
}

std::string AsIndices(Writer& writer, const std::string& int64s, DType dtype) {
  return dtype == kInt64 ? int64s : writer.Add("Cast", {int64s}, {{"to", OnnxType(dtype)}});
}

int64_t OnnxType(DType dtype) { return RowOf(dtype).onnx; }

}  // namespace weir::onnx::write
