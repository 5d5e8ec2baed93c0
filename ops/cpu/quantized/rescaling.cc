#include "weir/ops/cpu/quantized/rescaling.h"

#include <algorithm>
#include <span>
#include <utility>

#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/geometry/params.h"

namespace weir::cpu {

class Rescaling::Parser {
 public:
  explicit Parser(const Problem& problem)
      : problem_(problem),
        rest_(std::span(problem.operations).subspan(1)),
        result_(problem.operations[0].outputs[0]),
        shape_(problem.operands[result_].shape) {}

  std::optional<Rescaling> Parse() && {
    parsed_.columns_ = shape_.sizes().back();
    if (rest_.empty()) return parsed_;
    if (Next("Cast") == nullptr || problem_.operands[rest_[0].outputs[0]].dtype != kFloat32)
      return std::nullopt;
    parsed_.casts_ = true;
    Advance();
    while (TakeArithmetic()) Advance();
    if (TakeActivation()) Advance();
    if (const Operation* quantize = Next("_Quantize")) {
      parsed_.rounding_ = quantize->params.as<Quantization>();
      Advance();
      TakeResidual();
    }
    if (const Operation* look_up = Next("_LookUp")) {
      parsed_.table_ = look_up->params.as<ByteTable>();
      Advance();
    }
    const std::optional<int> residual = parsed_.rounding_ ? parsed_.residual_input_ : parsed_.term_;
    if (residual && std::ranges::count(problem_.expiring, *residual) != 0 &&
        problem_.input(*residual).dtype == problem_.output(0).dtype) {
      parsed_.overwritten_ = residual;
    }
    return rest_.empty() ? std::optional(std::move(parsed_)) : std::nullopt;
  }

 private:
  // Null if it is another op, or changes the shape.
  const Operation* Next(std::string_view op) const {
    return !rest_.empty() && rest_[0].op == op &&
                   problem_.operands[rest_[0].outputs[0]].shape == shape_
               ? rest_.data()
               : nullptr;
  }

  void Advance() {
    result_ = rest_[0].outputs[0];
    rest_ = rest_.subspan(1);
  }

  int OtherInput(const Operation& operation) const {
    return operation.inputs[operation.inputs[0] == result_ ? 1 : 0];
  }

  bool TakeArithmetic() {
    const Operation* bias = Next("BiasAdd");
    const bool adds =
        Next("AddV2") != nullptr || (bias != nullptr && bias->inputs[0] == result_ &&
                                     bias->params.as<BiasAddOptions>().format == kNHWC);
    const bool subtracts = Next("Sub") != nullptr && rest_[0].inputs[0] == result_;
    if (!adds && !subtracts && (Next("Mul") == nullptr || parsed_.term_)) return false;
    const int input = OtherInput(rest_[0]);
    const Shape& shape = problem_.operands[input].shape;
    const int64_t count = shape.num_elements();
    if (count == 1 || (count == parsed_.columns_ && shape.sizes().back() == count)) {
      const BinaryLoop loop = FindBinaryLoop(adds ? "AddV2" : rest_[0].op, kFloat32,
                                             count == 1 ? Repeated::kSecond : Repeated::kNeither);
      parsed_.steps_.push_back({loop, input, count != 1, !adds && !subtracts});
      return true;
    }
    if (!adds || parsed_.term_ || count != shape_.num_elements()) return false;
    parsed_.term_ = input;
    return true;
  }

  bool TakeActivation() {
    if (rest_.empty() || ActivationOf(rest_[0].op) == Activation::kNone) return false;
    parsed_.sink_ = Sink::Applying(rest_[0]);
    parsed_.clamps_ = parsed_.sink_.activation == nullptr;
    return true;
  }

  void TakeResidual() {
    const Operation* add = Next("_AddBytes");
    if (add == nullptr || rest_.size() < 2 || rest_[1].op != "_Quantize" ||
        !parsed_.RoundsAtOnce() ||
        problem_.operands[OtherInput(*add)].shape.num_elements() != shape_.num_elements()) {
      return;
    }
    Quantizations terms = add->params.as<Quantizations>();
    if (add->inputs[0] != result_) std::swap(terms[0], terms[1]);
    parsed_.residual_input_ = OtherInput(*add);
    parsed_.residual_ = {{}, terms, rest_[1].params.as<Quantization>()};
    Advance();
    Advance();
  }

  const Problem& problem_;
  std::span<const Operation> rest_;
  int result_;
  const Shape& shape_;
  Rescaling parsed_;
};

std::optional<Rescaling> Rescaling::Of(const Problem& problem) { return Parser(problem).Parse(); }

void Rescaling::Compose(const KernelArgs& args, Stretch columns, float* affine) const {
  if (!casts_) return;
  float *scales = affine + columns.begin, *shifts = scales + columns_;
  const int64_t count = columns.size();
  std::fill_n(scales, count, 1.0F);
  std::fill_n(shifts, count, 0.0F);
  for (const auto& [apply, input, by_column, multiplies] : steps_) {
    const float* operand = args.input<float>(input) + (by_column ? columns.begin : 0);
    if (multiplies) apply(scales, operand, scales, count);
    apply(shifts, operand, shifts, count);
  }
  if (!RoundsAtOnce()) return;
  for (float* part : {scales, shifts}) divide_(part, &rounding_->scale, part, count);
}

void Rescaling::FetchAhead(const KernelArgs& args, Stretch rows, Stretch columns) const {
  const auto fetch = [&](const void* whole, int64_t size) {
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      for (int64_t j = columns.begin; j < columns.end; j += kCacheLine / size)
        __builtin_prefetch(At(whole, i * columns_ + j, size));
    }
  };
  rounding_ ? fetch(args.outputs[0], 1) : fetch(args.outputs[0], sizeof(float));
  if (residual_input_ && !overwritten_) fetch(args.inputs[*residual_input_], 1);
}

void Rescaling::Store(const KernelArgs& args, const float* affine, Strided<int32_t> values,
                      Stretch rows, Stretch columns) const {
  const auto part_of = [&]<typename T>(T* whole) {
    return Strided<T>{whole, columns_}.From(rows.begin, columns.begin);
  };
  const Sums sums = {values, rows.size(), columns.size(), affine + columns.begin};
  const float* shifts = sums.scales + columns_;
  if (!casts_) {
    for (int64_t i = 0; i < sums.rows; ++i)
      std::copy_n(values.From(i, 0).data, sums.columns,
                  part_of(args.output<int32_t>(0)).From(i, 0).data);
    return;
  }
  const Strided<uint8_t> bytes = part_of(args.output<uint8_t>(0));
  if (RoundsAtOnce()) {
    ByteResidual residual = residual_;
    if (residual_input_) residual.bytes = part_of(args.input<uint8_t>(*residual_input_));
    loops_.sums_to_bytes(sums, shifts, *rounding_, residual, bytes);
  } else {
    Sink sink = sink_;
    sink.c = rounding_ ? Strided<float>{reinterpret_cast<float*>(values.data), values.row_stride}
                       : part_of(args.output<float>(0));
    sink.epilogue.bias = shifts;
    if (term_) sink.epilogue.term = part_of(args.input<float>(*term_));
    loops_.sums_to_floats(sums, sink.epilogue, sink.c);
    sink.Activate(sums.rows, sums.columns);
    for (int64_t i = 0; rounding_ && i < sums.rows; ++i)
      loops_.quantize(sink.c.From(i, 0).data, sums.columns, *rounding_, bytes.From(i, 0).data);
  }
  if (table_) loops_.look_up({bytes.data, columns_}, sums.rows, sums.columns, *table_, bytes);
}

}  // namespace weir::cpu
