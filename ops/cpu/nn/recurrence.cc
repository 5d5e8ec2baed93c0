// The recurrence of LSTM, GRU and plain layers. A step is a matrix product for the whole batch, and
// then the vector loops of the activations over each row while it is in L1.

#include "weir/ops/fused/recurrence.h"

#include <algorithm>
#include <concepts>
#include <numeric>
#include <optional>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm/gemm.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/elementwise_loops.h"

namespace weir::cpu {
namespace {

using enum RecurrenceInputs::Position;

// An activation, applied in place to what has first been clipped.
template <typename T>
class Gate {
 public:
  Gate(const GateActivation& activation, float clip)
      : function_(*FindGateFunction(activation.name)),
        loop_(function_.is_op ? FindUnaryLoop(function_.name, kDTypeOf<T>) : nullptr),
        alpha_(activation.alpha),
        beta_(activation.beta),
        clip_(clip) {}

  void Apply(T* x, int64_t count) const {
    if (clip_ > 0) {
      std::transform(x, x + count, x, [&](T value) { return std::clamp(value, -clip_, clip_); });
    }
    if (loop_ != nullptr) return loop_(x, x, count, alpha_);
    std::transform(x, x + count, x, [&](T value) { return function_.apply(value, alpha_, beta_); });
  }

 private:
  const GateFunction& function_;
  UnaryLoop loop_;
  float alpha_;
  float beta_;
  T clip_;
};

// y = states * weights' + term, for the weights that are one of the problem's inputs.
template <typename T>
class Projection {
 public:
  Projection(const Problem& problem, int input, ThreadPool& pool)
      : input_(input),
        rows_(problem.input(kState).shape[0]),
        depth_(problem.input(input).shape[1]),
        columns_(problem.input(input).shape[0]) {
    const ProductGeometry geometry{rows_, depth_, columns_, {depth_, 1}, {1, depth_}};
    if (const GemmBatch batch{geometry}; std::same_as<T, float> && batch.Suits()) {
      gemm_.emplace(batch, pool);
    }
  }

  // Adds what it needs to `needs`, where the scratch is for one projection at a time.
  Status Prepare(const Problem& problem, KernelNeeds& needs) {
    if (!gemm_) return {};
    if (const ConstantPtr& weights = problem.input(input_).constant) {
      WEIR_ASSIGN_OR_RETURN(const bool packed, gemm_->Pack(*weights));
      if (packed) needs.unread_inputs.push_back(input_);
    }
    needs.scratch_bytes = std::max(needs.scratch_bytes, gemm_->scratch_bytes());
    return {};
  }

  void Run(const KernelArgs& args, const T* states, Strided<const T> term, Strided<T> y) const {
    const T* weights = args.input<T>(input_);
    if constexpr (std::same_as<T, float>) {
      const GemmOperands operands{.a = states, .b = weights, .sink = {y, {.term = term}}};
      if (gemm_) return gemm_->Run([&](int64_t) { return operands; }, args.scratch);
    }
    for (int64_t i = 0; i < rows_; ++i) {
      for (int64_t j = 0; j < columns_; ++j) {
        const T start = term.data == nullptr ? 0 : term.data[i * term.row_stride + j];
        y.data[i * y.row_stride + j] = std::inner_product(
            states + i * depth_, states + (i + 1) * depth_, weights + j * depth_, start);
      }
    }
  }

 private:
  int input_;
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  std::optional<Gemm> gemm_;
};

// The last state and the last cells are the running ones, so a step updates those two outputs.
template <typename T>
class RecurrenceKernel final : public Kernel {
 public:
  RecurrenceKernel(const Problem& problem, ThreadPool& pool)
      : params_(problem.params<RecurrenceParams>()),
        pool_(pool),
        steps_(problem.output(0).shape[0]),
        batch_(problem.output(0).shape[1]),
        hidden_(problem.output(0).shape[2]),
        width_(hidden_ * GatesOf(params_.cell)),
        has_lengths_(problem.input(kLengths).shape.num_elements() != 0),
        has_extra_(problem.input(kExtra).shape.num_elements() != 0),
        split_(SplitByBytes(pool, batch_, kCostOfGate * width_ * sizeof(T))) {
    for (const GateActivation& activation : params_.activations) {
      const bool of_cells = gates_.size() == 2;
      gates_.emplace_back(activation, of_cells ? 0 : params_.clip);
    }
    projections_.emplace_back(problem, kWeights, pool);
    if (params_.cell == Cell::kGru) projections_.emplace_back(problem, kOwn, pool);
  }

  Status Prepare(const Problem& problem) {
    for (Projection<T>& projection : projections_) {
      WEIR_RETURN_IF_ERROR(projection.Prepare(problem, needs_));
    }
    sums_offset_ = static_cast<int64_t>(needs_.scratch_bytes);
    needs_.scratch_bytes += batch_ * width_ * sizeof(T);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    const bool has_cells = params_.cell == Cell::kLstm;
    std::copy_n(args.input<T>(kState), batch_ * hidden_, args.output<T>(1));
    if (has_cells) std::copy_n(args.input<T>(kOwn), batch_ * hidden_, args.output<T>(2));
    for (int64_t row = 0; has_lengths_ && row < batch_; ++row) {
      const int32_t length = args.input<int32_t>(kLengths)[row];
      if (length < 0 || length > steps_) {
        return InvalidArgument("lengths[", row, "] is ", length, ", not in [0, ", steps_, "]");
      }
      if (length > 0) continue;
      std::fill_n(args.output<T>(1) + row * hidden_, hidden_, 0);
      if (has_cells) std::fill_n(args.output<T>(2) + row * hidden_, hidden_, 0);
    }
    for (int64_t i = 0; i < steps_; ++i) RunStep(args, params_.reverse ? steps_ - 1 - i : i);
    return {};
  }

