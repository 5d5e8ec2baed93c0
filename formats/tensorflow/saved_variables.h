// A SavedModel restores and initialises its variables by running ops that write to them. Here each
// variable instead gets the outcome as its initial value, and so no run reads a file.

#ifndef WEIR_FORMATS_TENSORFLOW_SAVED_VARIABLES_H_
#define WEIR_FORMATS_TENSORFLOW_SAVED_VARIABLES_H_

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weir/formats/tensorflow/bundle.h"
#include "weir/formats/tensorflow/node_list.h"
#include "weir/proto/saved_model.pb.h"
#include "weir/session/runtime/backend.h"

namespace weir {

class SavedVariables {
 public:
  // `model` is the file that has `meta`.
  SavedVariables(const proto::MetaGraph& meta, std::filesystem::path model, WeightReader& weights);

  // The nodes that TensorFlow runs as it loads the model: the restore op, and then the init op.
  const std::string& restore_op() const { return meta_.saver_def().restore_op_name(); }
  const std::string& init_op() const { return init_op_; }

  // These are the steps, in order. The first takes all the nodes of the meta graph, and the others
  // any that include those two ops, with calls inlined.

  // Gives the variables their names in the store, and what the collections say of them.
  // It also binds the assets.
  void Declare(std::span<NodeRecord> nodes) const;

  // Makes each variable's initial value what the restore op assigns to it.
  void FollowRestoreOp(NodeList& nodes) const;

  // The variable for each position in the object graph that is one.
  Result<std::map<int, std::string>> NodesOfObjects(NodeList& nodes);

  // An init op that only assigns is followed in the same way. Any other is run, and so is
  // whatever fills a table.
  Status FollowInitOp(NodeList& nodes, const OpTable& ops, const Backend& backend);

  // Reads the saved values that `roots` need, which become constants.
  Status Read(NodeList& nodes, const std::vector<std::string>& roots);

 private:
  struct Object {
    int position;
    bool trainable;
  };

  Status OpenBundle();
  Status ReadObjects();
  Result<const Object*> ObjectOf(NodeList& nodes, const NodeRecord& variable);
  Status RunInitOp(NodeList& nodes, const OpTable& ops, const Backend& backend);

  const proto::MetaGraph& meta_;
  const std::filesystem::path model_;
  WeightReader& weights_;
  std::string init_op_;
  std::optional<Bundle> bundle_;
  std::map<std::string, Object> objects_;  // By their keys in the bundle.
};

// The key of the signature that names the init op.
inline constexpr std::string_view kInitSignature = "__saved_model_init_op";

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_SAVED_VARIABLES_H_
