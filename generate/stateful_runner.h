#ifndef WEIR_GENERATE_STATEFUL_RUNNER_H_
#define WEIR_GENERATE_STATEFUL_RUNNER_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weir/session/session.h"

namespace weir {
struct WorkingGraph;
}  // namespace weir

namespace [[gnu::visibility("default")]] weir {

// What a run fetches, the next run is fed.
struct Carry {
  TensorRef fetch;
  TensorRef feed;
};

struct StateOptions {
  // By default each input that is not among the plan's feeds is paired with an output by the usual
  // names, such as "past_key_values.0.key" with "present.0.key", or "h0" with "hn".
  std::optional<std::vector<Carry>> carried;
  // Feeds of which a run is given only the new positions, while the graph sees all so far. By
  // default that is a feed named "attention_mask".
  std::optional<std::vector<TensorRef>> accumulated;
  int64_t capacity = 2048;     // The most positions of a cache, and of an accumulated feed.
  int64_t batch = 1;           // Where the graph leaves that open.
  bool float16_cache = false;  // Whether caches of float32 are rounded to half their size.
};

// A plan that keeps some of its values from run to run, for one thread at a time. A *cache* is such
// a value whose fetch is its feed with more positions appended. It grows in place. Any other state
// is replaced by each run.
//
// A call that fails, or is cancelled, leaves the state as it was.
class StatefulRunner {
 public:
  // The spec has the feeds and the fetches that are not carried. Each cache starts empty, and any
  // other state as zeros.
  static Result<StatefulRunner> Create(const Session& session, const PlanSpec& spec,
                                       const StateOptions& options = {});

  StatefulRunner(StatefulRunner&&) noexcept;
  StatefulRunner& operator=(StatefulRunner&&) noexcept;
  ~StatefulRunner();

  // As Plan::Run. A run that is given its outputs allocates nothing once its shapes are bound.
  Status Run(std::span<const Tensor> inputs, std::span<Tensor> outputs);
  Result<std::vector<Tensor>> Run(std::span<const Tensor> inputs);
  Result<std::vector<Tensor>> Run(std::initializer_list<Tensor> inputs) {
    return Run(std::span(inputs));
  }

  // Does now all that a first run would do for feeds of these shapes.
  Status Bind(const std::vector<Shape>& shapes);

  // As Plan::Describe.
  Result<std::string> Describe(const std::vector<Shape>& shapes) const;

  // The positions that the caches have, padding included.
  int64_t length() const;

  // Goes back to the start.
  Status Reset();

  // Goes back to an earlier length. That needs all the state to be caches.
  Status Truncate(int64_t length);

  // A runner with a copy of the state. The two share their plan and its weights.
  Result<StatefulRunner> Fork() const;

  // The feeds that are carried, and then those that are accumulated.
  std::vector<std::string> state_names() const;

  // Copies of their present values, on the host, and the other way round.
  Result<std::vector<Tensor>> GetState() const;
  Status SetState(std::span<const Tensor> values);

 private:
  friend class Generator;
  struct State;

  // `edit` is applied first to the compiler's copy of the graph.
  static Result<StatefulRunner> Create(const Session& session, const PlanSpec& spec,
                                       const StateOptions& options, Status (*edit)(WorkingGraph&));

  explicit StatefulRunner(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace weir

#endif  // WEIR_GENERATE_STATEFUL_RUNNER_H_
