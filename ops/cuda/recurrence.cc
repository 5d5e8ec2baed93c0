// The recurrence of LSTM, GRU and plain layers, as one or two launches for each step.

#include "weir/ops/fused/recurrence.h"

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/indices.h"
#include "weir/ops/cuda/kernels/recurrence_params.h"

namespace weir::cuda {
namespace {

Result<GateParams> GateParamsOf(const GateActivation& activation, float clip) {
  // In the order of GateParams::Function.
  constexpr std::string_view kNames[] = {"Affine",   "Elu",        "HardSigmoid",    "LeakyRelu",
                                         "Relu",     "ScaledTanh", "Sigmoid",        "Softplus",
                                         "Softsign", "Tanh",       "ThresholdedRelu"};
  const auto* found = std::ranges::find_if(
      kNames, [&](std::string_view name) { return absl::EqualsIgnoreCase(name, activation.name); });
  if (found == std::end(kNames)) return Unimplemented("the GPU has no gate ", activation.name);
  return GateParams{static_cast<GateParams::Function>(found - kNames), activation.alpha,
                    activation.beta, clip};
}

std::vector<std::string_view> StagesOf(const RecurrenceParams& params) {
  if (params.cell != Cell::kGru) return {params.cell == Cell::kLstm ? "kLstm" : "kPlain"};
  if (params.linear_before_reset) return {"kGru"};
  return {"kGruGates", "kGruCandidate"};
}

class RecurrenceKernel final : public Kernel {
 public:
  using enum RecurrenceInputs::Position;

  Status Prepare(const Problem& problem, Gpu& gpu) {
    const auto& options = problem.params<RecurrenceParams>();
    const Shape& shape = problem.output(0).shape;
    cell_ = options.cell;
    reverse_ = options.reverse;
    steps_ = static_cast<int>(shape[0]);
    params_ = {.batch = static_cast<int>(shape[1]),
               .hidden = static_cast<int>(shape[2]),
               .input_forget = options.input_forget};
    units_ = params_.batch * params_.hidden;
    for (int i = 0; const GateActivation& activation : options.activations) {
      const bool of_cells = i == 2;
      WEIR_ASSIGN_OR_RETURN(params_.gates[i],
                            GateParamsOf(activation, of_cells ? 0 : options.clip));
      ++i;
    }
    for (const std::string_view stage : StagesOf(options)) {
      WEIR_ASSIGN_OR_RETURN(
          const Function* function,
          gpu.FunctionFor(
              {"recurrence.cuh", absl::StrCat("RecurrentStep<CellStage::", stage, ">")}));
      stages_.push_back(function);
    }
    // The spare state, and what a GRU's first stage leaves for its second.
    needs_.scratch_bytes = sizeof(float) * units_ * (stages_.size() == 2 ? 3 : 1);
    has_extra_ = problem.input(kExtra).shape.num_elements() != 0;
    has_lengths_ = problem.input(kLengths).shape.num_elements() != 0;
    if (!has_extra_) needs_.unread_inputs.push_back(kExtra);
    if (!has_lengths_) {
      needs_.unread_inputs.push_back(kLengths);
      return {};
    }
    WEIR_ASSIGN_OR_RETURN(
        check_, IndexCheck::Create(gpu, problem.input(kLengths), steps_ + 1, BadIndex::kWorded,
                                   "a recurrence on the GPU: lengths[$0] is $1, not in [0, $2)"));
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    Stream& stream = StreamOf(args);
    if (has_lengths_) WEIR_RETURN_IF_ERROR(check_.Launch(stream, args.inputs[kLengths]));
    if (steps_ == 0) return PassOn(stream, args);
    const int warps = CeilDiv(params_.batch, kSequencesPerWarp) * params_.hidden;
    const Grid grid = {.blocks_x = CeilDiv(warps, kWarpsPerBlock), .threads = 32 * kWarpsPerBlock};
    CellParams step = WithAddresses(args);
    for (int i = 0; i < steps_; ++i) {
      step.step = reverse_ ? steps_ - 1 - i : i;
      step.inputs = args.input<float>(kGates) + int64_t{step.step} * units_ * GatesOf(cell_);
      step.result = args.output<float>(0) + int64_t{step.step} * units_;
      // The state takes turns between two places, and so ends in the output.
      step.next_state = static_cast<float*>((steps_ - i) % 2 == 1 ? args.outputs[1] : args.scratch);
      for (const Function* stage : stages_) WEIR_RETURN_IF_ERROR(stream.Launch(*stage, grid, step));
      step.state = step.next_state;
      step.cells = step.next_cells;
    }
    return {};
  }

 private:
  // Few, so that a single sequence of a few hundred units still reaches most multiprocessors.
  static constexpr int kWarpsPerBlock = 4;

  CellParams WithAddresses(const KernelArgs& args) const {
    CellParams step = params_;
    step.weights = args.input<float>(kWeights);
    step.state = args.input<float>(kState);
    if (has_extra_) step.extra = args.input<float>(kExtra);
    if (has_lengths_) step.lengths = args.input<int32_t>(kLengths);
    if (cell_ == Cell::kGru) step.candidate_weights = args.input<float>(kOwn);
    if (cell_ == Cell::kLstm) {
      step.cells = args.input<float>(kOwn);
      step.next_cells = args.output<float>(2);
    }
    if (stages_.size() == 2) {
      step.update_gates = static_cast<float*>(args.scratch) + units_;
      step.reset_state = step.update_gates + units_;
    }
    return step;
  }

  // With no steps every valid length is 0, which gives zeros.
  Status PassOn(Stream& stream, const KernelArgs& args) const {
    const auto pass = [&](int input, int output) {
      const size_t bytes = sizeof(float) * units_;
      return has_lengths_ ? stream.Fill(args.outputs[output], 0, bytes)
                          : stream.Copy(args.outputs[output], args.inputs[input], bytes);
    };
    WEIR_RETURN_IF_ERROR(pass(kState, 1));
    return cell_ == Cell::kLstm ? pass(kOwn, 2) : Status();
  }

  Cell cell_ = Cell::kPlain;
  bool reverse_ = false;
  bool has_extra_ = false;
  bool has_lengths_ = false;
  int steps_ = 0;
  int units_ = 0;  // Of all the sequences.
  CellParams params_{};
  std::vector<const Function*> stages_;
  IndexCheck check_;
};

Result<std::unique_ptr<Kernel>> PrepareRecurrence(const Problem& problem, Gpu& gpu) {
  auto kernel = std::make_unique<RecurrenceKernel>();
  WEIR_RETURN_IF_ERROR(kernel->Prepare(problem, gpu));
  return kernel;
}

constexpr char kRecurrenceName[] = "weir:recurrence";

constexpr GpuKernels kRecurrenceRows[] = {
    {"WeirGru", TakesFloat32, OfferOne<PrepareRecurrence, kRecurrenceName>},
    {"WeirLstm", TakesFloat32, OfferOne<PrepareRecurrence, kRecurrenceName>},
    {"WeirRnn", TakesFloat32, OfferOne<PrepareRecurrence, kRecurrenceName>},
};

}  // namespace

std::span<const GpuKernels> RecurrenceKernels() { return kRecurrenceRows; }

}  // namespace weir::cuda
