#include "weir/ops/cuda/chain.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "absl/strings/substitute.h"
#include "weir/ops/cuda/formulas.h"
#include "weir/ops/geometry/broadcast.h"

namespace weir::cuda {

Chain Chain::Of(const Array& array, const Shape& shape) {
  Chain chain(shape);
  chain.Read(array, shape);
  return chain;
}

std::optional<Chain> Chain::Of(const Problem& problem, int count) {
  Chain chain(problem.operands[problem.operations[count - 1].outputs[0]].shape);
  std::vector<std::string> names(problem.operands.size());
  for (const Operation& operation : std::span(problem.operations).first(count)) {
    const Formula* formula = FormulaOf(operation);
    if (formula == nullptr) return std::nullopt;
    std::vector<std::string> terms;
    for (const int input : operation.inputs) {
      const Shape shape = BroadcastingShape(problem, operation, static_cast<int>(terms.size()));
      if (input < problem.num_inputs) {
        names[input] = chain.Read(Array::Input(problem, input), shape);
      } else if (shape != problem.operands[input].shape) {
        return std::nullopt;  // What it was computed from is laid along another axis.
      }
      terms.push_back(names[input]);
    }
    const DType dtype = problem.operands[operation.outputs[0]].dtype;
    chain.checks_ |= formula->checks_integers && kIntegers.contains(dtype);
    names[operation.outputs[0]] = chain.Let(WideTypeOf(dtype), Spell(problem, operation, terms));
  }
  const bool fits =
      chain.inputs_.size() <= ChainParams::kMaxInputs && chain.loops_ <= ChainParams::kMaxLoops;
  return fits ? std::optional(std::move(chain)) : std::nullopt;
}

std::optional<Chain> Chain::BeforeLast(const Problem& problem) {
  const int count = static_cast<int>(problem.operations.size()) - 1;
  if (count == 0) return Of(Array::Input(problem, 0), problem.input(0).shape);
  const std::vector<int>& inputs = problem.operations.back().inputs;
  const auto is_made = [&](int operand) { return operand >= problem.num_inputs; };
  if (!is_made(inputs[0]) || std::ranges::count_if(inputs, is_made) != 1) return std::nullopt;
  return Of(problem, count);
}

std::string Chain::Read(const Array& array, const Shape& shape) {
  return ReadStrided(array, StridesOf(shape, shape_.rank()));
}

std::string Chain::ReadStrided(const Array& array, const std::vector<int64_t>& strides) {
  Input& input = inputs_.emplace_back(array, std::vector<Loop>(1));
  if (shape_.num_elements() != 0) {
    const LoopNest nest(shape_, strides, strides);
    input.loops.assign(nest.loops().rbegin(), nest.loops().rend());
  }
  loops_ += static_cast<int>(input.loops.size());
  return Let(WideTypeOf(array.dtype), absl::StrCat("x", inputs_.size() - 1, "[i]"));
}

std::string Chain::Let(std::string_view type, std::string_view formula) {
  ++values_;
  absl::StrAppend(&statements_, "      const ", type, " ", result(), " = ", formula, ";\n");
  type_ = type;
  return result();
}

int Chain::WidthFor(int64_t size, DType output) const {
  DType narrowest = output;
  for (const Input& input : inputs_) {
    size = std::gcd(size, input.loops[0].size);
    if (SizeOf(input.array.dtype) < SizeOf(narrowest)) narrowest = input.array.dtype;
  }
  return cuda::WidthFor(size, {narrowest});
}

Program Chain::ProgramFor(std::string_view file, std::string entry) const {
  std::string reads;
  size_t first = 0;
  for (int i = 0; const auto& [array, loops] : inputs_) {
    absl::SubstituteAndAppend(
        &reads, "    const auto x$0 = Read<$1, kWidth, $2, $3, $4>(p, $0, index);\n", i++,
        TypeOf(array.dtype), first, loops.size(), loops[0].strides[0] == 0);
    first += loops.size();
  }
  constexpr std::string_view kSource = R"(struct Chain {
  using Value = $0;
  template <int kWidth>
  static Pack<Value, kWidth> At(const ChainParams& p, int index) {
$1    Pack<Value, kWidth> y;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
$2      y[i] = $3;
    }
    return y;
  }
};)";
  return {file, std::move(entry), absl::Substitute(kSource, type_, reads, statements_, result())};
}

WithArrays<ChainParams> Chain::Bind(Sequence& sequence) const {
  WithArrays<ChainParams> bound;
  if (inputs_.size() > ChainParams::kMaxInputs || loops_ > ChainParams::kMaxLoops) {
    sequence.Fail(TooLarge("the number of inputs and axes"));
    return bound;
  }
  bound.params.number = number_;
  ChainParams::Loop* next = bound.params.loops;
  for (int i = 0; const auto& [array, loops] : inputs_) {
    bound.Point(bound.params.inputs[i++], array);
    for (const auto& [size, strides] : loops) {
      *next++ = {Divisor(static_cast<int>(size)), static_cast<int>(strides[0])};
    }
  }
  if (checks_) {
    bound.Point(bound.params.bad, {Array::kBadIndex});
    sequence.Add({}, [](Stream& stream, const KernelArgs&) {
      stream.ExpectBadIndices();
      return Status();
    });
  }
  return bound;
}

void AddMap(Sequence& sequence, const Chain& chain, const Array& output) {
  const int count = CountOf(chain.shape());
  const int width = chain.WidthFor(count, output.dtype);
  sequence.Launch(
      chain.ProgramFor("elementwise.cuh",
                       absl::Substitute("Map<Chain, $0, $1>", TypeOf(output.dtype), width)),
      GridOf(count / width), count, chain.Bind(sequence), output);
}

Array Converted(Sequence& sequence, const Array& array, DType dtype) {
  if (!array || array.dtype == dtype) return array;
  return sequence.Derive(array, "copy", dtype, array.count,
                         [](Sequence& steps, const Array& from, const Array& to) {
                           AddMap(steps, Chain::Of(from, {from.count}), to);
                         });
}

}  // namespace weir::cuda
