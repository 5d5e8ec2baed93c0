// If, Loop and Scan.

#include "weir/formats/onnx/ops/control.h"

#include <algorithm>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/graph/function.h"
#include "weir/ops/check.h"
#include "weir/ops/control.h"
#include "weir/ops/gather.h"

namespace weir::onnx {
namespace {

// Builds a While, whose state is the index, whether to proceed, the caller's state and the lists.
// It assumes that nothing changes shape, and starts again with less until that is true.
class LoopBuilder {
 public:
  using Step = absl::FunctionRef<Result<Iteration>(const Output&, const std::vector<Output>&)>;

  LoopBuilder(const Call& call, const std::vector<Output>& initial, Step step)
      : call_(call), initial_(initial), step_(step) {}

  Lowered Build(const Output& count, const Output& start) {
    for (const Output& value : initial_) {
      WEIR_RETURN_IF_ERROR(value.status());
      Sequence sequence;
      if (value.dtype() == kVariant) {
        WEIR_ASSIGN_OR_RETURN(sequence, SequenceOf(call_, value));
      }
      carried_.push_back({value.shape(), Either(sequence, sequence)});
    }
    std::vector<Output> results;
    while (!std::exchange(settled_, true)) {
      results = Attempt(count, start);
      WEIR_RETURN_IF_ERROR(status_);
      WEIR_RETURN_IF_ERROR(results.front().status());
    }
    Outputs outputs = Carried(results);
    for (size_t i = 0; i < lists_.size(); ++i) {
      outputs.push_back(Described(call_, results[kOwn + initial_.size() + i], lists_[i]));
    }
    return outputs;
  }

 private:
  static constexpr size_t kOwn = 2;

  struct Invariant {
    Shape shape;
    Sequence sequence;
  };

  std::vector<Output> Attempt(const Output& count, const Output& start) {
    std::vector<Output> state = {call_.Scalar(0), start};
    state.insert(state.end(), initial_.begin(), initial_.end());
    for (const Sequence& list : lists_)
      state.push_back(EmptyTensorList(call_.graph(), {list.dtype}));
    WhileOptions options{std::vector<Shape>(state.size())};
    std::ranges::transform(carried_, options.shapes.begin() + kOwn, &Invariant::shape);
    const auto proceeds = [&](const std::vector<Output>& now) {
      return LogicalAnd(Less(now[0], count), now[1]);
    };
    const auto body = [&](const std::vector<Output>& now) {
      const Result<std::vector<Output>> next = Advance(now);
      status_ = next.status();
      return next.ok() ? *next : now;
    };
    return While(state, proceeds, body, options);
  }

  std::vector<Output> Carried(const std::vector<Output>& state) const {
    std::vector<Output> values(state.begin() + kOwn, state.begin() + kOwn + initial_.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].dtype() == kVariant) Described(call_, values[i], carried_[i].sequence);
    }
    return values;
  }

  Result<std::vector<Output>> Advance(const std::vector<Output>& now) {
    WEIR_ASSIGN_OR_RETURN(const Iteration next, step_(now[0], Carried(now)));
    WEIR_RETURN_IF_ERROR(Learn(next));
    if (!settled_) return now;
    std::vector<Output> state = {now[0] + 1, next.proceed.value_or(now[1])};
    state.insert(state.end(), next.state.begin(), next.state.end());
    for (const Output& item : next.items)
      state.push_back(TensorListPushBack(now[state.size()], item));
    return state;
  }

  Status Learn(const Iteration& next) {
    for (size_t i = 0; i < carried_.size(); ++i) {
      const Output& value = next.state[i];
      WEIR_RETURN_IF_ERROR(value.status());
      if (value.dtype() != initial_[i].dtype()) {
        return InvalidArgument("its body turns ", initial_[i].dtype(), " into ", value.dtype());
      }
      const Invariant old = carried_[i];
      carried_[i].shape = EitherShape(old.shape, value.shape());
      if (value.dtype() == kVariant) {
        WEIR_ASSIGN_OR_RETURN(const Sequence sequence, SequenceOf(call_, value));
        carried_[i].sequence = Either(old.sequence, sequence);
      }
      settled_ &=
          carried_[i].shape == old.shape && carried_[i].sequence.shape == old.sequence.shape;
    }
    settled_ &= lists_.size() == next.items.size();
    lists_.clear();
    for (const Output& item : next.items) {
      WEIR_RETURN_IF_ERROR(item.status());
      if (item.dtype() == kVariant) return Unimplemented("that collects sequences");
      lists_.push_back({item.dtype(), item.shape()});
    }
    return {};
  }

