// TensorFlow's fused LSTM, which gives every gate at every step.

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "weir/core/cancel.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/numeric/families.h"

namespace weir::host {
namespace {

struct LstmForm {
  float forget_bias;
  float clip;  // None unless it is positive.
  bool peepholes;
  bool forget_gate_second;  // Otherwise the gates are i, c, f and o.
};

Params ParseLstmForm(AttrReader& attrs) {
  const bool second = attrs.op().ends_with("V2");
  return Params::Of(LstmForm{second ? 0 : attrs.Get<float>("forget_bias"),
                             attrs.Get<float>("cell_clip"), attrs.Get<bool>("use_peephole"),
                             second});
}

// One cell has these inputs. A sequence has its length before them.
enum LstmInput : uint8_t {
  kLstmX,
  kLstmCell,
  kLstmHidden,
  kLstmWeights,
  kLstmPeepholes,
  kLstmBias = kLstmPeepholes + 3,
  kLstmInputs
};

Status InferLstm(Inference& node) {
  const int first = node.num_inputs() - kLstmInputs;
  if (first == 1) WEIR_RETURN_IF_ERROR(ExpectScalars(node, {0}));
  WEIR_ASSIGN_OR_RETURN(const Shape x,
                        Expect(node, first + kLstmX, "x", Shape::UnknownSizes(2 + first)));
  WEIR_ASSIGN_OR_RETURN(const Shape cell,
                        Expect(node, first + kLstmCell, "the cell", {x[first], kAny}));
  WEIR_ASSIGN_OR_RETURN(const Shape state,
                        Expect(node, first + kLstmHidden, "the hidden state", cell));
  WEIR_ASSIGN_OR_RETURN(const int64_t depth, AddSizes(x[first + 1], state[1]));
  WEIR_ASSIGN_OR_RETURN(const int64_t gates, MultiplySizes(4, state[1]));
  WEIR_RETURN_IF_ERROR(Expect(node, first + kLstmWeights, "the weights", {depth, gates}).status());
  WEIR_RETURN_IF_ERROR(Expect(node, first + kLstmBias, "the bias", {gates}).status());
  for (int i = 0; i < 3; ++i)
    WEIR_RETURN_IF_ERROR(
        Expect(node, first + kLstmPeepholes + i, "a peephole", {state[1]}).status());
  for (int i = 0; i < 7; ++i) node.AddOutput(kFloat32, Joined(AxesOf(x, 0, first), state));
  return {};
}

Status RunLstm(const HostCall& call) {
  using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using View = Eigen::Map<const Rows>;
  const auto& form = call.params<LstmForm>();
  const int first = call.num_inputs() - kLstmInputs;
  const int64_t batch = call.shape(first + kLstmCell)[0], units = call.shape(first + kLstmCell)[1],
                width = call.shape(first)[first + 1];
  const int64_t most = first == 1 ? call.shape(1)[0] : 1,
                steps = first == 1 ? call.in<int64_t>(0)[0] : 1;
  if (steps < 0 || steps > most)
    return InvalidArgument("the length is ", steps, ", but there are ", Counted(most, "step"));
  for (int i = 0; i < call.num_outputs(); ++i) std::ranges::fill(call.out<float>(i), 0);
  const auto data = [&](int input) { return call.in<float>(first + input).data(); };
  const View weights(data(kLstmWeights), width + units, 4 * units);
  const auto sigmoid = [](float x) { return 1 / (1 + std::exp(-x)); };
  const float *cells = data(kLstmCell), *hidden = data(kLstmHidden);
  Rows sums(batch, 4 * units);
  for (int64_t step = 0, at = 0; step < steps; ++step) {
    WEIR_RETURN_IF_ERROR(CancelScope::Check());
    sums.noalias() =
        View(data(kLstmX) + step * batch * width, batch, width) * weights.topRows(width);
    sums.noalias() += View(hidden, batch, units) * weights.bottomRows(units);
    for (int64_t i = 0; i < batch * units; ++i, ++at) {
      const int64_t unit = i % units;
      const auto sum = [&](int gate) {
        return sums(i / units, gate * units + unit) + data(kLstmBias)[gate * units + unit];
      };
      const auto peep = [&](int hole, float cell) {
        return form.peepholes ? data(kLstmPeepholes + hole)[unit] * cell : 0;
      };
      const float input = sigmoid(sum(0) + peep(0, cells[i])),
                  fresh = std::tanh(sum(form.forget_gate_second ? 2 : 1));
      const float forget =
          sigmoid(sum(form.forget_gate_second ? 1 : 2) + form.forget_bias + peep(1, cells[i]));
      const float unclipped = fresh * input + cells[i] * forget,
                  cell = form.clip > 0 ? std::clamp(unclipped, -form.clip, form.clip) : unclipped;
      const float output = sigmoid(sum(3) + peep(2, cell)), shown = std::tanh(cell);
      for (int which = 0;
           const float value : {input, cell, forget, output, fresh, shown, shown * output})
        call.out<float>(which++)[at] = value;
    }
    cells = &call.out<float>(1)[step * batch * units];
    hidden = &call.out<float>(6)[step * batch * units];
  }
  return {};
}

constexpr OpDef FusedLstm(std::string_view name, std::string_view schema) {
  return Computed<InferLstm, RunLstm>(name, {schema, DTypeSet{kFloat32}}, ParseLstmForm);
}

constexpr OpDef kBlockLstmOps[] = {
    FusedLstm("BlockLSTM",
              "seq_len_max: int64, x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T "
              "-> i: T, cs: T, f: T, o: T, ci: T, co: T, h: T; forget_bias: float = 1, cell_clip: "
              "float = 3, use_peephole: bool = false"),
    FusedLstm("BlockLSTMV2",
              "seq_len_max: int64, x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T "
              "-> i: T, cs: T, f: T, o: T, ci: T, co: T, h: T; cell_clip: float = 0, use_peephole: "
              "bool = false"),
    FusedLstm("LSTMBlockCell",
              "x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T -> i: T, cs: T, f: "
              "T, o: T, ci: T, co: T, h: T; forget_bias: float = 1, cell_clip: float = 3, "
              "use_peephole: bool = false"),
};

}  // namespace

std::span<const OpDef> BlockLstmOps() { return kBlockLstmOps; }

}  // namespace weir::host
