// Walks a model's nodes in order, and has each lowered by the row of its op.
//
// A node that cannot be lowered is an error only for a run that needs it, so it becomes an
// obstacle: a node that the compiler refuses. What reads an obstacle has no dtypes to be lowered
// with, and becomes an obstacle that leads back to the first.

#include "weir/formats/onnx/load.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "weir/core/budget.h"
#include "weir/core/cancel.h"
#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ranks.h"
#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/graph/order.h"
#include "weir/ops/reshape.h"
#include "weir/session/control/assumptions.h"

namespace weir::onnx {
namespace {

constexpr size_t kLongestLabel = 256;

// Follows a node's name in the names of the nodes that it is lowered to.
constexpr std::string_view kSeparator = ">";

bool IsObstacle(const Output& value) {
  return value.ok() && !GraphAccess::ValueOf(value).node->inferred;
}

// The names that the statements of one body see.
struct Frame {
  const Frame* outer = nullptr;           // That around a subgraph.
  const Attributes* arguments = nullptr;  // Those of the function that the body is in.
  int64_t opset = 0;
  int depth = 0;  // 0 for the model's own graph, whose values keep their names.
  absl::flat_hash_map<std::string_view, Output> values;
  absl::flat_hash_map<std::string_view, const Declaration*> declarations;

  const Output* Find(std::string_view name) const {
    const auto found = values.find(name);
    return found != values.end() ? &found->second : outer ? outer->Find(name) : nullptr;
  }
};

std::string_view LabelOf(const Statement& statement) {
  const auto named = std::ranges::find_if_not(statement.outputs, &std::string::empty);
  const std::string_view label = !statement.name.empty()            ? statement.name
                                 : named != statement.outputs.end() ? *named
                                                                    : statement.op;
  return label.substr(0, kLongestLabel);
}

Attributes WithoutReferences(const Attributes& given, const Attributes* arguments) {
  Attributes attributes;
  for (const auto& [name, attribute] : given) {
    const auto* reference = std::get_if<Reference>(&attribute);
    if (reference == nullptr) {
      attributes.emplace(name, attribute);
    } else if (arguments != nullptr && arguments->contains(reference->name)) {
      attributes.emplace(name, arguments->at(reference->name));
    }
  }
  return attributes;
}

Status CheckInputs(const OpRow& row, const Call& call) {
  if (call.num_inputs() > row.arity.most) {
    return InvalidArgument("it takes at most ", Counted(row.arity.most, "input"), " but has ",
                           call.num_inputs());
  }
  for (int i = 0; i < std::max(row.arity.least, call.num_inputs()); ++i) {
    if (i < row.arity.least) WEIR_RETURN_IF_ERROR(call.input(i).status());
    if (!row.takes_lists && call.input(i).dtype() == kVariant) {
      return InvalidArgument("its input ", i, " is a sequence or an optional");
    }
  }
  return {};
}

Status CheckOutputs(const Statement& statement, const Outputs& outputs) {
  for (size_t i = 0; i < statement.outputs.size(); ++i) {
    if (statement.outputs[i].empty()) continue;
    if (i >= outputs.size()) return InvalidArgument("it has no output ", i);
    WEIR_RETURN_IF_ERROR(outputs[i].status());
  }
  return {};
}

// While it lives, new nodes are named after a statement, and their errors name it.
class StatementScope : public Scope {
 public:
  StatementScope(const Graph& graph, std::string_view label, std::string origin) : Scope(graph) {
    std::string& prefix = graph_->scopes.back().prefix;
    if (prefix.size() <= kLongestLabel) absl::StrAppend(&prefix, label, kSeparator);
    graph_->scopes.back().origin = std::move(origin);
  }
};

class Importer {
 public:
  // The tensors that are `fed` become placeholders, whatever the model gives for them.
  Importer(const Model& model, std::string file, const OpTable& ops, const Backend& backend,
           TensorNames fed = {})
      : model_(model),
        file_(std::move(file)),
        fed_(std::move(fed)),
        context_{Graph(), ops, Sizes(backend.make_cpu(ThreadPool::Shared(1)))},
        state_(*GraphAccess::State(context_.graph)) {
    context_.nibble_constants.insert(model.nibbles.begin(), model.nibbles.end());
  }