  const Call& call_;
  const std::vector<Output>& initial_;
  const Step step_;
  std::vector<Invariant> carried_;
  std::vector<Sequence> lists_;
  bool settled_ = false;
  Status status_;
};

// The other branch cannot work with these shapes, as may happen in a loop's first iteration. That
// is an error only if it is taken.
Lowered OnlyBranch(Call& call, const Body& body, const Output& taken, const Status& other) {
  if (other.code() != StatusCode::kInvalidArgument) return other;
  const ControlScope checked(call.graph(),
                             {Assert(taken, {Tensor::Scalar(std::string(other.message()))})});
  WEIR_ASSIGN_OR_RETURN(Outputs results, call.Inline(body, {}));
  for (Output& result : results) {
    if (result.dtype() != kVariant) result = Identity(result);
  }
  return results;
}

Lowered LowerIf(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Body* then_body, call.Subgraph("then_branch"));
  WEIR_ASSIGN_OR_RETURN(const Body* else_body, call.Subgraph("else_branch"));
  const Output condition = AsScalar(call.input(0));
  WEIR_RETURN_IF_ERROR(condition.status());
  if (const std::optional<std::vector<double>> known = call.Reals(condition)) {
    return call.Inline(known->front() != 0 ? *then_body : *else_body, {});
  }
  Lowered first = Outputs(), second = Outputs();
  const auto branch = [&](const Body* body, Lowered& results) {
    return [&call, body, &results]() -> std::vector<Output> {
      results = call.Inline(*body, {});
      return results.ok() ? *results : Outputs(Output(results.status()));
    };
  };
  Outputs outputs = If(condition, branch(then_body, first), branch(else_body, second));
  if (!first.ok()) return OnlyBranch(call, *else_body, LogicalNot(condition), first.status());
  if (!second.ok()) return OnlyBranch(call, *then_body, condition, second.status());
  WEIR_RETURN_IF_ERROR(DescribeAsEither(call, outputs, {{*first, *second}}));
  return outputs;
}

// Parts a body's results, from `first` on, into `count` of the state and then the items.
Result<Iteration> Parted(const Outputs& results, size_t first, size_t count) {
  if (results.size() < first + count) {
    return InvalidArgument("its body must give at least ", Counted(first + count, "output"));
  }
  const auto items = results.begin() + first + count;
  return Iteration{{results.begin() + first, items}, {items, results.end()}};
}

Lowered LowerLoop(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Body* body, call.Subgraph("body"));
  const std::vector<Output> initial = call.inputs(2);
  // Some exporters declare the two scalars as vectors.
  const auto as_declared = [&](size_t input, const Output& scalar) {
    const bool vector = input < body->inputs.size() && body->inputs[input].shape.rank() == 1;
    return vector ? ExpandDims(scalar, 0) : scalar;
  };
  const auto step = [&](const Output& index,
                        const std::vector<Output>& state) -> Result<Iteration> {
    std::vector<Output> arguments = {as_declared(0, index),
                                     as_declared(1, Const(call.graph(), true))};
    arguments.insert(arguments.end(), state.begin(), state.end());
    WEIR_ASSIGN_OR_RETURN(const Outputs results, call.Inline(*body, arguments));
    WEIR_ASSIGN_OR_RETURN(Iteration next, Parted(results, 1, state.size()));
    // A loop that has only a count ignores its body's condition.
    if (call.has(1) || !call.has(0)) next.proceed = call.Fold(AsScalar(results[0]));
    return next;
  };
  const Output count = call.has(0) ? AsScalar(call.input(0)) : call.Scalar(kEnd);
  WEIR_ASSIGN_OR_RETURN(
      Outputs outputs,
      Iterate(call, count, initial, step,
              call.has(1) ? std::optional(AsScalar(call.input(1))) : std::nullopt));
  for (size_t i = initial.size(); i < outputs.size(); ++i) {
    outputs[i] = Stacked(call, outputs[i], body->outputs[1 + i].shape);
  }
  return outputs;
}

