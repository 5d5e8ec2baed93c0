// Sequences and optionals. Both are lists, but while it is known at load which tensors they hold,
// the ops use those, and no list is left in the plan.

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/control.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/check.h"
#include "weir/ops/gather.h"
#include "weir/ops/scan.h"

namespace weir::onnx {
namespace {

// A longer sequence is only a list, so that building it an item at a time is not quadratic.
constexpr int64_t kMostKnownItems = 256;

Sequence With(const Sequence& sequence, const Output& item) {
  return Either(sequence, {item.dtype(), item.shape()});
}

Output ListOf(const Call& call, DType dtype, const std::vector<Output>& items,
              bool optional = false) {
  Output list = EmptyTensorList(call.graph(), {dtype});
  Sequence sequence{.dtype = dtype, .optional = optional};
  for (const Output& item : items) {
    if (item.dtype() == kVariant) return Output(Unimplemented("of a sequence"));
    list = TensorListPushBack(list, item);
    sequence = With(sequence, item);
  }
  if (std::ssize(items) <= kMostKnownItems) sequence.items = items;
  return Described(call, list, sequence);
}

Output Length(const Call& call, const Output& list, const Sequence& sequence) {
  return sequence.items ? call.Scalar(std::ssize(*sequence.items))
                        : Cast(TensorListLength(list), kInt64);
}

Output Item(const Output& list, const Sequence& sequence, const Output& index) {
  return TensorListGetItem(list, Cast(index, kInt32), ItemTypeOf(sequence));
}

// A list with one item for each index below `count`.
Lowered Tabulate(const Call& call, const Output& count,
                 absl::FunctionRef<Output(const Output&)> item) {
  if (const std::optional<Ints> known = call.Integers(count);
      known && known->front() > 0 && known->front() <= kMostKnownItems) {
    std::vector<Output> items(known->front());
    for (int64_t i = 0; i < known->front(); ++i) items[i] = item(call.Scalar(i));
    WEIR_RETURN_IF_ERROR(items.front().status());
    return ListOf(call, items.front().dtype(), items);
  }
  return Iterate(call, count, {}, [&](const Output& index, const std::vector<Output>& /*state*/) {
    return Result<Iteration>(Iteration{.items = {item(index)}});
  });
}

// The sequence that is a node's first input, and a position in it, counted from the front.
struct Place {
  Sequence sequence;
  Output length, index;
  std::optional<int64_t> known;  // Set if the items are known too.
};

// The position is at most `length + reach`, and that by default.
Result<Place> PlaceOf(const Call& call, int input, int reach) {
  WEIR_ASSIGN_OR_RETURN(const Sequence sequence, SequenceOf(call, call.input(0)));
  const Output length = Length(call, call.input(0), sequence);
  const Output index = call.has(input)
                           ? FromFront(call, CastTo(AsScalar(call.input(input)), kInt64), length)
                           : length + reach;
  const std::optional<Ints> known = call.Integers(index);
  if (!known || !sequence.items) return Place{sequence, length, index};
  if (known->front() < 0 || known->front() > std::ssize(*sequence.items) + reach) {
    return InvalidArgument("its position is outside a sequence of ",
                           Counted(sequence.items->size(), "item"));
  }
  return Place{sequence, length, index, known->front()};
}

// New nodes fail unless the position is at most `length + reach`.
ControlScope Within(const Call& call, const Place& place, int reach) {
  const Output valid =
      LogicalAnd(GreaterEqual(place.index, 0), LessEqual(place.index, place.length + reach));
  return {call.graph(), {Assert(valid, {place.index, place.length})}};
}

Lowered LowerSequenceEmpty(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const DType dtype, call.Type("dtype", kFloat32));
  return ListOf(call, dtype, {});
}

Lowered LowerSequenceConstruct(Call& call) {
  return ListOf(call, call.input(0).dtype(), call.inputs());
}

Lowered LowerSequenceLength(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Sequence sequence, SequenceOf(call, call.input(0)));
  return Length(call, call.input(0), sequence);
}

Lowered LowerSequenceAt(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Place place, PlaceOf(call, 1, -1));
  return place.known ? (*place.sequence.items)[*place.known]
                     : Item(call.input(0), place.sequence, place.index);
}

Lowered LowerSequenceInsert(Call& call) {
  WEIR_ASSIGN_OR_RETURN(Place place, PlaceOf(call, 2, 0));
  const Output list = call.input(0), item = call.input(1);
  Sequence grown = With(place.sequence, item);
  if (place.known && *place.known < kMostKnownItems) {
    grown.items = place.sequence.items;
    grown.items->insert(grown.items->begin() + *place.known, item);
    if (call.has(2)) return ListOf(call, grown.dtype, *grown.items);
  }
  Output longer = Described(call, TensorListPushBack(list, item), grown);
  if (!call.has(2)) return longer;
  const ControlScope checked = Within(call, place, 0);
  return Tabulate(call, place.length + 1, [&](const Output& i) {
    return Item(
        longer, grown,
        Select(Equal(i, place.index), place.length, i - Cast(Greater(i, place.index), kInt64)));
  });
}

Lowered LowerSequenceErase(Call& call) {
  WEIR_ASSIGN_OR_RETURN(Place place, PlaceOf(call, 1, -1));
  if (place.known) {
    place.sequence.items->erase(place.sequence.items->begin() + *place.known);
    return ListOf(call, place.sequence.dtype, *place.sequence.items);
  }
  const ControlScope checked = Within(call, place, -1);
  return Tabulate(call, place.length - 1, [&](const Output& i) {
    return Item(call.input(0), place.sequence, i + Cast(GreaterEqual(i, place.index), kInt64));
  });
}