  Result<Graph> Import() {
    const Body& body = model_.graph;
    WEIR_RETURN_IF_ERROR(ReserveNames(body));
    Frame frame{.opset = model_.opset};
    state_.scopes.back().origin = file_;
    Enter(body, frame);
    for (const Declaration& input : body.inputs) {
      if (frame.values.contains(input.name)) continue;
      WEIR_RETURN_IF_ERROR((frame.values[input.name] = AddInput(input)).status());
    }
    for (const Statement& statement : body.statements) Add(statement, frame);
    state_.scopes.back().origin.clear();
    WEIR_RETURN_IF_ERROR(fatal_);
    for (int64_t i = 0; i < std::ssize(body.outputs); ++i) {
      const std::string& name = body.outputs[i].name;
      if (!frame.values.contains(name))
        return InvalidArgument("no node gives its output '", name, "'");
      WEIR_RETURN_IF_ERROR(frame.values[name].status());
      state_.node(state_.Find(name)->id).attrs.emplace(kOutputHint, i);
    }
    for (const auto* list : {&body.inputs, &body.outputs}) {
      for (const Declaration& value : *list) {
        if (std::ranges::all_of(value.size_names, &std::string::empty)) continue;
        state_.node(state_.Find(value.name)->id).attrs.emplace(kSizeNamesHint, value.size_names);
      }
    }
    return context_.graph;
  }

  // After that, the model's tensors whose values have gone into the making of other nodes.
  std::vector<std::string> Assumed() const {
    absl::flat_hash_set<const Node*> nodes = context_.sizes.assumed();
    for (const Node* node : state_.nodes()) {
      const int count = static_cast<int>(node->inputs.size());
      for (int i = 0; i < count && node->op != nullptr; ++i) {
        const Value input = node->inputs[i];
        if (node->op->shape_inputs.contains(i, count) && input.constant()) nodes.insert(input.node);
      }
    }
    std::vector<std::string> names;
    for (const Node* node : nodes) {
      if (reserved_.contains(node->name)) names.push_back(node->name);
    }
    return names;
  }

  TensorNames Tensors() const { return {reserved_.begin(), reserved_.end()}; }

  // The inputs that are declared with other shapes than their initialisers have.
  TensorNames Resizable() const {
    TensorNames names;
    for (const Declaration& input : model_.graph.inputs) {
      const Value value{state_.Find(input.name)};
      if (value.node && value.constant() && value.shape() != input.shape) names.insert(input.name);
    }
    return names;
  }

 private:
  Status ReserveNames(const Body& body) {
    std::vector<std::string_view> names;
    names.reserve(body.initializers.size());
    for (const Initializer& initializer : body.initializers) names.push_back(initializer.name);
    // Old files list their initialisers among the inputs too.
    const absl::flat_hash_set<std::string_view> initialized(names.begin(), names.end());
    for (const Declaration& input : body.inputs) {
      if (!initialized.contains(input.name)) names.push_back(input.name);
    }
    if (std::ranges::count(names, "") != 0) return InvalidArgument("an input has no name");
    for (const Statement& statement : body.statements) {
      names.insert(names.end(), statement.outputs.begin(), statement.outputs.end());
    }
    for (const std::string_view name : names) {
      if (!name.empty() && !reserved_.insert(name).second) {
        return InvalidArgument("two values are named '", name, "'");
      }
    }
    return {};
  }

  void Enter(const Body& body, Frame& frame) {
    for (const auto* list : {&body.others, &body.outputs}) {
      for (const Declaration& value : *list) frame.declarations[value.name] = &value;
    }
    for (const auto& [name, value] : body.initializers) {
      if (frame.depth == 0 && value.ok() && fed_.contains(name)) {
        const auto input = std::ranges::find(body.inputs, name, &Declaration::name);
        const Shape& shape = input != body.inputs.end() ? input->shape : (*value)->shape();
        frame.values[name] = Marked(Placeholder(context_.graph, name, (*value)->dtype(), shape),
                                    model_.nibbles.contains(*value));
        continue;
      }
      const std::string_view own = frame.depth == 0 ? name : std::string_view();
      frame.values[name] = value.ok()
                               ? AddNode(kConstOp, {}, ConstAttrs(*value), {own, &context_.graph})
                               : AddObstacle(frame.depth == 0 ? name : FreeName(name), "Constant",
                                             Unimplemented("of ", value.status().message()));
    }
  }

  Output AddInput(const Declaration& input) {
    const std::string_view what = input.sequence                  ? "a sequence"
                                  : !input.dtype.ok()             ? input.dtype.status().message()
                                  : *input.dtype == kUnknownDType ? "a map or an unknown type"
                                                                  : "";
    if (!what.empty()) return AddObstacle(input.name, "Input", Unimplemented("of ", what));
    return Marked(Placeholder(context_.graph, input.name, *input.dtype, input.shape),
                  input.nibbles);
  }