Lowered LowerScan(Call& call) {
  if (call.opset() < 9) return Unimplemented("of opset 8");
  WEIR_ASSIGN_OR_RETURN(const Body* body, call.Subgraph("body"));
  const auto num_scanned = call.Required<int64_t>("num_scan_inputs");
  if (num_scanned < 1 || num_scanned > call.num_inputs()) {
    return InvalidArgument("it cannot scan ", num_scanned, " of its ",
                           Counted(call.num_inputs(), "input"));
  }
  std::vector<Output> initial = call.inputs();
  initial.resize(initial.size() - num_scanned);
  const std::vector<Output> scanned = call.inputs(std::ssize(initial));
  // Each list has an entry for each scanned input or output, which is 0 by default.
  const auto entry = [](const Ints& list, size_t i) { return i < list.size() ? list[i] : 0; };
  const Ints in_axes = call.List("scan_input_axes"),
             in_backwards = call.List("scan_input_directions");
  const Ints out_axes = call.List("scan_output_axes"),
             out_backwards = call.List("scan_output_directions");

  const Output count = Dim(scanned[0], entry(in_axes, 0));
  const auto step = [&](const Output& index, std::vector<Output> arguments) -> Result<Iteration> {
    for (size_t i = 0; i < scanned.size(); ++i) {
      const Output place = entry(in_backwards, i) != 0 ? count - 1 - index : index;
      arguments.push_back(Gather(scanned[i], place, {entry(in_axes, i)}));
      WEIR_RETURN_IF_ERROR(arguments.back().status());
    }
    WEIR_ASSIGN_OR_RETURN(const Outputs results, call.Inline(*body, arguments));
    return Parted(results, 0, initial.size());
  };
  WEIR_ASSIGN_OR_RETURN(Outputs outputs, Iterate(call, count, initial, step));
  for (size_t i = 0; initial.size() + i < outputs.size(); ++i) {
    Output& y = outputs[initial.size() + i];
    y = Stacked(call, y, body->outputs[initial.size() + i].shape);
    if (y.shape().has_rank()) y = Knowing(y, ListedShape(call, Join({count, Dims(y, 1)})));
    if (entry(out_backwards, i) != 0) y = Reverse(y, {0});
    if (entry(out_axes, i) == 0) continue;
    WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(y, out_axes[i]));
    y = MoveAxis(y, 0, axis);
  }
  return outputs;
}

constexpr OpRow kControlRows[] = {
    {"If", 1, LowerIf},
    {"Loop", {0, kMany}, LowerLoop, /*takes_lists=*/true},
    {"Scan", {0, kMany}, LowerScan},
};

}  // namespace

std::span<const OpRow> ControlRows() { return kControlRows; }

Output Described(const Call& call, const Output& list, Sequence sequence) {
  if (list.ok()) call.context().sequences[GraphAccess::ValueOf(list)] = std::move(sequence);
  return list;
}

Result<Sequence> SequenceOf(const Call& call, const Output& list) {
  WEIR_RETURN_IF_ERROR(list.status());
  const auto found = call.context().sequences.find(GraphAccess::ValueOf(list));
  if (found != call.context().sequences.end()) return found->second;
  return InvalidArgument("it needs a sequence, not a tensor of ", list.dtype());
}

Sequence Either(const Sequence& a, const Sequence& b) {
  return {.dtype = a.dtype,
          .shape = a.shape && b.shape ? EitherShape(*a.shape, *b.shape)
                   : a.shape          ? a.shape
                                      : b.shape,
          .optional = a.optional};
}

Status DescribeAsEither(const Call& call, std::span<const Output> outputs,
                        std::span<const Outputs> branches) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].dtype() != kVariant) continue;
    WEIR_ASSIGN_OR_RETURN(Sequence either, SequenceOf(call, branches[0][i]));
    for (const Outputs& results : branches) {
      WEIR_ASSIGN_OR_RETURN(const Sequence one, SequenceOf(call, results[i]));
      either = Either(either, one);
    }
    Described(call, outputs[i], either);
  }
  return {};
}

ItemType ItemTypeOf(const Sequence& sequence) {
  return {sequence.dtype, sequence.shape.value_or(Shape::UnknownRank())};
}

Lowered Iterate(
    const Call& call, const Output& count, const std::vector<Output>& initial,
    absl::FunctionRef<Result<Iteration>(const Output&, const std::vector<Output>&)> step,
    const std::optional<Output>& start) {
  return LoopBuilder(call, initial, step).Build(count, start ? *start : Const(call.graph(), true));
}

Output Stacked(const Call& call, const Output& list, const Shape& declared) {
  const Result<Sequence> sequence = SequenceOf(call, list);
  if (!sequence.ok()) return Output(sequence.status());
  const ItemType type = ItemTypeOf(*sequence);
  if (type.shape.known()) return TensorListStack(list, type);
  const Result<Shape> item = Merge(type.shape, declared);
  Shape none{0};
  for (const int64_t size : item.ok() ? *item : type.shape)
    none.push_back(std::max<int64_t>(size, 0));
  return If(
      TensorListLength(list), [&] { return std::vector{TensorListStack(list, type)}; },
      [&] { return std::vector{Const(call.graph(), Tensor::Zeros(type.dtype, none))}; })[0];
}

}  // namespace weir::onnx
