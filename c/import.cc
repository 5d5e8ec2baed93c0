#include "weir/c/import.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "google/protobuf/util/message_differencer.h"
#include "weir/c/buffer.h"
#include "weir/c/status.h"
#include "weir/graph/hints.h"

namespace weir::c_api {

// A node of the GraphDef, and one of its outputs or kControl.
using Endpoint = std::pair<std::string, int>;
constexpr int kControl = -1;

}  // namespace weir::c_api

struct TF_ImportGraphDefOptions {
  std::string prefix;
  std::string default_device;
  bool uniquify_names = false;
  bool uniquify_prefix = false;
  std::map<weir::c_api::Endpoint, TF_Output> mappings;
  std::vector<TF_Operation*> controls;
  std::vector<weir::c_api::Endpoint> return_outputs;
  std::vector<std::string> return_operations;
  bool out_of_memory = false;  // A setter has failed.
};

struct TF_ImportGraphDefResults {
  std::vector<TF_Output> outputs;
  std::vector<TF_Operation*> operations;

  // The mappings that name nothing. The last two are the first as the caller wants it.
  std::vector<weir::c_api::Endpoint> unused;
  std::vector<const char*> unused_names;
  std::vector<int> unused_indices;
};

namespace weir::c_api {
namespace {

// Before this producer version, a placeholder whose shape has no axes may have any shape.
constexpr int kScalarPlaceholdersVersion = 22;

Endpoint EndpointOf(std::string_view input) {
  if (absl::ConsumePrefix(&input, "^")) return {std::string(input), kControl};
  const auto [name, index] = SplitOutputName(input);
  return {std::string(name), index};
}

std::string InputFor(std::string_view name, int index) {
  if (index == kControl) return absl::StrCat("^", name);
  return index == 0 ? std::string(name) : absl::StrCat(name, ":", index);
}

Status AddFunctions(proto::FunctionDefLibrary& from, proto::FunctionDefLibrary& to) {
  absl::flat_hash_map<std::string_view, const proto::FunctionDef*> present;
  for (const auto& function : to.function()) present[function.signature().name()] = &function;
  for (proto::FunctionDef& function : *from.mutable_function()) {
    const auto found = present.find(function.signature().name());
    if (found == present.end()) {
      const proto::FunctionDef& added = *to.add_function() = std::move(function);
      present[added.signature().name()] = &added;
    } else if (!google::protobuf::util::MessageDifferencer::Equals(*found->second, function)) {
      return InvalidArgument("two different functions are named '", found->first, "'");
    }
  }
  return {};
}

class Importer {
 public:
  Importer(SharedGraph& graph, const TF_ImportGraphDefOptions& options)
      : graph_(graph), options_(options) {}

  Result<TF_ImportGraphDefResults> Run(proto::GraphDef message, const SharedGraph::Edit& edit,
                                       std::string_view origin) && {
    WEIR_RETURN_IF_ERROR(CheckOptions());
    WEIR_RETURN_IF_ERROR(ChooseNames(message));
    std::vector<proto::NodeDef> nodes;
    for (proto::NodeDef& node : *message.mutable_node()) {
      WEIR_RETURN_IF_ERROR(Rewire(node));
      Rename(node);
      if (node.device().empty()) node.set_device(options_.default_device);
      if (message.versions().producer() < kScalarPlaceholdersVersion) FreeScalarShape(node);
      nodes.push_back(std::move(node));
    }

    auto& functions = *graph_.library.mutable_function();
    absl::Cleanup undo = [&, old = functions.size()] {
      functions.DeleteSubrange(old, functions.size() - old);
    };
    WEIR_RETURN_IF_ERROR(AddFunctions(*message.mutable_library(), graph_.library));
    WEIR_ASSIGN_OR_RETURN(Operations operations, graph_.Prepare(std::move(nodes)));
    WEIR_ASSIGN_OR_RETURN(TF_ImportGraphDefResults results, Collect(operations));
    WEIR_RETURN_IF_ERROR(graph_.Add(std::move(operations), edit, origin));
    std::move(undo).Cancel();

    proto::VersionDef& versions = graph_.versions;
    versions.set_producer(std::min(versions.producer(), message.versions().producer()));
    versions.set_min_consumer(std::max(versions.min_consumer(), message.versions().min_consumer()));
    return results;
  }

 private:
  struct Renamed {
    std::string name;
    int position;
    bool is_back_edge;
  };

  Status CheckOptions() const {
    if (options_.out_of_memory) return Error(StatusCode::kResourceExhausted, "out of memory");
    for (const auto& [from, to] : options_.mappings) {
      const Status status = from.second == kControl ? graph_.Check(to.oper) : graph_.Check(to);
      if (status.ok() && (from.second == kControl) == (to.index == kControl)) continue;
      return InvalidArgument("the mapping of '", InputFor(from.first, from.second), "': ",
                             status.ok() ? "a control input needs an operation" : status.message());
    }
    for (const TF_Operation* control : options_.controls) {
      WEIR_RETURN_IF_ERROR(graph_.Check(control).WithContext("a control dependency"));
    }
    return {};
  }