  Output Marked(Output value, bool nibbles) {
    if (nibbles && value.ok()) context_.nibble_values.insert(GraphAccess::ValueOf(value));
    return value;
  }

  // No op does arithmetic on nibbles, so bytes that come of them are nibbles too, unless it casts.
  bool GivesNibbles(const Statement& statement, const std::vector<Output>& inputs,
                    const Output& result) const {
    const auto passes = [&](const Output& input) {
      return context_.HasNibbles(input) && input.dtype() == result.dtype();
    };
    return !statement.op.starts_with("Cast") &&
           (context_.HasNibbles(result) || std::ranges::any_of(inputs, passes));
  }

  // The outputs of a subgraph or a function, any of which may be an obstacle.
  Lowered Expand(const Body& body, const std::vector<Output>& arguments, Frame frame) {
    inner_statements_ += 1 + std::ssize(body.statements) + std::ssize(body.initializers);
    // A small file can nest calls so that they expand without end.
    if (fatal_.ok()) fatal_ = CheckNodes(inner_statements_);
    if (fatal_.ok()) fatal_ = CheckNesting(frame.depth).WithContext("it may be recursive");
    WEIR_RETURN_IF_ERROR(fatal_);
    if (arguments.size() > body.inputs.size()) {
      return InvalidArgument("its body takes ", Counted(body.inputs.size(), "input"),
                             " but is given ", arguments.size());
    }
    Enter(body, frame);
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      Output& value = frame.values[body.inputs[i].name];
      if (i < arguments.size()) value = arguments[i];
    }
    for (const Statement& statement : body.statements) Add(statement, frame);
    WEIR_RETURN_IF_ERROR(fatal_);
    Outputs outputs;
    for (const Declaration& output : body.outputs) {
      const Output* value = frame.Find(output.name);
      if (value == nullptr) return InvalidArgument("no node in its body gives '", output.name, "'");
      outputs.push_back(*value);
    }
    return outputs;
  }

  void Add(const Statement& statement, Frame& frame) {
    if (fatal_.ok()) fatal_ = CheckNodes(state_.size());
    if (fatal_.ok()) fatal_ = CancelScope::Check();
    if (!fatal_.ok()) return;
    std::vector<Output> inputs;
    Status missing;
    for (const std::string& name : statement.inputs) {
      const Output* value = name.empty() ? nullptr : frame.Find(name);
      inputs.push_back(value ? *value : Output());
      if (value == nullptr && !name.empty()) {
        missing = InvalidArgument("no earlier node gives its input '", name, "'");
      }
    }
    std::vector<Output> causes = inputs;
    Lowered lowered = missing.ok() ? Lower(statement, frame, inputs, causes) : missing;
    if (!lowered.ok()) lowered = Obstruct(statement, frame, lowered.status(), causes);
    for (size_t i = 0; i < statement.outputs.size(); ++i) {
      const std::string& name = statement.outputs[i];
      if (name.empty()) continue;
      frame.values[name] = Marked(Publish(name, (*lowered)[i], statement, frame),
                                  GivesNibbles(statement, inputs, (*lowered)[i]));
    }
  }

  // One output for each that the statement names. Obstacles in its subgraphs are added to `causes`.
  Lowered Lower(const Statement& statement, const Frame& frame, const std::vector<Output>& inputs,
                std::vector<Output>& causes) {
    const std::string origin = OriginOf(statement);
    const StatementScope scope(context_.graph, LabelOf(statement), origin);
    Attributes attributes = WithoutReferences(statement.attributes, frame.arguments);
    const auto lower = [&]() -> Lowered {
      const auto function = model_.functions.find({statement.op, statement.overload});
      if (function == model_.functions.end()) {
        return LowerByRow(statement, attributes, frame, inputs, causes);
      }
      const auto& [body, defaults, opset] = function->second;
      attributes.insert(defaults.begin(), defaults.end());
      return Expand(body, inputs, {nullptr, &attributes, opset, frame.depth + 1});
    };
    Lowered lowered = lower();
    Status status = lowered.status();
    if (status.ok()) status = CheckOutputs(statement, *lowered);
    if (status.ok()) return lowered;
    // A builder has named its node and the statement, which the obstacle is going to do.
    const std::string blame = absl::StrCat("(", origin, "): ");
    const size_t at = status.message().find(blame);
    if (at == std::string_view::npos) return status;
    return Error(status.code(), status.message().substr(at + blame.size()));
  }