Lowered LowerSplitToSequence(Call& call) {
  const Output x = call.input(0);
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(x, call.Int("axis", 0)));
  const Output whole = Dim(x, axis);
  if (!call.Flag("keepdims", true) && !call.has(1)) {
    return Tabulate(call, whole, [&](const Output& i) { return Gather(x, i, {axis}); });
  }
  const Output sizes = call.has(1) ? CastTo(call.input(1), kInt64) : call.Scalar(1);
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(sizes));
  const Output firsts = rank == 0 ? Output() : Cumsum(sizes, 0, {.exclusive = true});
  return Tabulate(call, rank == 0 ? CeilDiv(whole, sizes) : Dim(sizes, 0), [&](const Output& i) {
    const Output first = rank == 0 ? i * sizes : Gather(firsts, i);
    return SliceAlong(call, x, axis, first, first + (rank == 0 ? sizes : Gather(sizes, i)));
  });
}

Lowered LowerConcatFromSequence(Call& call) {
  const Output list = call.input(0);
  WEIR_ASSIGN_OR_RETURN(const Sequence sequence, SequenceOf(call, list));
  const auto given = call.Required<int64_t>("axis");
  const bool stacks = call.Flag("new_axis");
  if (sequence.items && !sequence.items->empty()) {
    return stacks ? Stack(*sequence.items, given) : Concat(*sequence.items, given);
  }
  const auto joined = [&](const Output& parts) -> Lowered {
    WEIR_ASSIGN_OR_RETURN(const Sequence of_parts, SequenceOf(call, parts));
    return stacks ? Stacked(call, parts) : TensorListConcat(parts, ItemTypeOf(of_parts));
  };
  WEIR_ASSIGN_OR_RETURN(Outputs y, joined(list));
  if (given == 0) return y;
  WEIR_ASSIGN_OR_RETURN(const int axis, KnownAxis(y[0], given));
  if (!stacks) {
    const auto turned = [&](const Output& i) { return MoveAxis(Item(list, sequence, i), axis, 0); };
    WEIR_ASSIGN_OR_RETURN(const Outputs parts,
                          Tabulate(call, Length(call, list, sequence), turned));
    WEIR_ASSIGN_OR_RETURN(y, joined(parts[0]));
  }
  return MoveAxis(y[0], 0, axis);
}

// The inputs that are tensors go to every iteration as they are.
Lowered LowerSequenceMap(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Body* body, call.Subgraph("body"));
  WEIR_ASSIGN_OR_RETURN(const Sequence first, SequenceOf(call, call.input(0)));
  const auto step = [&](const Output& index,
                        const std::vector<Output>& /*state*/) -> Result<Iteration> {
    std::vector<Output> arguments = call.inputs();
    for (Output& argument : arguments) {
      const Result<Sequence> sequence = SequenceOf(call, argument);
      if (sequence.ok()) argument = Item(argument, *sequence, index);
    }
    WEIR_ASSIGN_OR_RETURN(const Outputs results, call.Inline(*body, arguments));
    return Iteration{.items = results};
  };
  return Iterate(call, Length(call, call.input(0), first), {}, step);
}

Lowered LowerOptional(Call& call) {
  call.Ignore("type");
  if (call.has(0)) return ListOf(call, call.input(0).dtype(), call.inputs(), /*optional=*/true);
  WEIR_ASSIGN_OR_RETURN(const Declaration* type, call.Declared("type"));
  if (type->sequence) return Unimplemented("of a sequence");
  if (!type->dtype.ok()) return Unimplemented("of ", type->dtype.status().message());
  return ListOf(call, *type->dtype, {}, /*optional=*/true);
}

// A tensor or a sequence counts as an optional that has it.
Lowered LowerOptionalHasElement(Call& call) {
  const Result<Sequence> sequence = SequenceOf(call, call.input(0));
  if (!sequence.ok() || !sequence->optional) return Const(call.graph(), call.has(0));
  return Greater(Length(call, call.input(0), *sequence), 0);
}

Lowered LowerOptionalGetElement(Call& call) {
  const Result<Sequence> sequence = SequenceOf(call, call.input(0));
  if (!sequence.ok() || !sequence->optional) return call.input(0);
  if (sequence->items && !sequence->items->empty()) return sequence->items->front();
  return Item(call.input(0), *sequence, call.Scalar(0));
}

constexpr bool kTakesLists = true;

constexpr OpRow kSequencesRows[] = {
    {"ConcatFromSequence", 1, LowerConcatFromSequence, kTakesLists},
    {"Optional", {0, 1}, LowerOptional, kTakesLists},
    {"OptionalGetElement", 1, LowerOptionalGetElement, kTakesLists},
    {"OptionalHasElement", {0, 1}, LowerOptionalHasElement, kTakesLists},
    {"SequenceAt", 2, LowerSequenceAt, kTakesLists},
    {"SequenceConstruct", {1, kMany}, LowerSequenceConstruct},
    {"SequenceEmpty", 0, LowerSequenceEmpty},
    {"SequenceErase", {1, 2}, LowerSequenceErase, kTakesLists},
    {"SequenceInsert", {2, 3}, LowerSequenceInsert, kTakesLists},
    {"SequenceLength", 1, LowerSequenceLength, kTakesLists},
    {"SequenceMap", {1, kMany}, LowerSequenceMap, kTakesLists},
    {"SplitToSequence", {1, 2}, LowerSplitToSequence},
};

}  // namespace

std::span<const OpRow> SequenceRows() { return kSequencesRows; }

}  // namespace weir::onnx
