// A SavedModel fills its lookup tables as it loads, from constants, from assets and from its
// checkpoint. Here that is done once, and each table's node gets the outcome as a hint.

#ifndef WEIR_FORMATS_TENSORFLOW_SAVED_TABLES_H_
#define WEIR_FORMATS_TENSORFLOW_SAVED_TABLES_H_

#include <span>
#include <string>
#include <vector>

#include "weir/formats/tensorflow/node_list.h"
#include "weir/graph/node.h"
#include "weir/proto/saved_model.pb.h"
#include "weir/session/session.h"

namespace weir {

bool NamesTable(std::string_view op);
bool WritesTable(std::string_view op);

// Makes each tensor that stands for an asset a constant: its path from the model's folder.
void BindAssets(const proto::MetaGraph& meta, std::span<NodeRecord> nodes);

// The nodes that write to a table, among those that `root` needs.
std::vector<std::string> TableWritersOf(NodeList& nodes, const std::string& root);

// Gives the nodes that name a table what it holds in `session`.
Status KeepTables(const Session& session, NodeList& nodes);

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_SAVED_TABLES_H_
