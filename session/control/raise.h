#ifndef WEIR_SESSION_CONTROL_RAISE_H_
#define WEIR_SESSION_CONTROL_RAISE_H_

#include <optional>

#include "weir/session/control/request.h"

namespace weir {

struct Raised {
  Graph graph;
  Request request;
};

// The same request of a graph with If and While in the place of Switch, Merge, Enter and their kin.
// Nothing if it needs none of those. The new nodes are not inferred.
Result<std::optional<Raised>> Raise(const Request& request);

}  // namespace weir

#endif  // WEIR_SESSION_CONTROL_RAISE_H_
