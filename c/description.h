#ifndef WEIR_C_DESCRIPTION_H_
#define WEIR_C_DESCRIPTION_H_

#include <memory>
#include <vector>

#include "tensorflow/c/c_api.h"
#include "weir/c/signature.h"
#include "weir/c/status.h"

namespace weir::c_api {
class SharedGraph;
}

// A node that is being written. An eager op has one with no graph, for its attributes.
struct TF_OperationDescription {
  // Calls `change`, which returns a Status. Most setters cannot report an error, so without a
  // `status` the first is kept for whoever uses the node.
  template <typename Body>
  void Change(TF_Status* status, const Body& change) noexcept {
    bool returned = false;
    weir::c_api::Guard(status, [&] {
      weir::Status result = change();
      returned = true;
      if (status == nullptr && error.ok()) error = result;
      return result;
    });
    out_of_memory |= !returned;
  }

  weir::Status status() const {
    return out_of_memory ? weir::Error(weir::StatusCode::kResourceExhausted, "out of memory")
                         : error;
  }

  weir::proto::NodeDef node;  // Its inputs are only its control inputs.
  std::vector<weir::c_api::InputList> lists;
  weir::Status error;
  bool out_of_memory = false;

  std::shared_ptr<weir::c_api::SharedGraph> graph;
  std::vector<TF_Output> inputs;
};

#endif  // WEIR_C_DESCRIPTION_H_