  Status ChooseNames(const proto::GraphDef& message) {
    std::string prefix(absl::StripSuffix(options_.prefix, "/"));
    if (!options_.prefix.empty()) {
      WEIR_RETURN_IF_ERROR(CheckName(prefix).WithContext("the prefix"));
      prefix = (options_.uniquify_prefix ? graph_.FreeName(prefix) : prefix) + "/";
    }
    prefix_ = prefix;
    std::set<std::string, std::less<>> wanted;
    for (const proto::NodeDef& node : message.node()) wanted.insert(prefix + node.name());
    const auto is_wanted = [&](std::string_view name) { return wanted.contains(name); };
    for (int position = 0; const proto::NodeDef& node : message.node()) {
      if (node.name().empty()) return InvalidArgument("node ", position, " has no name");
      std::string name = prefix + node.name();
      if (options_.uniquify_names) name = *wanted.insert(graph_.FreeName(name, is_wanted)).first;
      if (prefix.empty() && graph_.IsTaken(name)) {
        return InvalidArgument("the graph has the name '", name, "' already");
      }
      const Renamed renamed{name, position++, node.op().ends_with("NextIteration")};
      if (!renamed_.emplace(node.name(), renamed).second) {
        return InvalidArgument("two nodes are named '", node.name(), "'");
      }
    }
    return {};
  }

  Status Rewire(proto::NodeDef& node) {
    bool waits_through_input = false;
    for (std::string& input : *node.mutable_input()) {
      const Endpoint from = EndpointOf(input);
      if (const auto mapped = options_.mappings.find(from); mapped != options_.mappings.end()) {
        input = InputFor(mapped->second.oper->record.name, mapped->second.index);
        used_.insert(from);
      } else if (const auto found = renamed_.find(from.first); found != renamed_.end()) {
        input = InputFor(found->second.name, from.second);
        waits_through_input |= !found->second.is_back_edge;
      } else {
        return InvalidArgument(node.op(), " '", node.name(), "': its input '", input,
                               "' is not in the GraphDef");
      }
    }
    if (waits_through_input) return {};
    for (const TF_Operation* control : options_.controls) {
      node.add_input(InputFor(control->record.name, kControl));
    }
    return {};
  }

  // The node's own name, and the names in its attributes.
  void Rename(proto::NodeDef& node) const {
    node.set_name(renamed_.at(node.name()).name);
    const auto follow = [&](std::string& text, std::string_view lead) {
      if (!text.starts_with(lead)) return;
      const auto [name, index] = SplitOutputName(std::string_view(text).substr(lead.size()));
      const auto found = renamed_.find(name);
      if (found != renamed_.end()) text = absl::StrCat(lead, InputFor(found->second.name, index));
    };
    for (auto& [name, value] : *node.mutable_attr()) {
      if (name == "_class" && value.has_list()) {
        for (std::string& group : *value.mutable_list()->mutable_s()) follow(group, "loc:@");
      } else if (name == kInitialValueHint && value.has_s()) {
        follow(*value.mutable_s(), "");
      } else if (name == "frame_name" && value.has_s() && node.op().ends_with("Enter")) {
        value.set_s(prefix_ + value.s());
      }
    }
  }

  static void FreeScalarShape(proto::NodeDef& node) {
    const auto shape = node.mutable_attr()->find("shape");
    if (node.op() != "Placeholder" || shape == node.mutable_attr()->end()) return;
    if (shape->second.shape().dim().empty()) shape->second.mutable_shape()->set_unknown_rank(true);
  }

  Result<TF_ImportGraphDefResults> Collect(const Operations& operations) const {
    const auto find = [&](const Endpoint& endpoint) -> TF_Operation* {
      const auto found = renamed_.find(endpoint.first);
      if (found == renamed_.end() || endpoint.second < kControl) return nullptr;
      TF_Operation* operation = operations[found->second.position].get();
      return endpoint.second < TF_OperationNumOutputs(operation) ? operation : nullptr;
    };
    TF_ImportGraphDefResults results;
    for (const Endpoint& wanted : options_.return_outputs) {
      const auto mapped = options_.mappings.find(wanted);
      const TF_Output output = mapped != options_.mappings.end()
                                   ? mapped->second
                                   : TF_Output{find(wanted), wanted.second};
      if (output.oper == nullptr) {
        return InvalidArgument("the GraphDef has no '", wanted.first, ":", wanted.second,
                               "' to return");
      }
      results.outputs.push_back(output);
    }
    for (const std::string& name : options_.return_operations) {
      if (results.operations.emplace_back(find({name, kControl})) != nullptr) continue;
      return InvalidArgument("the GraphDef has no '", name, "' to return");
    }
    for (const auto& [from, to] : options_.mappings) {
      if (!used_.contains(from) && find(from) == nullptr) results.unused.push_back(from);
    }
    for (const auto& [name, index] : results.unused) {
      results.unused_names.push_back(name.c_str());
      results.unused_indices.push_back(index);
    }
    return results;
  }

