#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <ostream>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "weir/core/errors.h"
#include "weir/formats/io/load_budget.h"
#include "weir/formats/load.h"
#include "weir/formats/onnx/parse/syntax.h"
#include "weir/graph/control_ops.h"
#include "weir/graph/sizes.h"
#include "weir/tools/commands.h"
#include "weir/tools/inputs.h"
#include "weir/tools/job.h"
#include "weir/tools/picture/pictures.h"

namespace weir::cli {
namespace {

using Rows = std::vector<std::pair<std::string, std::string>>;
using Notes = std::map<std::string, std::string>;  // By tensor.
using OpCounts = std::map<std::string, size_t>;

void PrintTable(std::string_view heading, const Rows& rows, std::ostream& out) {
  out << heading << (rows.empty() ? ": none\n" : ":\n");
  size_t width = 0;
  for (const auto& [name, text] : rows) width = std::max(width, name.size());
  for (const auto& [name, text] : rows)
    out << absl::StreamFormat("  %-*s  %s\n", width, name, text);
}

// TensorFlow's record of a shape fills in the sizes that Weir cannot infer before a run.
std::string DescribeShape(Value tensor, Sizes& sizes) {
  const auto recorded =
      AttrReader(tensor.node->attrs).Optional<std::vector<Shape>>("_output_shapes", {});
  if (tensor.index >= std::ssize(recorded)) return sizes.Describe(tensor);
  Shape shape = recorded[tensor.index];
  if (!shape.has_rank() || !shape.CompatibleWith(tensor.shape())) return sizes.Describe(tensor);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kAny) shape.set(axis, tensor.shape()[axis]);
  }
  return shape.ToString();
}

Rows Describe(const std::vector<Output>& tensors, const Notes& shapes) {
  Rows rows;
  Sizes sizes;
  for (const Output& tensor : tensors) {
    const Value value = GraphAccess::ValueOf(tensor);
    const std::string shape = DescribeShape(value, sizes);
    DType dtype = tensor.dtype();
    // A signature's output has its dtype even after an unsupported op.
    if (dtype == kUnknownDType && value.node->Is("Identity")) {
      dtype = AttrReader(value.node->attrs).Optional("T", kUnknownDType);
    }
    std::string text = dtype == kUnknownDType ? "unknown" : absl::StrCat(dtype, shape);
    const auto found = shapes.find(tensor.name());
    if (found != shapes.end() && found->second != shape) text += " = " + found->second;
    rows.emplace_back(tensor.name(), text);
  }
  return rows;
}

// The shapes of the feeds that bench would use, and those that they give the fetches.
Status FindShapes(const CommandLine& line, const Graph& graph, Notes& notes) {
  WEIR_ASSIGN_OR_RETURN(Job job, Job::Of(line, graph));
  WEIR_RETURN_IF_ERROR(job.FeedTheRest(line, graph));
  for (size_t i = 0; i < job.feeds.size(); ++i) {
    notes[job.feeds[i].name()] = job.inputs[i].shape().ToString();
  }
  WEIR_ASSIGN_OR_RETURN(const Plan plan, job.Start(line, Session(graph, line.session)));
  WEIR_ASSIGN_OR_RETURN(const Runner runner, plan.Bind(job.InputShapes()));
  const std::vector<Shape>& shapes = runner.output_shapes();
  std::vector<Tensor> results;
  if (!std::ranges::all_of(shapes, &Shape::known)) {
    WEIR_ASSIGN_OR_RETURN(results, plan.Run(job.inputs));
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    notes[graph.Find(job.fetches[i].name).name()] =
        shapes[i].known() ? shapes[i].ToString() : absl::StrCat(results[i].shape(), " in one run");
  }
  return {};
}

Rows DescribeSizes(const Graph& graph) {
  constexpr size_t kMostNamed = 3;
  Rows rows;
  for (const auto& [name, users] : SymbolicSizes(graph)) {
    rows.emplace_back(name, "in " + (users.size() > kMostNamed ? Counted(users.size(), "input")
                                                               : absl::StrJoin(users, ", ")));
  }
  return rows;
}

// The graph has only what an ONNX model was lowered to, so this reads the file again, without its
// weights.
Result<std::optional<onnx::Model>> ReadIfOnnx(const CommandLine& line) {
  return LoadWithin(line.session.limits, [&]() -> Result<std::optional<onnx::Model>> {
    if (std::error_code error; std::filesystem::is_directory(line.model, error))
      return std::nullopt;
    WEIR_ASSIGN_OR_RETURN(const auto file, InputFile::Open(line.model));
    WEIR_ASSIGN_OR_RETURN(const std::string start, file->ReadStart());
    const bool saved_model = file->path().filename() == "saved_model.pb";  // It starts alike.
    if (saved_model || !IsOnnx(line.model, start)) return std::nullopt;
    WeightReader weights(/*lazily=*/true);
    WEIR_ASSIGN_OR_RETURN(onnx::Model model, onnx::ReadModel(file, weights));
    return std::optional(std::move(model));
  });
}

// Each value is put on one line, and cut short: some models keep a whole vocabulary there.
Rows DescribeMetadata(const onnx::Header& header) {
  constexpr size_t kMostBytes = 200;
  Rows all = {{"producer", absl::StrCat(header.producer, " ", header.producer_version)},
              {"IR version", absl::StrCat(header.ir_version)},
              {"opsets", absl::StrJoin(header.opsets, ", ", absl::PairFormatter(" "))},
              {"domain", header.domain},
              {"version", header.version == 0 ? "" : absl::StrCat(header.version)},
              {"doc string", header.description}};
  all.insert(all.end(), header.entries.begin(), header.entries.end());
  Rows rows;
  for (auto& [key, value] : all) {
    const size_t bytes = value.size();
    absl::RemoveExtraAsciiWhitespace(&value);
    std::ranges::replace_if(value, absl::ascii_isspace, ' ');
    if (value.size() > kMostBytes) {
      size_t end = kMostBytes;
      while (end > 0 && (value[end] & 0xC0) == 0x80) --end;  // Not within a UTF-8 character.
      value = absl::StrCat(value.substr(0, end), "... (", bytes, " bytes)");
    }
    if (!value.empty()) rows.emplace_back(key, value);
  }
  return rows;
}