  Lowered LowerByRow(const Statement& statement, const Attributes& attributes, const Frame& frame,
                     const std::vector<Output>& inputs, std::vector<Output>& causes) {
    const OpRow* row = FindRow(statement.op);
    if (row == nullptr) return Unimplemented("");
    if (frame.opset < 1 && !row->op.empty() && !row->op.starts_with("ai.onnx."))
      return InvalidArgument("the model does not import the standard ops");
    absl::flat_hash_set<const Body*> visited;
    const auto inliner = [&](const Body& body, const std::vector<Output>& arguments) -> Lowered {
      visited.insert(&body);
      const int first_new = state_.size();
      WEIR_ASSIGN_OR_RETURN(
          Outputs outputs,
          Expand(body, arguments, {&frame, frame.arguments, frame.opset, frame.depth + 1}));
      WEIR_RETURN_IF_ERROR(OwnFault(outputs, first_new));
      std::ranges::copy_if(outputs, std::back_inserter(causes), IsObstacle);
      if (std::ranges::any_of(outputs, IsObstacle)) return Blocked();
      return outputs;
    };
    Call call(context_, statement, attributes, frame.opset, inputs, inliner);
    if (std::ranges::none_of(inputs, IsObstacle)) {
      WEIR_RETURN_IF_ERROR(CheckInputs(*row, call));
      Lowered lowered = row->lower(call);
      if (std::ranges::none_of(causes, IsObstacle)) {
        const Status verdict = call.Verdict(lowered.status());
        if (verdict.message() == UnknownRank().message()) return LowerForEachRank(*row, call);
        return verdict.ok() ? lowered : verdict;
      }
    }
    // The ops that its other subgraphs lack belong in the same message.
    const Output obstacle = *std::ranges::find_if(causes, IsObstacle);
    for (const auto& [name, attribute] : attributes) {
      const auto* body = std::get_if<std::shared_ptr<const Body>>(&attribute);
      if (body == nullptr || visited.contains(body->get())) continue;
      std::ignore = inliner(**body, std::vector((*body)->inputs.size(), obstacle));
    }
    return Blocked();
  }

  // What is wrong with a subgraph's nodes, from `first` on, if nothing else obstructs its outputs.
  static Status OwnFault(const Outputs& outputs, int first) {
    const auto add_obstacle = [](const Output& value, std::vector<const Node*>& nodes) {
      if (IsObstacle(value)) nodes.push_back(GraphAccess::ValueOf(value).node);
    };
    std::vector<const Node*> roots;
    for (const Output& output : outputs) add_obstacle(output, roots);
    const Order order = PostOrder(roots, [&](const Node& node, std::vector<const Node*>& needed) {
      for (const Value& input : node.inputs) add_obstacle(input.output(), needed);
    });
    Status fault;
    for (const Node* node : order.nodes) {
      if (node->op == nullptr || node->id < first) return {};
      if (fault.ok()) fault = node->Blame(node->fault);
    }
    return fault;
  }

  static Status Blocked() { return {StatusCode::kFailedPrecondition, "it reads an obstacle"}; }

  // The outputs of a statement that could not be lowered. Where the model declares their types,
  // later nodes are lowered as usual, and so can run if these are fed.
  Outputs Obstruct(const Statement& statement, const Frame& frame, const Status& error,
                   const std::vector<Output>& causes) {
    const std::string_view label = LabelOf(statement);
    std::vector<Operand> types;
    for (const std::string& name : statement.outputs) {
      const auto found = frame.declarations.find(name);
      if (frame.depth > 0 || found == frame.declarations.end()) break;
      const Declaration& declared = *found->second;
      if (declared.sequence || !declared.dtype.ok() || *declared.dtype == kUnknownDType) break;
      if (!CheckTensor(*declared.dtype, declared.shape).ok()) break;
      types.push_back({*declared.dtype, declared.shape});
    }
    const int count = static_cast<int>(statement.outputs.size());
    const bool typed = std::ssize(types) == count;
    const auto own = std::ranges::find(statement.outputs, label) - statement.outputs.begin();
    const bool is_its_output = frame.depth == 0 && own < (typed ? std::min(count, 1) : count);
    const Output obstacle = AddObstacle(is_its_output ? std::string(label) : FreeName(label),
                                        statement.op, error, causes);
    if (!typed) return Outputs(count, obstacle);
    Node& node = state_.node(GraphAccess::ValueOf(obstacle).node->id);
    node.outputs = std::move(types);
    node.inferred = true;
    return AllOutputs(obstacle, count);
  }

