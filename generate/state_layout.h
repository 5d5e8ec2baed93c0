// What a StatefulRunner keeps, as worked out from the user's graph.

#ifndef WEIR_GENERATE_STATE_LAYOUT_H_
#define WEIR_GENERATE_STATE_LAYOUT_H_

#include <optional>
#include <string>
#include <vector>

#include "weir/generate/stateful_runner.h"
#include "weir/graph/node.h"
#include "weir/session/control/request.h"

namespace weir {

// How a fetch follows from its feed, if it is a cache.
struct Growth {
  const Node* node;  // A ConcatV2, or a _WriteAt of an _Extend.
  int axis;
};
std::optional<Growth> GrowthOf(Value fetch, Value feed);

// Graph::Find takes long to fail, as it looks for like names.
bool HasNode(const Graph& graph, std::string_view name);

// The output that an input is paired with by the usual names, or else Output().
Output UsualFetchFor(const Graph& graph, const Output& input);

// The plan takes the user's feeds, a tensor for each Kept, and the length. It gives the user's
// fetches, the next tensor of each Kept, and a vector with the next length of each that grows.
struct StateLayout {
  struct Kept {
    bool grows() const { return axis >= 0; }

    std::string name;
    DType dtype;
    DType stored_as;
    Shape shape;  // At the start.
    int axis = -1;
    int feed = -1;  // Among the user's, if it is accumulated.
  };

  struct FeedAxis {
    int feed;
    int axis;
  };

  static Result<StateLayout> Of(const Graph& graph, const PlanSpec& spec,
                                const StateOptions& options);

  Request request;  // The user's values, and then those that are carried.
  size_t num_fetches = 0;
  std::vector<Shape> feed_shapes;  // Of the user's feeds, with the batch filled in.
  std::vector<Kept> kept;
  // Axes that count the positions that a run adds. They must agree, which the compiler so knows.
  std::vector<FeedAxis> steps;
  int64_t capacity = 0;
};

}  // namespace weir

#endif  // WEIR_GENERATE_STATE_LAYOUT_H_
