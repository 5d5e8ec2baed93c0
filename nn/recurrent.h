// Recurrent layers. They are unrolled if the number of time steps is known, and are a While if it
// is kAny. The formulas and the order of the gates are PyTorch's.

#ifndef WEIR_NN_RECURRENT_H_
#define WEIR_NN_RECURRENT_H_

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "weir/nn/layer.h"

namespace weir {
namespace [[gnu::visibility("default")]] nn {

struct RecurrentOptions {
  Initializer initializer = GlorotUniform();  // Of "kernel" and "recurrent_kernel".
};

struct Sequence {
  Output outputs;             // [batch, time, units]
  std::vector<Output> state;  // After the last step. Each is [batch, units].
};

class Recurrent : public Layer {
 public:
  using State = std::vector<Output>;  // The output comes first.

  virtual ~Recurrent() = default;

  // `x` is [batch, time, features]. The state starts as zeros unless it is given.
  Sequence operator()(const Output& x, const State& state = {});

 protected:
  struct Cell {
    int gates;
    int state_size;
  };

  Recurrent(std::string_view name, int64_t units, RecurrentOptions options, Cell cell)
      : Layer(name), units_(units), options_(std::move(options)), cell_(cell) {}

  // The next state. The first two are the input's and the last output's shares of all the gates.
  virtual State Step(const Output& input, const Output& recurrent, const State& state) = 0;

  virtual Initializer BiasInitializer() const { return Filled(0); }

  int64_t units() const { return units_; }

 private:
  Output Apply(const Output& x, State& state);
  Output Unroll(const Output& shares, const Output& recurrent, int64_t steps, State& state);
  Output Loop(const Output& shares, const Output& recurrent, State& state);

  int64_t units_;
  RecurrentOptions options_;
  Cell cell_;
};

// h = tanh(x · kernel + h · recurrent_kernel + bias)
class Rnn final : public Recurrent {
 public:
  Rnn(std::string_view name, int64_t units, RecurrentOptions options = {})
      : Recurrent(name, units, std::move(options), {.gates = 1, .state_size = 1}) {}

 private:
  State Step(const Output& input, const Output& recurrent, const State& state) override;
};

// The state is h and c. The gates are input, forget, cell and output, and the forget gate's bias
// starts at 1.
class Lstm final : public Recurrent {
 public:
  Lstm(std::string_view name, int64_t units, RecurrentOptions options = {})
      : Recurrent(name, units, std::move(options), {.gates = 4, .state_size = 2}) {}

 private:
  State Step(const Output& input, const Output& recurrent, const State& state) override;
  Initializer BiasInitializer() const override;
};

// The gates are reset, update and new. The reset gate applies after the product with the state and
// the variable "recurrent_bias".
class Gru final : public Recurrent {
 public:
  Gru(std::string_view name, int64_t units, RecurrentOptions options = {})
      : Recurrent(name, units, std::move(options), {.gates = 3, .state_size = 1}) {}

 private:
  State Step(const Output& input, const Output& recurrent, const State& state) override;
};

}  // namespace nn
}  // namespace weir

#endif  // WEIR_NN_RECURRENT_H_