  SharedGraph& graph_;
  const TF_ImportGraphDefOptions& options_;
  std::string prefix_;
  absl::flat_hash_map<std::string, Renamed> renamed_;  // By the name in the GraphDef.
  std::set<Endpoint> used_;                            // Of the mappings.
};

Result<TF_ImportGraphDefResults> ImportBytes(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options) {
  if (options == nullptr) return InvalidArgument("the options of an import are null");
  proto::GraphDef message;
  WEIR_RETURN_IF_ERROR(Parse(graph_def, message));
  const std::unique_lock lock(graph->shared->mutex);
  return Importer(*graph->shared, *options).Run(std::move(message), nullptr, "the GraphDef");
}

// Calls set(text), and leaves a failure for the import to report.
template <typename Set>
void Change(TF_ImportGraphDefOptions* options, const char* text, const Set& set) {
  options->out_of_memory |= GuardOr(true, nullptr, [&] {
    set(std::string(absl::NullSafeStringView(text)));
    return false;
  });
}

template <typename T>
void Show(std::vector<T>& items, int* count, T** first) {
  *count = static_cast<int>(items.size());
  *first = items.data();
}

}  // namespace

Status Import(SharedGraph& graph, proto::GraphDef message, const SharedGraph::Edit& edit,
              std::string_view origin) {
  return Importer(graph, {}).Run(std::move(message), edit, origin).status();
}

extern "C" {

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() { return New<TF_ImportGraphDefOptions>(); }

void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options) { delete options; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix) {
  Change(options, prefix, [&](const std::string& text) { options->prefix = text; });
}

void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
                                              const char* device) {
  Change(options, device, [&](const std::string& text) { options->default_device = text; });
}

void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options,
                                              unsigned char uniquify) {
  options->uniquify_names = uniquify != 0;
}

void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options,
                                               unsigned char uniquify) {
  options->uniquify_prefix = uniquify != 0;
}

void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options, const char* name,
                                             int index, TF_Output replacement) {
  Change(options, name,
         [&](const std::string& text) { options->mappings[{text, index}] = replacement; });
}

void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* options,
                                                    const char* name, TF_Operation* replacement) {
  TF_ImportGraphDefOptionsAddInputMapping(options, name, kControl, {replacement, kControl});
}

void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options,
                                                  TF_Operation* oper) {
  Change(options, "", [&](const std::string&) { options->controls.push_back(oper); });
}

void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options, const char* name,
                                             int index) {
  Change(options, name,
         [&](const std::string& text) { options->return_outputs.emplace_back(text, index); });
}

void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options,
                                                const char* name) {
  Change(options, name,
         [&](const std::string& text) { options->return_operations.push_back(text); });
}

int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* options) {
  return static_cast<int>(options->return_outputs.size());
}

int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* options) {
  return static_cast<int>(options->return_operations.size());
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status) {
  Guard(status, [&] { return ImportBytes(graph, graph_def, options).status(); });
}

void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options,
                                             TF_Output* outputs, int count, TF_Status* status) {
  Guard(status, [&]() -> Status {
    WEIR_RETURN_IF_ERROR(ArrayOf(outputs, count, "outputs").status());
    if (options != nullptr && count != std::ssize(options->return_outputs)) {
      return InvalidArgument("the options ask for ",
                             Counted(options->return_outputs.size(), "output"), ", not ", count);
    }
    WEIR_ASSIGN_OR_RETURN(const auto results, ImportBytes(graph, graph_def, options));
    std::ranges::copy(results.outputs, outputs);
    return {};
  });
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph,
                                                            const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Status* status) {
  return GuardOr<TF_ImportGraphDefResults*>(
      nullptr, status, [&]() -> Result<TF_ImportGraphDefResults*> {
        WEIR_ASSIGN_OR_RETURN(auto results, ImportBytes(graph, graph_def, options));
        return new TF_ImportGraphDefResults(std::move(results));
      });
}

void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* count,
                                           TF_Output** outputs) {
  Show(results->outputs, count, outputs);
}

void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* count,
                                              TF_Operation*** opers) {
  Show(results->operations, count, opers);
}

void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results,
                                                        int* count, const char*** names,
                                                        int** indices) {
  Show(results->unused_names, count, names);
  Show(results->unused_indices, count, indices);
}

void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results) { delete results; }

}  // extern "C"
}  // namespace weir::c_api
