#include "weir/c/graph.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "absl/strings/ascii.h"
#include "weir/c/buffer.h"
#include "weir/c/engine_nodes.h"
#include "weir/c/signature.h"
#include "weir/c/status.h"
#include "weir/c/tensor.h"
#include "weir/formats/tensorflow/library_writer.h"
#include "weir/graph/order.h"
#include "weir/graph/variable_ops.h"
#include "weir/ops/geometry/axes.h"
#include "weir/session/control/request.h"
#include "weir/session/session.h"

TF_Graph::TF_Graph() : shared(std::make_shared<weir::c_api::SharedGraph>()) {}

namespace weir::c_api {
namespace {

constexpr int kProducer = 2129;  // The version of the graphs that TensorFlow 2.19 writes.

// Adds what the engine has inferred to what the operation declares.
void LearnOutputs(TF_Operation& operation) {
  const std::vector<Operand>& inferred = operation.node->outputs;
  if (operation.signature == nullptr && operation.node->inferred) {
    operation.output_types.resize(std::max(inferred.size(), operation.output_types.size()));
    for (size_t i = 0; i < inferred.size(); ++i) {
      operation.output_types[i] = static_cast<int>(inferred[i].dtype);
    }
  }
  operation.shapes.resize(operation.output_types.size(), Shape::UnknownRank());
  for (int i = 0; i < std::ssize(operation.shapes); ++i) {
    const Shape own =
        IsOpaque(operation.output_types[i]) ? Shape() : Value{operation.node, i}.shape();
    const Result<Shape> merged = Merge(operation.shapes[i], own);
    operation.shapes[i] = merged.ok() ? *merged : own;
  }
}

bool IsConstant(const Node* root) {
  return std::ranges::none_of(PostOrder({&root, 1}).nodes, [](const Node* node) {
    return !node->inferred || node->op == &kPlaceholderOp ||
           node->op == &kPlaceholderWithDefaultOp || IsVariable(*node) || HasEffect(*node);
  });
}

// Calls use(graph) under the lock for reading.
template <typename Use>
auto Reading(const TF_Graph* graph, const Use& use) {
  const std::shared_lock lock(graph->shared->mutex);
  return use(std::as_const(*graph->shared));
}

Result<Shape> KnownShape(const TF_Graph* graph, TF_Output output) {
  return Reading(graph, [&](const SharedGraph& shared) -> Result<Shape> {
    WEIR_RETURN_IF_ERROR(shared.Check(output));
    return output.oper->shapes[output.index];
  });
}

}  // namespace

SharedGraph::SharedGraph() { versions.set_producer(kProducer); }

TF_Operation* SharedGraph::Find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

TF_Operation* SharedGraph::Find(const Node* node) const {
  const auto found = by_node_.find(node);
  return found == by_node_.end() ? nullptr : found->second;
}

const proto::OpDef* SharedGraph::FindSignature(std::string_view op) const {
  if (const proto::OpDef* signature = c_api::FindSignature(op)) return signature;
  for (const proto::FunctionDef& function : library.function()) {
    if (function.signature().name() == op) return &function.signature();
  }
  return nullptr;
}

bool SharedGraph::IsTaken(std::string_view name) const {
  const std::string scope = absl::StrCat(name, "/");
  const auto inside = by_name_.lower_bound(scope);
  return by_name_.contains(name) || (inside != by_name_.end() && inside->first.starts_with(scope));
}

std::string SharedGraph::FreeName(const std::string& base,
                                  const std::function<bool(std::string_view)>& avoid) const {
  if (!IsTaken(base)) return base;
  for (int suffix = 1;; ++suffix) {
    std::string name = absl::StrCat(base, "_", suffix);
    if (!IsTaken(name) && !avoid(name)) return name;
  }
}

Status SharedGraph::Check(const TF_Operation* operation) const {
  if (operation == nullptr) {
    return InvalidArgument("the operation is null. Did TF_GraphOperationByName find it?");
  }
  if (operation->graph == this) return {};
  return InvalidArgument("'", operation->record.name, "' belongs to another graph");
}

Status SharedGraph::Check(TF_Output output) const {
  WEIR_RETURN_IF_ERROR(Check(output.oper));
  if (0 <= output.index && output.index < std::ssize(output.oper->output_types)) return {};
  return output.oper->Blame(Error(static_cast<StatusCode>(TF_OUT_OF_RANGE), "it has ",
                                  Counted(output.oper->output_types.size(), "output"),
                                  ", and so none with the index ", output.index));
}

Status SharedGraph::Add(Operations operations, const Edit& edit, std::string_view origin) {
  WEIR_RETURN_IF_ERROR(AddEngineNodes(*this, operations, edit, origin));
  operations_.reserve(std::bit_ceil(operations_.size() + operations.size()));
  for (std::unique_ptr<TF_Operation>& operation : operations) Keep(std::move(operation));
  return {};
}

TF_Operation* SharedGraph::Keep(std::unique_ptr<TF_Operation> operation) {
  TF_Operation* kept = operations_.emplace_back(std::move(operation)).get();
  kept->graph = this;
  LearnOutputs(*kept);
  by_name_.emplace(kept->record.name, kept);
  by_node_.emplace(kept->node, kept);
  for (int i = 0; i < std::ssize(kept->inputs); ++i) {
    kept->inputs[i].oper->consumers.push_back({kept, i});
  }
  for (TF_Operation* control : kept->controls) control->control_outputs.push_back(kept);
  return kept;
}

Result<proto::GraphDef> SharedGraph::ToGraphDef() const {
  WEIR_RETURN_IF_ERROR(fault());
  proto::GraphDef message;
  *message.mutable_library() = library;
  *message.mutable_versions() = versions;
  LibraryWriter writer(message);
  for (const std::unique_ptr<TF_Operation>& operation : operations_) {
    WEIR_RETURN_IF_ERROR(operation->Blame(writer.Encode(operation->record, *message.add_node())));
  }
  return message;
}

void SharedGraph::Spoil(const char* function) noexcept {
  const std::unique_lock lock(mutex);
  spoiled_by_ = function;
}

Status SharedGraph::fault() const {
  if (spoiled_by_ == nullptr) return {};
  return Unimplemented("the graph was given to ", spoiled_by_, ", which Weir does not implement");
}

Status CheckName(std::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-/>").find(c) != std::string_view::npos;
  };
  if (!name.empty() && (absl::ascii_isalnum(name[0]) || name[0] == '.') &&
      std::ranges::all_of(name, allowed)) {
    return {};
  }
  return InvalidArgument("'", name, "' is no name: one starts with a letter, a digit or '.', and ",
                         "goes on with those or any of _ - / >");
}

