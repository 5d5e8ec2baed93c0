// An Output's operators and methods, which follow NumPy's.

#include <algorithm>

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/graph/node.h"
#include "weir/python/bindings/arrays.h"
#include "weir/python/bindings/calls.h"
#include "weir/python/bindings/parts.h"

namespace weir::python {
namespace {

using BinaryOp = Output (*)(const Input&, const Input&);

template <BinaryOp kOp>
void DefineBinary(nb::class_<Output>& output, std::string_view name, bool reflects = true) {
  output.def(absl::StrCat("__", name, "__").c_str(),
             Builder([](const Output& x, const OperandLike& y) { return kOp(x, InputOf(y)); }));
  if (!reflects) return;
  output.def(absl::StrCat("__r", name, "__").c_str(),
             Builder([](const Output& y, const OperandLike& x) { return kOp(InputOf(x), y); }));
}

template <BinaryOp kForBools, BinaryOp kForIntegers>
void DefineBitwise(nb::class_<Output>& output, std::string_view name) {
  const auto either = Builder([](const Output& x, const OperandLike& y) {
    return (x.dtype() == kBool ? kForBools : kForIntegers)(x, InputOf(y));
  });
  for (const char* prefix : {"__", "__r"})
    output.def(absl::StrCat(prefix, name, "__").c_str(), either);
}

Shape KnownShapeOf(const Input& x) {
  const Output* output = GraphAccess::OutputOf(x);
  return output != nullptr ? output->shape() : GraphAccess::TensorOf(x).shape();
}

// A vector is a row on the left, and a column on the right.
Output MatrixProduct(const Input& a, const Input& b) {
  const int left = KnownShapeOf(a).rank(), right = KnownShapeOf(b).rank();
  if (left == 2 && right == 2) return MatMul(a, b);
  if (left == 1) return Einsum(right == 1 ? "i,i->" : "i,...ij->...j", {a, b});
  return right == 1 ? Einsum("...i,i->...", {a, b}) : BatchMatMul(a, b);
}

// x[1, 2:5, ..., None], as the operands of a StridedSlice.
class Subscript {
 public:
  void Add(nb::handle item) {
    const int64_t bit = int64_t{1} << std::min<size_t>(begin_.size(), 62);
    nb::object begin = nb::none(), end = nb::none(), step = nb::none();
    if (item.is(nb::ellipsis())) {
      masks_.ellipsis_mask |= bit;
    } else if (item.is_none()) {
      masks_.new_axis_mask |= bit;
    } else if (nb::isinstance<nb::slice>(item)) {
      begin = item.attr("start"), end = item.attr("stop"), step = item.attr("step");
      if (begin.is_none()) masks_.begin_mask |= bit;
      if (end.is_none()) masks_.end_mask |= bit;
    } else {
      masks_.shrink_axis_mask |= bit;
      begin = nb::borrow(item);
    }
    begin_.push_back(Position(begin, 0));
    end_.push_back(Position(end, 0));
    steps_.push_back(Position(step, 1));
  }

  Output Of(const Output& x) const {
    return begin_.empty() ? x
                          : StridedSlice(x, Joined(begin_), Joined(end_), Joined(steps_), masks_);
  }

 private:
  using Positions = std::vector<std::variant<int64_t, Output>>;

  static Positions::value_type Position(nb::handle given, int64_t fallback) {
    if (given.is_none()) return fallback;
    if (Output scalar; nb::try_cast(given, scalar) && kIndices.contains(scalar.dtype()))
      return Cast(scalar, kInt64);
    if (int64_t number; !PyBool_Check(given.ptr()) && nb::try_cast(given, number)) return number;
    throw nb::type_error(
        "an index is an integer, a slice, ... or None; for a list, use ops.gather");
  }

  // Numbers alone make one constant, so that the result's shape is known at once.
  static Input Joined(const Positions& positions) {
    std::vector<int64_t> numbers;
    for (const auto& position : positions) {
      if (const auto* number = std::get_if<int64_t>(&position)) numbers.push_back(*number);
    }
    if (numbers.size() == positions.size()) return numbers;
    std::vector<Input> scalars;
    for (const auto& position : positions)
      std::visit([&](const auto& scalar) { scalars.emplace_back(scalar); }, position);
    return Stack(scalars);
  }

