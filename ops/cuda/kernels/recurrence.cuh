// One step of a recurrent layer. A warp takes one hidden unit of a few sequences: it multiplies
// their states by the unit's weights for all its gates, and then a lane finishes each sequence.
#ifndef WEIR_OPS_CUDA_KERNELS_RECURRENCE_CUH_
#define WEIR_OPS_CUDA_KERNELS_RECURRENCE_CUH_

#include "weir/ops/cuda/kernels/intrinsics.cuh"
#include "weir/ops/cuda/kernels/recurrence_params.h"

namespace weir::cuda {

inline float Clamped(float x, float low, float high) { return x < low ? low : x > high ? high : x; }

inline float ApplyGate(const GateParams& gate, float x) {
  const float a = gate.alpha, b = gate.beta;
  if (gate.clip > 0) x = Clamped(x, -gate.clip, gate.clip);
  // clang-format off
  switch (gate.function) {
    case GateParams::kAffine:          return a * x + b;
    case GateParams::kElu:             return x < 0 ? a * expm1f(x) : x;
    case GateParams::kHardSigmoid:     return Clamped(a * x + b, 0, 1);
    case GateParams::kLeakyRelu:       return x < 0 ? a * x : x;
    case GateParams::kRelu:            return x < 0 ? 0 : x;
    case GateParams::kScaledTanh:      return a * tanhf(b * x);
    case GateParams::kSigmoid:         return 1 / (1 + expf(-x));
    case GateParams::kSoftplus:        return (x < 0 ? 0 : x) + log1pf(expf(-fabsf(x)));
    case GateParams::kSoftsign:        return x / (1 + fabsf(x));
    case GateParams::kTanh:            return tanhf(x);
    case GateParams::kThresholdedRelu: return x <= a ? 0 : x;
  }
  // clang-format on
  return x;
}

// Gives lane i the products of sequence first + i. A lane with no sequence gets numbers of no use.
template <CellStage kStage, int kProducts>
void MultiplyStates(const CellParams& p, int unit, int first, float (&products)[kProducts]) {
  const int lane = threadIdx.x % 32;
  const float* const states = kStage == CellStage::kGruCandidate ? p.reset_state : p.state;
  float sums[kSequencesPerWarp][kProducts] = {};
#pragma unroll 4
  for (int k = lane; k < p.hidden; k += 32) {
    float weights[kProducts];
#pragma unroll
    for (int g = 0; g < kProducts; ++g) {
      const bool of_candidate =
          kStage == CellStage::kGruCandidate || (kStage == CellStage::kGru && g == 2);
      weights[g] = of_candidate ? p.candidate_weights[unit * p.hidden + k]
                                : p.weights[(g * p.hidden + unit) * p.hidden + k];
    }
#pragma unroll
    for (int i = 0; i < kSequencesPerWarp; ++i) {
      const float state = states[min(first + i, p.batch - 1) * p.hidden + k];
#pragma unroll
      for (int g = 0; g < kProducts; ++g) sums[i][g] += state * weights[g];
    }
  }
#pragma unroll
  for (int i = 0; i < kSequencesPerWarp; ++i) {
    if (first + i >= p.batch) break;
#pragma unroll
    for (int g = 0; g < kProducts; ++g) {
      float sum = sums[i][g];
#pragma unroll
      for (int distance = 16; distance > 0; distance /= 2) {
        sum += __shfl_xor_sync(~0U, sum, distance);
      }
      if (lane == i) products[g] = sum;
    }
  }
}

// `sum` and `extra` give a gate's whole term and its peephole.
template <typename Sum, typename Extra>
float FinishLstm(const CellParams& p, int at, Sum sum, Extra extra) {
  const auto gate = [&](int g, float cell) {
    return ApplyGate(p.gates[0], p.extra != nullptr ? sum(g) + extra(g) * cell : sum(g));
  };
  const float old = p.cells[at];
  const float input = gate(0, old);
  const float forget = p.input_forget ? 1 - input : gate(2, old);
  const float cell = forget * old + input * ApplyGate(p.gates[1], sum(3));
  p.next_cells[at] = cell;
  return gate(1, cell) * ApplyGate(p.gates[2], cell);
}

template <CellStage kStage>
__global__ void RecurrentStep(const CellParams p) {
  constexpr int kGates = kStage == CellStage::kLstm ? 4 : kStage == CellStage::kPlain ? 1 : 3;
  constexpr int kProducts = kStage == CellStage::kGruGates       ? 2
                            : kStage == CellStage::kGruCandidate ? 1
                                                                 : kGates;
  // The warps of a block have the same sequences, whose states so stay in L1.
  const int warp = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
  const int unit = warp % p.hidden;
  const int first = warp / p.hidden * kSequencesPerWarp;
  const int lane = threadIdx.x % 32;
  const int sequence = first + lane;
  AwaitPreviousKernel();
  AdmitNextKernel();
  if (first >= p.batch) return;
  float products[kProducts] = {};
  MultiplyStates<kStage>(p, unit, first, products);
  if (lane >= kSequencesPerWarp || sequence >= p.batch) return;

  const int at = sequence * p.hidden + unit;
  const float old = p.state[at];
  const auto input = [&](int g) { return p.inputs[(sequence * kGates + g) * p.hidden + unit]; };
  const auto sum = [&](int g) { return input(g) + products[g]; };
  const auto extra = [&](int g) { return p.extra != nullptr ? p.extra[g * p.hidden + unit] : 0; };
  if constexpr (kStage == CellStage::kGruGates) {
    p.update_gates[at] = ApplyGate(p.gates[0], sum(0));
    p.reset_state[at] = ApplyGate(p.gates[0], sum(1)) * old;
  } else if (p.lengths != nullptr && p.step >= p.lengths[sequence]) {
    const bool is_empty = p.lengths[sequence] == 0;
    p.result[at] = 0;
    p.next_state[at] = is_empty ? 0 : old;
    if (kStage == CellStage::kLstm) p.next_cells[at] = is_empty ? 0 : p.cells[at];
  } else if constexpr (kStage == CellStage::kPlain) {
    p.result[at] = p.next_state[at] = ApplyGate(p.gates[0], sum(0));
  } else if constexpr (kStage == CellStage::kLstm) {
    p.result[at] = p.next_state[at] = FinishLstm(p, at, sum, extra);
  } else {
    float update, term = products[kProducts - 1] + extra(0);
    if constexpr (kStage == CellStage::kGru) {
      update = ApplyGate(p.gates[0], sum(0));
      term *= ApplyGate(p.gates[0], sum(1));
    } else {
      update = p.update_gates[at];
    }
    const float candidate = ApplyGate(p.gates[1], term + input(2));
    p.result[at] = p.next_state[at] = (1 - update) * candidate + update * old;
  }
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_RECURRENCE_CUH_
