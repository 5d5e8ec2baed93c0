// The arguments of one step of a recurrent layer. ops/fused/recurrence.h explains the terms.
#ifndef WEIR_OPS_CUDA_KERNELS_RECURRENCE_PARAMS_H_
#define WEIR_OPS_CUDA_KERNELS_RECURRENCE_PARAMS_H_

namespace weir::cuda {

// The sequences that a warp takes, which share each weight that it loads.
inline constexpr int kSequencesPerWarp = 4;

struct GateParams {
  enum Function : int {
    kAffine,
    kElu,
    kHardSigmoid,
    kLeakyRelu,
    kRelu,
    kScaledTanh,
    kSigmoid,
    kSoftplus,
    kSoftsign,
    kTanh,
    kThresholdedRelu,
  };

  Function function;
  float alpha;
  float beta;
  float clip;
};

// What a launch does. A GRU that resets its state before the candidate's product takes two.
enum class CellStage : int { kPlain, kLstm, kGru, kGruGates, kGruCandidate };

struct CellParams {
  int batch;
  int hidden;
  int step;
  bool input_forget;
  GateParams gates[3];

  const float* inputs;  // This step's terms of the gates.
  const float* weights;
  const float* candidate_weights;
  const float* extra;  // This and the next may be null.
  const int* lengths;
  const float* state;
  const float* cells;

  float* next_state;  // Not `state`, which other warps still read.
  float* next_cells;
  float* result;
  float* update_gates;  // These two pass from kGruGates to kGruCandidate.
  float* reset_state;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_RECURRENCE_PARAMS_H_