extern "C" {

const char* TF_Version() { return "2.19.1+weir"; }

TF_Graph* TF_NewGraph() { return New<TF_Graph>(); }

void TF_DeleteGraph(TF_Graph* graph) { delete graph; }

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name) {
  return Reading(graph, [&](const SharedGraph& shared) {
    return shared.Find(absl::NullSafeStringView(name));
  });
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position) {
  return Reading(graph, [&](const SharedGraph& shared) {
    const Operations& operations = shared.operations();
    return *position < operations.size() ? operations[(*position)++].get() : nullptr;
  });
}

int TF_GraphNumFunctions(TF_Graph* graph) {
  return Reading(graph, [](const SharedGraph& shared) { return shared.library.function_size(); });
}

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status) {
  Guard(status, [&]() -> Status {
    WEIR_ASSIGN_OR_RETURN(const proto::GraphDef message,
                          Reading(graph, std::mem_fn(&SharedGraph::ToGraphDef)));
    return Serialize(message, graph_def);
  });
}

void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status) {
  Guard(status, [&] {
    return Serialize(Reading(graph, std::mem_fn(&SharedGraph::versions)), version_def);
  });
}

void TF_GraphGetOpDef(TF_Graph* graph, const char* op_type, TF_Buffer* op_def, TF_Status* status) {
  Guard(status, [&] {
    const std::string_view op = absl::NullSafeStringView(op_type);
    const proto::OpDef* signature =
        Reading(graph, [&](const SharedGraph& shared) { return shared.FindSignature(op); });
    return signature ? Serialize(*signature, op_def) : NotFound("Weir has no op '", op, "'");
  });
}

int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status) {
  return GuardOr(-1, status, [&]() -> Result<int> {
    WEIR_ASSIGN_OR_RETURN(const Shape shape, KnownShape(graph, output));
    return shape.rank();
  });
}

void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int num_dims,
                            TF_Status* status) {
  Guard(status, [&]() -> Status {
    WEIR_ASSIGN_OR_RETURN(const Shape shape, KnownShape(graph, output));
    if (shape.rank() != num_dims) {
      return output.oper->Blame(InvalidArgument("the rank is ", shape.rank(), ", not ", num_dims));
    }
    std::ranges::copy(shape, dims);
    return {};
  });
}

void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims, int num_dims,
                            TF_Status* status) {
  Guard(status, [&]() -> Status {
    const std::unique_lock lock(graph->shared->mutex);
    WEIR_RETURN_IF_ERROR(graph->shared->Check(output));
    WEIR_ASSIGN_OR_RETURN(const Shape given, ShapeFrom(dims, num_dims));
    Shape& known = output.oper->shapes[output.index];
    const Result<Shape> merged = Merge(known, given);
    if (merged.ok()) known = *merged;
    return output.oper->Blame(merged.status());
  });
}

unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result,
                                     TF_Status* status) {
  *result = GuardOr<TF_Tensor*>(nullptr, status, [&] {
    return Reading(graph, [&](const SharedGraph& shared) -> Result<TF_Tensor*> {
      WEIR_RETURN_IF_ERROR(shared.Check(output));
      if (!IsConstant(output.oper->node)) return nullptr;
      const Session session(shared.engine(), {.threads = 1});
      WEIR_ASSIGN_OR_RETURN(std::vector<Tensor> values,
                            session.Run({}, {ValueOf(output).output()}));
      WEIR_ASSIGN_OR_RETURN(auto tensor, FromEngine(std::move(values[0])));
      return tensor.release();
    });
  });
  return *result != nullptr;
}

}  // extern "C"
}  // namespace weir::c_api