  Positions begin_, end_, steps_;
  StridedSliceOptions masks_;
};

Output Index(const Output& x, const Anything& index) {
  Subscript subscript;
  if (!nb::isinstance<nb::tuple>(index)) {
    subscript.Add(index);
  } else {
    for (const nb::handle item : index) subscript.Add(item);
  }
  return subscript.Of(x);
}

using Axes = std::optional<std::variant<int64_t, std::vector<int64_t>>>;

Input AxesOfAll(const Output& x, bool reversed) {
  const int rank = x.shape().rank();
  if (rank == kAny) return reversed ? Range(RankOf(x) - 1, -1, -1) : Range(0, RankOf(x));
  std::vector<int64_t> axes(rank);
  for (int i = 0; i < rank; ++i) axes[i] = reversed ? rank - 1 - i : i;
  return axes;
}

template <Output (*kReduce)(const Input&, const Input&, const ReduceOptions&)>
void DefineReduction(nb::class_<Output>& output, const char* name) {
  output.def(name, Builder([](const Output& x, const Axes& axes, bool keepdims) {
               const auto listed = [](const auto& given) { return Input(given); };
               return kReduce(x, axes ? std::visit(listed, *axes) : AxesOfAll(x, false),
                              {keepdims});
             }),
             "axis"_a = nb::none(), nb::kw_only(), "keepdims"_a = false);
}

// As NumPy takes sizes and axes: each as an argument, or all as one.
Input ListedIn(const nb::args& items) {
  if (items.size() != 1) return InputOf(items);
  Input only = InputOf(items[0]);
  return KnownShapeOf(only).rank() == 0 ? InputOf(items) : std::move(only);
}

[[noreturn]] void RefuseValue() {
  throw nb::type_error("an Output has no value until a session runs it");
}

}  // namespace

void DefineOperators(nb::class_<Output>& output) {
  DefineBinary<Add>(output, "add");
  DefineBinary<Sub>(output, "sub");
  DefineBinary<Mul>(output, "mul");
  DefineBinary<RealDiv>(output, "truediv");
  DefineBinary<FloorDiv>(output, "floordiv");
  DefineBinary<FloorMod>(output, "mod");
  DefineBinary<Pow>(output, "pow");
  DefineBinary<MatrixProduct>(output, "matmul");
  DefineBinary<LeftShift>(output, "lshift");
  DefineBinary<RightShift>(output, "rshift");
  DefineBinary<Less>(output, "lt", /*reflects=*/false);
  DefineBinary<LessEqual>(output, "le", /*reflects=*/false);
  DefineBinary<Greater>(output, "gt", /*reflects=*/false);
  DefineBinary<GreaterEqual>(output, "ge", /*reflects=*/false);
  DefineBitwise<LogicalAnd, BitwiseAnd>(output, "and");
  DefineBitwise<LogicalOr, BitwiseOr>(output, "or");
  DefineBitwise<NotEqual, BitwiseXor>(output, "xor");
  DefineReduction<Sum>(output, "sum");
  DefineReduction<Mean>(output, "mean");
  DefineReduction<Prod>(output, "prod");
  DefineReduction<Max>(output, "max");
  DefineReduction<Min>(output, "min");
  DefineReduction<All>(output, "all");
  DefineReduction<Any>(output, "any");

  // So that `array * output` comes here, and is not an array of Outputs.
  output.attr("__array_ufunc__") = nb::none();
  output.def("__neg__", Builder([](const Output& x) { return Neg(x); }))
      .def("__abs__", Builder([](const Output& x) { return Abs(x); }))
      .def("__invert__", Builder([](const Output& x) {
             return x.dtype() == kBool ? LogicalNot(x) : Sub(Sub(ZerosLike(x), x), 1);
           }))
      .def("__getitem__", Builder(Index), "index"_a.none())
      .def("__bool__", [](const Output&) -> bool { RefuseValue(); })
      .def("__iter__", [](const Output&) { RefuseValue(); })
      .def("astype", Builder([](const Output& x, DType dtype) { return Cast(x, dtype); }),
           "dtype"_a)
      .def("reshape", Builder([](const Output& x, const nb::args& sizes) {
             return Reshape(x, ListedIn(sizes));
           }),
           "sizes"_a, "One size may be -1, for whatever fits. A size may be an Output.")
      .def("transpose", Builder([](const Output& x, const nb::args& axes) {
             return Transpose(x, axes.empty() ? AxesOfAll(x, true) : ListedIn(axes));
           }),
           "axes"_a, "Without axes, it reverses them.")
      .def_prop_ro("T", Builder([](const Output& x) { return Transpose(x, AxesOfAll(x, true)); }));
}

}  // namespace weir::python