 private:
  static constexpr int64_t kCostOfGate = 8;  // Of an activation, in copies of its input.

  // One sequence at one step.
  struct Row {
    int64_t index;
    const T* input;
    T* sums;
    T* state;
    T* result;
  };

  void RunStep(const KernelArgs& args, int64_t step) const {
    const T* inputs = args.input<T>(kGates) + step * batch_ * width_;
    T* sums = static_cast<T*>(At(args.scratch, sums_offset_, 1));
    T* states = args.output<T>(1);
    T* results = args.output<T>(0) + step * batch_ * hidden_;
    const auto for_each_row = [&](const auto& body) {
      split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const Row row{i, inputs + i * width_, sums + i * width_, states + i * hidden_,
                        results + i * hidden_};
          if (has_lengths_ && step >= args.input<int32_t>(kLengths)[i]) {
            std::fill_n(row.result, hidden_, 0);
          } else {
            body(row);
          }
        }
      });
    };

    projections_[0].Run(args, states, {inputs, width_}, {sums, width_});
    if (params_.cell == Cell::kGru) {
      // The results are free until the step ends, so they hold the states that have been reset.
      const bool resets_first = !params_.linear_before_reset;
      if (resets_first) for_each_row([&](const Row& row) { Reset(row); });
      projections_[1].Run(args, resets_first ? results : states,
                          {has_extra_ ? args.input<T>(kExtra) : nullptr, 0},
                          {sums + 2 * hidden_, width_});
    }
    for_each_row([&](const Row& row) {
      if (params_.cell == Cell::kLstm) {
        FinishLstm(row, args.output<T>(2) + row.index * hidden_, args.input<T>(kExtra));
      } else if (params_.cell == Cell::kGru) {
        FinishGru(row);
      } else {
        gates_[0].Apply(row.sums, hidden_);
        std::copy_n(row.sums, hidden_, row.state);
      }
      std::copy_n(row.state, hidden_, row.result);
    });
  }

  void ForEachUnit(const auto& body) const {
#pragma omp simd
    for (int64_t j = 0; j < hidden_; ++j) body(j);
  }

  void FinishLstm(const Row& row, T* cells, const T* peepholes) const {
    T* const input = row.sums;
    T* const output = input + hidden_;
    T* const forget = output + hidden_;
    T* const candidate = forget + hidden_;
    const auto peep = [&](T* gate) {
      const T* weights = peepholes + (gate - row.sums);
      ForEachUnit([=](int64_t j) { gate[j] += weights[j] * cells[j]; });
      gates_[0].Apply(gate, hidden_);
    };
    if (has_extra_) {
      peep(input);
      peep(forget);
    } else {
      gates_[0].Apply(row.sums, 3 * hidden_);
    }
    if (params_.input_forget) ForEachUnit([=](int64_t j) { forget[j] = 1 - input[j]; });
    gates_[1].Apply(candidate, hidden_);
    ForEachUnit([=](int64_t j) {
      candidate[j] = cells[j] = forget[j] * cells[j] + input[j] * candidate[j];
    });
    if (has_extra_) peep(output);
    gates_[2].Apply(candidate, hidden_);
    ForEachUnit([=, state = row.state](int64_t j) { state[j] = output[j] * candidate[j]; });
  }

  void Reset(const Row& row) const {
    gates_[0].Apply(row.sums, 2 * hidden_);
    const T* reset = row.sums + hidden_;
    ForEachUnit([=](int64_t j) { row.result[j] = reset[j] * row.state[j]; });
  }

  void FinishGru(const Row& row) const {
    T* const update = row.sums;
    T* const reset = update + hidden_;
    T* const candidate = reset + hidden_;
    const T* input = row.input + 2 * hidden_;
    if (params_.linear_before_reset) {
      gates_[0].Apply(row.sums, 2 * hidden_);
      ForEachUnit([=](int64_t j) { candidate[j] *= reset[j]; });
    }
    ForEachUnit([=](int64_t j) { candidate[j] += input[j]; });
    gates_[1].Apply(candidate, hidden_);
    ForEachUnit([=, state = row.state](int64_t j) {
      state[j] = (1 - update[j]) * candidate[j] + update[j] * state[j];
    });
  }

  const RecurrenceParams params_;
  ThreadPool& pool_;
  const int64_t steps_;
  const int64_t batch_;
  const int64_t hidden_;
  const int64_t width_;
  const bool has_lengths_;
  const bool has_extra_;
  const WorkSplit split_;
  std::vector<Gate<T>> gates_;  // As in RecurrenceOptions::activations.
  std::vector<Projection<T>> projections_;
  int64_t sums_offset_ = 0;  // In the scratch, after what the projections need.
};

template <typename T>
Result<std::unique_ptr<Kernel>> PrepareRecurrence(const Problem& problem, ThreadPool& pool) {
  auto kernel = std::make_unique<RecurrenceKernel<T>>(problem, pool);
  WEIR_RETURN_IF_ERROR(kernel->Prepare(problem));
  return kernel;
}

void OfferRecurrence(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const auto prepare =
      problem.output(0).dtype == kFloat32 ? PrepareRecurrence<float> : PrepareRecurrence<double>;
  candidates.push_back({"weir:recurrence", [&, prepare] { return prepare(problem, pool); }});
}

constexpr CpuKernels kRecurrenceRows[] = {
    {"WeirGru", OfferRecurrence}, {"WeirLstm", OfferRecurrence}, {"WeirRnn", OfferRecurrence}};

}  // namespace

std::span<const CpuKernels> RecurrenceKernels() { return kRecurrenceRows; }

}  // namespace weir::cpu
