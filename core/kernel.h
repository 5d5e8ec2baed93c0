#ifndef WEIR_CORE_KERNEL_H_
#define WEIR_CORE_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weir/core/shape.h"
#include "weir/core/status.h"

namespace weir {

class Queue;
struct Variants;

// What a kernel changes while it runs, such as a library's handles. Each concurrent run has one.
class KernelState {
 public:
  virtual ~KernelState() = default;
};

// The addresses for one run, in the device's memory. They are aligned to 16 bytes on a GPU, and
// only to their elements on the host.
struct KernelArgs {
  const void* const* inputs = nullptr;
  void* const* outputs = nullptr;  // Uninitialised, except that strings are valid.
  void* scratch = nullptr;         // Uninitialised, and aligned to Memory::alignment().
  KernelState* state = nullptr;
  Queue* queue = nullptr;

  template <typename T>
  const T* input(int i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <typename T>
  T* output(int i) const {
    return static_cast<T*>(outputs[i]);
  }
};

struct KernelNeeds {
  size_t scratch_bytes = 0;

  // The inputs that Run does not read, because Prepare packed them or took what it needed. They are
  // never loaded or sent to the device, and their addresses are null. An input that an op's shape
  // rule reads belongs here.
  std::vector<int> unread_inputs;

  // One of Problem::expiring. Output 0 is then certain to have that input's address.
  std::optional<int> overwritten_input;

  // About how much host memory it keeps where no budget can see, such as a library's code.
  size_t hidden_bytes = 0;
};

// Code for one problem, with its sizes, its work split and its packed weights fixed. Many threads
// may run it at once.
class Kernel {
 public:
  virtual ~Kernel() = default;

  const KernelNeeds& needs() const { return needs_; }

  virtual Result<std::unique_ptr<KernelState>> NewState() const { return nullptr; }

  // Only for outputs whose shapes depend on values: sets `shapes` from the inputs, waiting for the
  // queue if it must. Run follows with the same inputs and with the scratch as this left it.
  virtual Status Measure(const KernelArgs& /*args*/, std::span<Shape> /*shapes*/) const {
    return {};
  }

  // Computes the outputs, or queues the work. It allocates nothing, and fails only on bad values.
  virtual Status Run(const KernelArgs& args) const = 0;

 protected:
  KernelNeeds needs_;
};

// What a candidate should cost for the problem in hand, from the least on.
enum class Cost : uint8_t {
  kNothing,         // It has no work to do.
  kLowPrecision,    // The user allows narrower products, and they are faster here.
  kPackedShortcut,  // It is a shortcut, on weights made ready for that.
  kShortcut,        // Likewise, but it makes them ready in each run.
  kSuited,          // A rule finds these sizes to be its strength.
  kOwn,             // The usual kernel of an op.
  kGeneral,         // It takes more forms than that one.
  kLibrary,         // A library's call.
  kUnsuited,        // A rule finds these sizes to be its weakness.
  kReference,       // Plain loops.
};

// One way to solve a problem. `prepare` may allocate, and may fail, which passes the turn to the
// next candidate. It is called while the problem and the device are alive; the device outlives the
// kernel.
struct Candidate {
  std::string name;
  std::function<Result<std::unique_ptr<Kernel>>()> prepare;
  // The same kernel under other settings, if a tuner may choose between it and the rest.
  std::shared_ptr<const Variants> variants = nullptr;
  Cost cost = Cost::kOwn;
  bool shortcut = false;  // Whether it does less arithmetic than the problem has, and rounds more.
};

using Candidates = std::vector<Candidate>;

}  // namespace weir

#endif  // WEIR_CORE_KERNEL_H_
