#ifndef WEIR_SESSION_SESSION_H_
#define WEIR_SESSION_SESSION_H_

#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "weir/core/limits.h"
#include "weir/core/tensor.h"
#include "weir/graph/graph.h"
#include "weir/session/plan.h"
#include "weir/session/store.h"

namespace [[gnu::visibility("default")]] weir {

struct Backend;

// For SessionOptions::device: the GPU if there is one, and the CPU otherwise.
inline constexpr std::optional<DeviceType> kAutoDevice;

struct SessionOptions {
  // Counting the caller. 0 means one for each core that the process may use. Sessions with the same
  // number share their threads.
  int threads = 0;
  // Where the nodes that are in no device scope run.
  std::optional<DeviceType> device = kCpu;
  // Whether a node that cannot run on the GPU, as asked, is an error. Otherwise it runs on the CPU.
  bool strict_placement = false;
  // Whether the CPU treats denormal numbers as zero during a run. They can be very slow.
  bool flush_denormals = false;
  Precision precision = Precision::kFull;
  // Where its variables live, to share them with other sessions. By default it has a new store.
  std::optional<VariableStore> store;
  // Whether the CPU forms every product of a convolution or of two matrices. Otherwise it may use
  // Winograd's algorithms, which are faster, but may have larger weights and an error of about 1e-5
  // of the largest result.
  bool direct_convolution = false;
  Tuning tuning = Tuning::kPredict;
  Limits limits = {};
  // Which of the GPUs that CUDA shows, from 0. By default it is the one that the process opened
  // first, or else GPU 0.
  std::optional<int> gpu;
};

// A tensor of a graph: an Output, or a name such as "conv/Relu" or "split:1".
class TensorRef {
 public:
  TensorRef(Output output) : ref_(std::move(output)) {}
  TensorRef(std::string name) : ref_(std::move(name)) {}
  TensorRef(std::string_view name) : ref_(std::string(name)) {}
  TensorRef(const char* name) : ref_(std::string(name)) {}

  // The Output, or one that says why `graph` has no such tensor.
  Output In(const Graph& graph) const;

 private:
  std::variant<Output, std::string> ref_;
};

// A list in braces, or any range of Outputs or names.
class TensorRefs {
 public:
  TensorRefs() = default;
  TensorRefs(std::initializer_list<TensorRef> refs) : refs_(refs) {}
  template <std::ranges::common_range Range>
    requires std::convertible_to<std::ranges::range_value_t<Range>, TensorRef>
  TensorRefs(const Range& refs) : refs_(std::ranges::begin(refs), std::ranges::end(refs)) {}

  void push_back(TensorRef ref) { refs_.push_back(std::move(ref)); }
  auto begin() const { return refs_.begin(); }
  auto end() const { return refs_.end(); }

 private:
  std::vector<TensorRef> refs_;
};

struct Feed {
  TensorRef tensor;
  Tensor value;
};

struct PlanSpec {
  TensorRefs feeds;    // Any tensor can be fed. What would have computed it is not run.
  TensorRefs fetches;  // Only what these and the targets need is run.
  TensorRefs targets;  // Nodes that are run though nothing is fetched from them.
};

// Runs a graph, which may go on growing. It is a handle: copies share their plans. Any number of
// threads may use it at once, and an error leaves it usable.
class Session {
 public:
  explicit Session(const Graph& graph, const SessionOptions& options = {});

  // No move leaves a session without its state.
  Session(const Session&) = default;
  Session& operator=(const Session&) = default;

  // Compile, behind a cache of recent plans, and then Plan::Run. One tensor for each fetch.
  Result<std::vector<Tensor>> Run(const std::vector<Feed>& feeds, const TensorRefs& fetches,
                                  const TensorRefs& targets = {}) const;

  // It also initialises the variables that the plan reads, unless they have values.
  Result<Plan> Compile(const PlanSpec& spec) const;

  // An uninitialised host tensor that the session's GPU reads and writes directly, which is the
  // fastest kind of feed and of output. With no GPU it is an ordinary one.
  Result<Tensor> Pinned(DType dtype, const Shape& shape) const;

  const VariableStore& store() const;

  // VariableStore::Set, for a value that is checked against one of the graph's variables.
  Status SetVariable(const TensorRef& variable, Tensor value) const;

 private:
  friend struct SessionAccess;
  friend Session MakeSession(const Graph& graph, const SessionOptions& options, Backend backend);
  struct State;

  explicit Session(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace weir

#endif  // WEIR_SESSION_SESSION_H_
