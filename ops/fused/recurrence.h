// The part of a recurrent layer that must go step by step, in one direction, as ONNX defines it.
// What the input adds to each gate is one matrix product over all the steps, which comes first.

#ifndef WEIR_OPS_FUSED_RECURRENCE_H_
#define WEIR_OPS_FUSED_RECURRENCE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weir/graph/output.h"

namespace weir {

// One of ONNX's, by its name there. Only some have a use for the two numbers.
struct GateActivation {
  std::string name;
  float alpha = 0;
  float beta = 0;
};

// What is known of an activation.
struct GateFunction {
  std::string_view name;
  double (*apply)(double x, double alpha, double beta);
  Output (*compose)(const Output& x, double alpha, double beta);
  std::optional<float> alpha;  // The defaults, for the numbers that it takes.
  std::optional<float> beta;
  bool is_op = false;  // Whether the op of this name computes it.
};

// Null if there is none. Case does not matter.
const GateFunction* FindGateFunction(std::string_view name);

struct RecurrenceOptions {
  // For an LSTM, those of the gates, of the candidate and of the output. For a GRU, the first two.
  // For a plain cell, one. Empty is Sigmoid for the gates and Tanh for the rest.
  std::vector<GateActivation> activations;
  float clip = 0;  // If above zero, the bound on what the gates and the candidate are applied to.
  bool reverse = false;
  bool input_forget = false;         // An LSTM's forget gate is 1 less its input gate.
  bool linear_before_reset = false;  // A GRU's reset gate applies after the candidate's product.
};

// The inputs of the three ops, in this order. An optional one is absent if it has no elements.
struct RecurrenceInputs {
  enum Position : uint8_t { kGates, kWeights, kState, kExtra, kLengths, kOwn };

  // [steps, batch, gates * hidden]. An LSTM's order is input, output, forget and candidate, and a
  // GRU's is update, reset and candidate.
  Output gates;
  Output weights;  // [gates * hidden, hidden], but without a GRU's candidate.
  Output state;    // [batch, hidden].
  // Optional: an LSTM's peepholes, [3 * hidden], or the bias of a GRU's candidate, [hidden].
  Output extra;
  // Optional: the int32 steps of each sequence. After those its results are zero and its state
  // stays. As in ONNX Runtime, a length of zero gives a last state of zero.
  Output lengths;
  // An LSTM's cells, [batch, hidden], or the weights of a GRU's candidate, [hidden, hidden].
  Output own;
};

enum class Cell : uint8_t { kPlain, kGru, kLstm };

// How many stretches of `hidden` elements the last axis of RecurrenceInputs::gates has.
constexpr int GatesOf(Cell cell) { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }

// The params of the ops WeirRnn, WeirGru and WeirLstm. The activations are filled in.
struct RecurrenceParams : RecurrenceOptions {
  Cell cell;
};

// The state after each step, [steps, batch, hidden], then the last state, and then an LSTM's last
// cells. An optional input may be Output().
std::vector<Output> Recurrence(Cell cell, const RecurrenceInputs& inputs,
                               const RecurrenceOptions& options = {});

}  // namespace weir

#endif  // WEIR_OPS_FUSED_RECURRENCE_H_