  Output AddObstacle(std::string name, const std::string& op, const Status& error,
                     const std::vector<Output>& causes = {}) {
    Node node{.name = std::move(name), .op_name = op, .origin = file_, .op = &kNoOp};
    for (const Output& cause : causes) {
      const Value value = GraphAccess::ValueOf(cause);
      if (cause.ok() && value.node->body == 0) node.inputs.push_back(value);
    }
    if (error.code() == StatusCode::kUnimplemented) {
      node.op = nullptr;
      if (!error.message().empty()) absl::StrAppend(&node.op_name, " ", error.message());
      // Once it has been saved, it must not pass for Weir's op of the same name.
      if (context_.ops.Find(node.op_name)) node.op_name.insert(0, "ai.onnx.");
    } else if (error.code() == Blocked().code()) {
      node.op_name = kNoOp.name;
    } else {
      node.fault = error;
      state_.NoteError(node.Blame(error));
    }
    return Value{&state_.Add(std::move(node))}.output();
  }

  // What later statements find under `name`. In the model's own graph a node gets that name.
  Output Publish(const std::string& name, Output value, const Statement& statement,
                 const Frame& frame) {
    const StatementScope scope(context_.graph, LabelOf(statement), OriginOf(statement));
    const auto declared = frame.declarations.find(name);
    const bool is_tensor = !IsObstacle(value) && value.dtype() != kVariant;
    if (is_tensor && !value.shape().has_rank() && declared != frame.declarations.end() &&
        declared->second->shape.has_rank()) {
      // Only the rank, as declared sizes are often those of the example that was traced.
      value = EnsureShape(value, Shape::UnknownSizes(declared->second->shape.rank()));
    }
    if (frame.depth > 0 || value.name() == name) return value;
    if (state_.Find(name) != nullptr) {
      fatal_ =
          InvalidArgument("the name '", name, "' is that of a node which another is lowered to");
    }
    if (IsObstacle(value)) return AddObstacle(name, statement.op, Blocked(), {value});
    if (!is_tensor) {
      AddObstacle(name, "Output", Unimplemented("of a sequence or an optional"));
      return value;
    }
    state_.scopes.back().prefix.clear();
    if (fed_.contains(name)) return Placeholder(context_.graph, name, value.dtype(), value.shape());
    const ConstantPtr& constant = GraphAccess::ValueOf(value).constant();
    const bool is_new_constant = constant != nullptr && !reserved_.contains(value.name());
    return is_new_constant ? AddNode(kConstOp, {}, ConstAttrs(constant), {name, &context_.graph})
                           : Identity(value, name);
  }

  std::string OriginOf(const Statement& statement) const {
    return absl::StrCat(statement.op, " '", LabelOf(statement), "' in ", file_);
  }

  // For an obstacle. It is `label` if no value has that name.
  std::string FreeName(std::string_view label) {
    std::string name(label);
    while (name.empty() || reserved_.contains(name)) name += kSeparator;
    return state_.UniqueName(state_.Find(name) ? absl::StrCat(name, kSeparator) : name);
  }

  const Model& model_;
  const std::string file_;
  const TensorNames fed_;
  Context context_;
  GraphState& state_;
  absl::flat_hash_set<std::string_view> reserved_;
  int64_t inner_statements_ = 0;
  Status fatal_;
};

// The graph keeps the model, to import it again for a run that feeds what was assumed.
Result<Graph> ImportModel(Model parsed, const std::string& file, const OpTable& ops,
                          const Backend& backend) {
  const auto model = std::make_shared<const Model>(std::move(parsed));
  Importer importer(*model, file, ops, backend);
  WEIR_ASSIGN_OR_RETURN(Graph graph, importer.Import());
  const auto again = [model, file, &ops, backend](const TensorNames& fed) {
    return Importer(*model, file, ops, backend, fed).Import();
  };
  WEIR_RETURN_IF_ERROR(RecordAssumptions(graph, importer.Assumed(),
                                         {again, importer.Tensors(), importer.Resizable()}));
  return graph;
}

}  // namespace

Result<Graph> LoadFile(const std::shared_ptr<const InputFile>& file, WeightReader& weights,
                       const OpTable& ops, const Backend& backend) {
  WEIR_ASSIGN_OR_RETURN(Model model, ReadModel(file, weights));
  return ImportModel(std::move(model), file->path().filename(), ops, backend);
}

Result<Graph> LoadBytes(std::string_view bytes, const OpTable& ops, const Backend& backend) {
  WEIR_ASSIGN_OR_RETURN(Model model, ReadModel(bytes));
  return ImportModel(std::move(model), "the model", ops, backend);
}

}  // namespace weir::onnx