void CountOps(const onnx::Body& body, OpCounts& counts) {
  for (const onnx::Statement& statement : body.statements) {
    ++counts[statement.op];
    for (const auto& [name, attribute] : statement.attributes) {
      const auto* inner = std::get_if<std::shared_ptr<const onnx::Body>>(&attribute);
      if (inner != nullptr) CountOps(**inner, counts);
    }
  }
}

// With those of the functions, each counted once.
std::vector<const Node*> AllNodes(const Graph& graph) {
  std::vector<const Node*> nodes = GraphAccess::State(graph)->nodes();
  std::erase_if(nodes, [](const Node* node) { return node->body != 0; });
  std::set<const Function*> seen;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Control* control = ControlOf(*nodes[i]);
    for (size_t j = 0; control != nullptr && j < control->functions.size(); ++j) {
      const Function& function = *control->functions[j];
      if (!seen.insert(&function).second) continue;
      std::ranges::copy(GraphAccess::State(function.graph)->nodes(), std::back_inserter(nodes));
    }
  }
  return nodes;
}

void PrintOps(const Graph& graph, const std::optional<onnx::Model>& model, std::ostream& out) {
  OpCounts counts;
  std::map<std::string, std::vector<const Node*>> lacking;
  for (const Node* node : AllNodes(graph)) {
    if (!model) ++counts[node->op_name];
    if (node->op == nullptr) lacking[node->op_name].push_back(node);
  }
  if (model) {
    CountOps(model->graph, counts);
    for (const auto& [name, function] : model->functions) CountOps(function.body, counts);
  }
  Rows ops, unsupported;
  size_t nodes = 0;
  for (const auto& [op, count] : counts) {
    ops.emplace_back(op, absl::StrCat(count));
    nodes += count;
  }
  for (const auto& [op, users] : lacking) {
    unsupported.emplace_back(
        op, absl::StrCat(Counted(users.size(), "node"), users.size() == 1 ? ": '" : ", such as '",
                         users[0]->name, "'"));
  }
  PrintTable(absl::StrCat("Ops (", Counted(nodes, "node"), ")"), ops, out);
  PrintTable("Unsupported ops", unsupported, out);
}

Result<RunProfile> ProfileBriefly(const Plan& plan, const Job& job) {
  constexpr double kSeconds = 2, kLeastRuns = 5, kMostRuns = 200;
  WEIR_ASSIGN_OR_RETURN(const RunProfile trial, plan.Profile(job.inputs, 1));
  return plan.Profile(
      job.inputs, static_cast<int>(std::clamp(kSeconds / trial.seconds, kLeastRuns, kMostRuns)));
}

// As text or as a picture.
Status PrintPlan(const CommandLine& line, const Graph& graph, std::ostream& out) {
  WEIR_ASSIGN_OR_RETURN(Job job, Job::Of(line, graph));
  WEIR_RETURN_IF_ERROR(job.FeedTheRest(line, graph));
  const Session session(graph, line.session);
  WEIR_ASSIGN_OR_RETURN(const Plan plan, job.Start(line, session));
  const std::vector<Shape> shapes = job.InputShapes();
  if (!line.dot) {
    WEIR_ASSIGN_OR_RETURN(const std::string steps, plan.Describe(shapes));
    out << "Plan:\n" << steps;
    return {};
  }
  WEIR_ASSIGN_OR_RETURN(const RunProfile profile,
                        line.profile ? ProfileBriefly(plan, job) : RunProfile());
  WEIR_ASSIGN_OR_RETURN(const PlanView view, PlanAccess::View(plan, shapes, profile));
  out << picture::ToDot(picture::DrawPlan(view.steps, line.depth));
  return {};
}

}  // namespace

Status Inspect(const CommandLine& line, const Graph& graph, std::ostream& out) {
  if (line.dot && (line.plan || line.profile)) return PrintPlan(line, graph, out);
  if (line.dot) {
    out << picture::ToDot(picture::DrawGraph(graph, line.depth));
    return {};
  }
  WEIR_ASSIGN_OR_RETURN(const std::optional<onnx::Model> model, ReadIfOnnx(line));
  // If the shapes cannot be had, the rest helps to see why.
  Notes shapes;
  const bool sized = !line.shapes.empty() || !line.sizes.empty() || !line.feed_set.empty();
  const Status status = sized ? FindShapes(line, graph, shapes) : Status();
  std::vector<Output> outputs = graph.outputs();
  for (const NamedFile& fetch : line.fetches) {
    const Output tensor = graph.Find(Resplit(fetch, graph).name);
    const bool listed = std::ranges::count(outputs, tensor.name(), &Output::name) != 0;
    if (sized && tensor.ok() && !listed) outputs.push_back(tensor);
  }
  if (model) PrintTable("Metadata", DescribeMetadata(model->header), out);
  PrintTable("Inputs", Describe(graph.inputs(), shapes), out);
  PrintTable("Likely outputs", Describe(outputs, shapes), out);
  if (model) PrintTable("Symbolic sizes", DescribeSizes(graph), out);
  PrintOps(graph, model, out);
  WEIR_RETURN_IF_ERROR(status);
  return line.plan ? PrintPlan(line, graph, out) : Status();
}

}  // namespace weir::cli
